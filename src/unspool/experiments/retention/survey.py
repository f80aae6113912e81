"""The runs of a store and how they are related, from their first events."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from unspool.analysis.runs import identity
from unspool.model.errors import RunDamagedError, RunFileError
from unspool.model.progress import counting
from unspool.store.folder import Store
from unspool.store.holds import origins
from unspool.store.reader import RunFile

LOCKED = "it is encrypted, and no key at hand opens it"
RUNNING = "it is being recorded"


@dataclass(frozen=True, kw_only=True)
class Seen:
    """`tags` are those that it was recorded with. With a `problem`, little or nothing else is known."""

    id: str
    created: datetime | None = None
    tags: dict[str, str] = field(default_factory=dict)
    forked_from: str | None = None
    started_by: str | None = None
    is_resumed: bool = False
    is_redacted: bool = False
    problem: str | None = None

    @property
    def parents(self) -> list[str]:
        return [each for each in (self.forked_from, self.started_by) if each]


def see(path: Path, run_id: str | None = None) -> Seen:
    """In a store, a run's id is the name of its file. Elsewhere it is what the file says."""
    try:
        with RunFile(path, logged=False) as file, file.reading():
            if file.locked:
                label = file.label
                created = None if label.created is None else datetime.fromtimestamp(label.created, UTC)
                return Seen(id=run_id or label.id, created=created, forked_from=label.parent, problem=LOCKED)
            header = file.header()
            known, (forked_from, started_by) = identity(header), origins(header)
            return Seen(
                id=run_id or known["id"],
                created=known["created"],
                tags=known["tags"],
                forked_from=forked_from,
                started_by=started_by,
                is_resumed=bool(forked_from) and header["fork"].get("kind") == "resume",
                is_redacted=bool(header.get("redacted")),
            )
    except RunFileError as error:
        return Seen(id=run_id or "", problem=problem_of(error))


def problem_of(error: RunFileError | OSError) -> str:
    if isinstance(error, OSError):
        return f"{error.filename or 'its file'}: {error.strerror}"
    return "it is damaged; see `unspool verify`" if isinstance(error, RunDamagedError) else str(error)


class Survey:
    def __init__(self, store: Store) -> None:
        self.runs: dict[str, Seen] = {}
        self._store = store
        self._offspring: dict[str, set[str]] = defaultdict(set)
        self._unread: set[str] = set()
        self.refresh()

    def refresh(self, again: Iterable[str] = ()) -> None:
        """Read the runs that are new, those that had no first event yet, and those to be read `again`."""
        ids = self._store.unordered_ids()
        for run_id in self.runs.keys() - ids:
            del self.runs[run_id]
        unread, self._unread = (ids - self.runs.keys()) | (ids & {*self._unread, *again}), set()
        for run_id in counting(sorted(unread, reverse=True), "reading run"):
            self.runs[run_id] = seen = self._see(run_id)
            for parent in seen.parents:
                self._offspring[parent].add(run_id)
            if seen.problem and seen.created is None:
                self._unread.add(run_id)

    def _see(self, run_id: str) -> Seen:
        path = self._store.path_of(run_id)
        if (seen := see(path, run_id)).problem in (None, LOCKED):
            return seen
        # Its recorder may have had no first event yet, and may have ended since.
        return Seen(id=run_id, problem=RUNNING) if self._store.is_running(run_id) else see(path, run_id)

    def offspring(self, run_id: str) -> list[Seen]:
        """Its forks and child runs, even once it is gone itself."""
        return [self.runs[each] for each in sorted(self._offspring.get(run_id, ())) if each in self.runs]

    def families(self, run_ids: Iterable[str]) -> list[str]:
        """These runs, and all that are related to them."""
        members = [each for each in run_ids if each in self.runs]
        found = set(members)
        for member in members:
            for each in (*self.runs[member].parents, *(seen.id for seen in self.offspring(member))):
                if each in self.runs and each not in found:
                    found.add(each)
                    members.append(each)
        return members

    def needed_by(self, run_id: str) -> list[str]:
        """The runs that must stay while this one does.

        A fork is compared with its parent, and a fork of an import reads it. A run's record lacks what its child
        runs did. A run that was resumed would repeat effects if the run that resumed it were gone.
        """
        parts = [each.id for each in self.offspring(run_id) if each.started_by == run_id or each.is_resumed]
        return [*filter(None, [self.runs[run_id].forked_from]), *parts]
