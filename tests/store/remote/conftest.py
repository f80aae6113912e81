import fcntl
import os
import shutil
import signal
from contextlib import suppress

import pytest

from support.spools import is_tended, use
from support.team import shared_team_on


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with shared_team_on(tmp_path_factory.mktemp("served"), max_upload=1 << 20) as team:
        yield team


@pytest.fixture
def team(server, world):
    """A server on the empty folder `served`, for which the world has an admin's token."""
    (served := world.root / "served").symlink_to(server.backend.location)
    for each in served.iterdir():
        shutil.rmtree(each) if each.is_dir() else each.unlink()
    use(world, server.url, server.token("admin"))
    return server


@pytest.fixture(autouse=True)
def _no_uploader_is_left(tmp_path):
    yield
    for lock in tmp_path.rglob("uploader.pid"):
        if is_tended(lock.parent):
            with suppress(ProcessLookupError):
                os.kill(int(lock.read_text()), signal.SIGKILL)
            with open(lock) as file:
                fcntl.flock(file, fcntl.LOCK_EX)
