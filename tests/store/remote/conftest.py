import fcntl
import os
import signal
from contextlib import suppress

import pytest

from support.spools import is_tended, use
from support.team import team_on


@pytest.fixture
def team(world, tmp_path):
    """A server on a folder, for which the world has an admin's token."""
    with team_on(tmp_path / "served", max_upload=1 << 20) as team:
        use(world, team.url, team.token("admin"))
        yield team


@pytest.fixture(autouse=True)
def _no_uploader_is_left(tmp_path):
    yield
    for lock in tmp_path.rglob("uploader.pid"):
        if is_tended(lock.parent):
            with suppress(ProcessLookupError):
                os.kill(int(lock.read_text()), signal.SIGKILL)
            with open(lock) as file:
                fcntl.flock(file, fcntl.LOCK_EX)
