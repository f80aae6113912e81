"""Where a project's runs are kept for good, as one user may see it: a folder, a database and a bucket, or a server.

Everything that reads or replays a run works on a folder store. A store that has an `archive` is only a mirror, into
which runs are fetched as they are asked for. Values here are JSON, shaped as the commands print them.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from unspool.model.errors import RunNotFoundError, UnspoolError
from unspool.store.ids import SURE_PREFIX

Json = dict[str, Any]


class ConflictError(UnspoolError):
    """The archive has another run with this id."""


class UnavailableError(UnspoolError):
    """It could not be reached, or is busy. The same call may work later."""


@dataclass(frozen=True, kw_only=True)
class Query:
    """The conditions of `unspool.runs`, all of which must hold, and some more. Times have a zone.

    `before` is an id, below which the next page begins. `words` is the start of an id, a tag, or text in the run.
    `noted` is a kind of note that the run must have.
    """

    limit: int | None = 100
    before: str | None = None
    status: str | None = None
    tags: Mapping[str, str | None] = field(default_factory=dict)
    since: datetime | None = None
    until: datetime | None = None
    model: str | None = None
    tool: str | None = None
    text: str | None = None
    used: Sequence[str] = ()
    anomalous: bool = False
    words: str | None = None
    name: str | None = None
    prefix: str | None = None
    parent: str | None = None
    noted: str | None = None


@dataclass(frozen=True, kw_only=True)
class LogQuery:
    """`head` is a hash that the log must still hold. `limit` keeps the newest entries."""

    run: str | None = None
    actions: Sequence[str] = ()
    since: datetime | None = None
    until: datetime | None = None
    head: str | None = None
    limit: int | None = None


class Archive(ABC):
    """A run that the user may not see is one that is not there. Notes are as they are stored, so perhaps encrypted."""

    location: str  # for messages; it holds no password
    may_be_away = False  # whether what was fetched from it can be used while it does not answer

    @abstractmethod
    def runs(self, query: Query) -> list[Json]:
        """Lines of a listing, by falling id. Their `path` means nothing."""

    @abstractmethod
    def version(self, run_id: str) -> str | None:
        """A word that changes with the run's file and notes, or None if there is no such run."""

    @abstractmethod
    def download(self, run_id: str, target: Path) -> list[Json]:
        """Write the run's file to `target`, and return its notes. Raises RunNotFoundError."""

    @abstractmethod
    def upload(self, path: Path, notes: Sequence[Json] = ()) -> bool:
        """Keep this file, byte for byte and durably. False if it was there already; new notes are added all the same.

        Raises ConflictError, or RunFileError for a file that is no intact run.
        """

    @abstractmethod
    def add_notes(self, run_id: str, notes: Sequence[Json]) -> None:
        """Those that the run has already are passed over, so a call can be repeated."""

    @abstractmethod
    def rewrap(self, run_id: str, keys: bytes) -> None:
        """Replace an encrypted run's frame of keys by this payload, which must be for the same data key and scope."""

    @abstractmethod
    def results(self, kind: str, limit: int | None = None) -> list[Json]:
        """The newest `limit` results of `metrics` or `canary`, oldest first."""

    @abstractmethod
    def keep_result(self, kind: str, result: Json) -> None: ...

    @abstractmethod
    def log(self, action: str, runs: Sequence[str], details: Json) -> None:
        """Add to the access log in the user's name, durably, or raise."""

    @abstractmethod
    def access(self, query: LogQuery) -> Json:
        """What `unspool access --json` prints."""

    @abstractmethod
    def holds(self, run_id: str | None = None, *, released: bool = False) -> list[Json]: ...

    @abstractmethod
    def hold(self, reason: str, runs: Sequence[str], tags: Mapping[str, str | None]) -> Json: ...

    @abstractmethod
    def release_hold(self, hold_id: str) -> Json: ...

    @abstractmethod
    def delete(self, run_ids: Sequence[str]) -> None:
        """All of them, or none if one is unknown or held."""

    @abstractmethod
    def prune(self, *, dry_run: bool) -> Json:
        """By the retention rules of whoever keeps the archive."""

    @abstractmethod
    def erase(self, user: str, tag: str, *, dry_run: bool) -> Json: ...

    def claim(self, mirror: Path) -> None:  # noqa: B027
        """Is told of the folder that mirrors it, once that exists."""

    def find(self, reference: str) -> tuple[str, str]:
        """The id and version of the run with this id, start of one or name (the newest wins), or of `latest`."""
        if is_plain_id(reference) and (version := self.version(reference)):
            return reference, version
        found = self._ids(Query(limit=1)) if reference == "latest" else []
        if not found and reference:
            found = self._ids(Query(prefix=reference, limit=2)) if is_plain_id(reference) else []
            if not found or len(reference) < SURE_PREFIX:
                found = self._ids(Query(name=reference, limit=1)) or found
        if len(found) > 1:
            raise RunNotFoundError(f"several runs begin with {reference!r}; give more of the id")
        if not found or (version := self.version(found[0])) is None:
            raise self.not_found(reference)
        return found[0], version

    def not_found(self, reference: str) -> RunNotFoundError:
        return RunNotFoundError(f"there is no run {reference!r} in {self.location}; list the runs with `unspool runs`")

    def _ids(self, query: Query) -> list[str]:
        return [line["id"] for line in self.runs(query)]


def is_plain_id(text: str) -> bool:
    """Whether it can stand in a path or an address as it is."""
    return len(text) <= 64 and text.isascii() and text.isalnum()
