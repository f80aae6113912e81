"""A team server in this process, with a token for each role, and the services that it can stand on."""

import atexit
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib.util import find_spec
from unittest import mock

from support.servers import Postgres, Seaweed, free_port, missing
from support.web import Client
from unspool.archives import tokens
from unspool.archives.backend import Viewer, open_backend
from unspool.archives.grants import Right
from unspool.server.team.app import Options, serving_team
from unspool.store.remote.client import Server

OPERATOR = Viewer(name="operator")


class Team:
    def __init__(self, backend, url):
        self.backend, self.url = backend, url
        self._clients = []

    def token(self, role, project="default", scopes=(), life="1h"):
        return tokens.issue(
            self.backend, f"the {role}", Right(project=project, role=role, scopes=list(scopes)), life, OPERATOR
        )[1]

    def client(self, role, *arguments, **options):
        self._clients.append(Client(self.url, self.token(role, *arguments, **options)))
        return self._clients[-1]

    def archive(self, role, *arguments, **options):
        return Server(self.url, self.token(role, *arguments, **options), "")

    def close(self):
        for client in self._clients:
            client.http.close()


class Serving:
    """`unspool serve` as a process of its own, on what `postgres_store` gives. It keeps its port when it restarts."""

    def __init__(self, store, folder, *options):
        port = free_port()
        self.url, self._folder, self.process = f"http://127.0.0.1:{port}", folder, None
        self._command = [sys.executable, "-m", "unspool", "serve", "--host", "127.0.0.1", "--port", str(port), *options]
        self._variables = {"PATH": os.defpath, "HOME": str(folder), "TMPDIR": str(folder)} | store

    def start(self):
        with open(self._folder / "serve.log", "a") as log:
            self.process = subprocess.Popen(
                self._command, cwd=self._folder, env=self._variables, stdout=subprocess.PIPE, stderr=log, text=True
            )
        with self.process.stdout as said:
            assert said.readline().strip() == self.url, (self._folder / "serve.log").read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()


@cache
def services():
    """One PostgreSQL and one SeaweedFS for all the tests of this process. They start when they are first asked for."""
    for module in ("alembic", "obstore", "psycopg", "sqlalchemy"):
        if find_spec(module) is None:
            missing(module)
    with ExitStack() as stack:
        started = stack.enter_context(Postgres()), stack.enter_context(Seaweed())
        atexit.register(stack.pop_all().close)
    return started


def postgres_store():
    """The variables for `unspool serve` on an empty database and an empty part of the bucket."""
    postgres, seaweed = services()
    address = postgres.new_database()
    return seaweed.variables | {"UNSPOOL_STORE": address, "UNSPOOL_OBJECTS": f"s3://runs/{address.rpartition('/')[2]}"}


def backend_on(store):
    """`store` is a folder, or what `postgres_store` gives."""
    if not isinstance(store, dict):
        return open_backend(store)
    others = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    with mock.patch.dict(os.environ, others | store, clear=True):
        return open_backend()


@contextmanager
def shared_team_on(store, **options):
    """For many tests. It never prunes by itself, which it would do by the settings of whichever test is running."""
    with ExitStack() as stack:
        with mock.patch("unspool.server.team.chores.prune_if_due", return_value=None):
            team = stack.enter_context(team_on(store, **options))
        yield team


@contextmanager
def team_on(store, **options):
    """`store` is a folder, or what `postgres_store` gives."""
    with backend_on(store) as backend, serving_team(backend, Options(**options)) as url:
        team = Team(backend, url)
        try:
            yield team
        finally:
            team.close()
