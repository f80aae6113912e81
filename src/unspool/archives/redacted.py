"""An archive in which every run is its redacted copy. Searches go by the copies too, or they would confirm a guess."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NoReturn

from unspool.analysis.listing import Place, list_runs
from unspool.analysis.redaction.copying import write_events
from unspool.analysis.redaction.places import tagged
from unspool.analysis.redaction.redactor import Redactor
from unspool.archives.backend import ProjectArchive
from unspool.model.errors import RunFileError, RunLockedError, RunNotFoundError, UnspoolError
from unspool.store import mirror
from unspool.store.archive import Archive, Json, LogQuery, Query
from unspool.store.folder import Store
from unspool.store.notes import all_notes, as_stored
from unspool.store.results import unquoted

_PAGE = 200
_BOOKKEEPING = ("type", "created")
_WITHOUT_CONTENT = ("id", "status", "created", "parent", "step_count")


class RedactedArchive(Archive):
    """`copies` is a folder for the mirror that searches need. With `encrypted`, a copy is protected as its run is."""

    def __init__(self, whole: Archive, copies: Path, redactor: Callable[[], Redactor], *, encrypted: bool) -> None:
        self.location = whole.location
        self.mirror = Store(copies, self)
        self._whole, self._redactor, self._is_encrypted = whole, redactor, encrypted

    def runs(self, query: Query) -> list[Json]:
        indexed = self._whole.redacted_runs(query) if isinstance(self._whole, ProjectArchive) else None
        return list(islice(self._matching(query), query.limit)) if indexed is None else indexed

    def version(self, run_id: str) -> str | None:
        version = self._whole.version(run_id)
        return version and f"{version}-{self._rules}"

    def download(self, run_id: str, target: Path) -> list[Json]:
        with tempfile.TemporaryDirectory(prefix="unspool-") as folder:
            return write_copy(
                self._whole, run_id, Store(folder), target, self._redactor(), encrypted=self._is_encrypted
            )

    def results(self, kind: str, limit: int | None = None) -> list[Json]:
        return [self._redactor().record(unquoted(each), but=_BOOKKEEPING) for each in self._whole.results(kind, limit)]

    def log(self, action: str, runs: Sequence[str], details: Json) -> None:
        self._whole.log(action, runs, details)

    def access(self, query: LogQuery) -> Json:
        return self._whole.access(query)

    def holds(self, run_id: str | None = None, *, released: bool = False) -> list[Json]:
        return self._whole.holds(run_id, released=released)

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise UnspoolError("nothing can be changed through the redacted view; switch redaction off")

    upload = add_notes = rewrap = keep_result = hold = release_hold = delete = prune = erase = _refuse

    @cached_property
    def _rules(self) -> str:
        return self._redactor().fingerprint

    def _matching(self, query: Query) -> Iterator[Json]:
        """Only the runs that a page gets as far as are copied."""
        impersonal = {name: getattr(query, name) for name in ("status", "since", "until", "prefix", "parent", "noted")}
        asked = {name for name, value in vars(query).items() if value}
        asks_for_content = bool(asked - {"limit", "before", *impersonal})
        before = query.before
        while page := self._whole.runs(Query(limit=_PAGE, before=before, **impersonal)):
            for line in page:
                try:
                    mirror.fetch(self.mirror, self, line["id"])
                    only = replace(query, status=None, noted=None)
                    found = list_runs(Store(self.mirror.path), only, among=[line["id"]])
                    yield from (info.to_json() | {"status": line["status"]} for info in found)
                except RunNotFoundError:
                    continue
                except RunFileError:
                    if not asks_for_content:
                        yield {name: line[name] for name in _WITHOUT_CONTENT}
            before = page[-1]["id"]


def write_copy(
    archive: Archive, run_id: str, scratch: Store, target: Path, redactor: Redactor, *, encrypted: bool
) -> list[Json]:
    """Write the run's redacted copy, with its later tags in it, and return its other notes, redacted too."""
    scratch.folder("runs")
    mirror.write_notes(scratch, run_id, archive.download(run_id, path := scratch.path_of(run_id)))
    try:
        with (place := Place(scratch, path, run_id)).open(logged=False) as file:
            events = tagged(place, list(file.events()), redactor)
            write_events(events, str(target), redactor, file.envelope if encrypted else None)
            incidents = (note for note in all_notes(scratch, run_id) if note["type"] == "incident")
            notes = [redactor.record(note, but=_BOOKKEEPING) for note in incidents]
            key = file.key if encrypted else None
    except RunLockedError as error:
        raise RunLockedError(str(error).replace(str(path), f"run {run_id}")) from None
    except RunFileError:  # what is wrong with it may quote it
        raise RunFileError(f"run {run_id} is damaged, so it cannot be redacted; see `unspool verify`") from None
    return [as_stored(note, key) for note in notes]
