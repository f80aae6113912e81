"""What a server stands on: the archives of all its projects, and its tokens."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass
from importlib import import_module
from typing import Self

from unspool.analysis.redaction.redactor import Redactor
from unspool.archives.grants import Grant
from unspool.model.errors import UnspoolError
from unspool.store.archive import Archive, Json, Query


@dataclass(frozen=True, kw_only=True)
class Viewer:
    """`name` goes into the access log and the holds. With `scopes`, runs in any other scope do not exist."""

    name: str
    scopes: Collection[str] | None = None

    def sees(self, scope: str | None) -> bool:
        return scope is None or self.scopes is None or scope in self.scopes


class ProjectArchive(Archive):
    @abstractmethod
    def redactor(self) -> Redactor:
        """A new one, with the rules of the settings and the secret that all processes of the back end share."""

    def redacted_runs(self, query: Query) -> list[Json] | None:
        """`runs`, as if every run were its redacted copy. None where no index of those is kept."""
        return None


class Backend(ABC):
    """Several processes can use one at once. Where it cannot be reached, a call raises UnavailableError."""

    location: str

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def archive(self, project: str, viewer: Viewer) -> ProjectArchive:
        """It is quick to make. A project comes into being with its first run."""

    @abstractmethod
    def projects(self) -> list[str]: ...

    @abstractmethod
    def add_grant(self, grant: Grant, digest: str) -> None: ...

    @abstractmethod
    def grant_of(self, digest: str) -> Grant | None:
        """Also one that has expired or was revoked."""

    @abstractmethod
    def grants(self) -> list[Grant]:
        """Oldest first."""

    @abstractmethod
    def revoke(self, grant_id: str) -> Grant | None: ...

    @abstractmethod
    def remove_grants(self, ids: Collection[str]) -> None: ...

    @abstractmethod
    def check(self) -> None:
        """Raises unless all its parts answer."""

    @abstractmethod
    def reindex(self, progress: Callable[[int], object] = lambda done: None) -> Json:
        """Make the index anew from the files. Returns the number of `runs`, and `problems` by their files."""

    @abstractmethod
    def is_due(self, chore: str, every: float) -> bool:
        """True once in `every` seconds, for one of all the processes that ask."""

    def catch_up(self) -> bool:
        """Do a little of the work that uploads leave behind. Returns whether there was any."""
        return False

    @abstractmethod
    def close(self) -> None: ...


def open_backend(address: str | os.PathLike[str] | None = None) -> Backend:
    """A `postgresql://` address or a folder. By default, the store that a command would use."""
    from unspool.archives.folder import FolderBackend
    from unspool.store.folder import Store, chosen_store

    if (text := os.fspath(address or chosen_store())).lower().startswith(("postgresql:", "postgres:", "postgresql+")):
        try:
            backend: Backend = import_module("unspool.archives.postgres.backend").PostgresBackend(text)
        except ModuleNotFoundError as error:
            raise UnspoolError(
                f"a store on PostgreSQL needs {error.name}; install Unspool with its extra `team`"
            ) from None
        return backend
    if (store := Store(text)).archive:
        raise UnspoolError(
            f"{store.location} is a server; run this where its database or folder is, with that as the store"
        )
    return FolderBackend(store)
