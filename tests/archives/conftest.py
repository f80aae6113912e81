import itertools

import pytest

from support.team import postgres_store, shared_team_on
from unspool.archives.backend import Viewer

_numbers = itertools.count()


@pytest.fixture(scope="session", params=["folder", "postgres"])
def team(request, tmp_path_factory):
    """One server for all tests, each of which has a project of its own."""
    store = postgres_store() if request.param == "postgres" else tmp_path_factory.mktemp("served") / "store"
    with shared_team_on(store) as team:
        yield team


@pytest.fixture
def backend(team):
    return team.backend


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    return f"project-{next(_numbers)}"


@pytest.fixture(params=["direct", "through a server"])
def archive(request, team, project):
    if request.param == "direct":
        return team.backend.archive(project, Viewer(name="the admin"))
    return team.archive("admin", project)
