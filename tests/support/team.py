"""A team server in this process, with a token for each role."""

from contextlib import contextmanager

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


@contextmanager
def team_on(store, **options):
    """`store` is a folder, or a postgresql:// address."""
    with open_backend(store) as backend, serving_team(backend, Options(**options)) as url:
        team = Team(backend, url)
        try:
            yield team
        finally:
            team.close()
