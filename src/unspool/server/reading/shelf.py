"""The runs that were looked at last, kept open. A route gets at a run only through here."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request

from unspool.analysis.listing import Place, list_runs
from unspool.analysis.retrieval import Choices
from unspool.analysis.steps import numbers_of
from unspool.analysis.viewer.run import timeline_of
from unspool.analysis.viewer.shapes import Timeline
from unspool.analysis.viewer.step import StepViewer
from unspool.analysis.views import RunInfo
from unspool.model.errors import RunNotFoundError, UnspoolError
from unspool.model.run import Recording, Step
from unspool.server.problems import RefusedError, not_found
from unspool.store import mirror
from unspool.store.archive import Query
from unspool.store.catalog import stamp_of
from unspool.store.folder import Store
from unspool.store.naming import Naming
from unspool.store.reader import RunFile, Summary

T = TypeVar("T")

PAGE = 50  # top-level steps that are read together
REDACT = "Unspool-Redact"

_PAGES_KEPT = 8


class OpenRun:
    """One version of a run's file. What is worked out from it is worked out once, whichever thread asks."""

    def __init__(self, place: Place, version: str) -> None:
        self.version, self.file = version, RunFile(place.path)
        weakref.finalize(self, self.file.close)  # a request may still be reading when the shelf lets go of it
        self._locks: dict[str, threading.Lock] = {}
        self._known: dict[str, Any] = {}
        self._pages: dict[int, list[Step]] = {}
        file = self.file
        self.viewer = StepViewer(lambda step: Choices.after(step, file.beginnings(numbers_of(step.number)[0])))

    def once(self, name: str, work: Callable[[], T]) -> T:
        with self._locks.setdefault(name, threading.Lock()):
            if name not in self._known:
                self._known[name] = work()
            found: T = self._known[name]
        return found

    @property
    def outline(self) -> Recording:
        return self.once("outline", self.file.skim)

    @property
    def summary(self) -> Summary:
        return self.once("summary", self.file.summary)

    @property
    def timeline(self) -> Timeline:
        return self.once("timeline", lambda: timeline_of(self.outline, self.version))

    @property
    def step_count(self) -> int:
        return self.summary.steps

    def steps(self, first: int, last: int) -> list[Step]:
        """Top-level steps, with their outcomes."""
        pages = range((max(first, 1) - 1) // PAGE, (min(last, self.step_count) - 1) // PAGE + 1)
        return [step for page in pages for step in self._page(page) if first <= int(step.number) <= last]

    def step(self, index: str) -> Step:
        top = numbers_of(index)[0]
        found = next((step for each in self.steps(top, top) for step in each.family() if step.number == index), None)
        if found is None:
            extent = f"its top-level steps are 1 to {self.step_count}" if self.step_count else "it has no steps at all"
            raise not_found(f"the run has no step {index}; {extent}")
        return found

    def calls_before(self, step: Step) -> Iterator[Step]:
        """The model calls that began earlier, the latest first. The outline is read only if none is near."""
        top = numbers_of(step.number)[0]
        near = [inner for each in self.steps(top - PAGE, top) for inner in each.family()]
        calls = [each for each in near if each.kind == "model" and each.id < step.id]
        if not calls and top > PAGE:
            calls = [each for each in self.outline.steps.values() if each.kind == "model" and each.id < step.id]
        yield from sorted(calls, key=lambda each: -each.id)

    def _page(self, number: int) -> list[Step]:
        with self._locks.setdefault("pages", threading.Lock()):
            page = self._pages.pop(number, None) or self.file.steps(number * PAGE + 1, (number + 1) * PAGE)
            self._pages = dict([*self._pages.items(), (number, page)][-_PAGES_KEPT:])
        return page


class OpenRuns:
    """The last few. Each takes its outline's memory, and at most 32 MiB of content."""

    def __init__(self, kept: int = 4) -> None:
        self._kept, self._lock = kept, threading.Lock()
        self._open: dict[Path, OpenRun] = {}

    def at(self, place: Place) -> OpenRun:
        version = sha256(stamp_of(place.path).encode()).hexdigest()[:16]
        with self._lock:
            run = self._open.pop(place.path, None)
            if run is None or run.version != version:
                run = OpenRun(place, version)
            self._open = dict([*self._open.items(), (place.path, run)][-self._kept :])
        return run


class Shelf:
    """With `whole`, the `store` has redacted copies of that one's runs. `log` is told of whatever is read."""

    def __init__(
        self,
        store: Store,
        opened: OpenRuns,
        *,
        whole: Store | None = None,
        can: Sequence[str] = (),
        sees_every_scope: bool = True,
        log: Callable[[str, Sequence[str]], object] = lambda action, run_ids: None,
    ) -> None:
        self.store, self.whole, self.is_redacted = store, whole or store, whole is not None
        self.can, self.log, self._opened = can, log, opened
        self.sees_every_scope = sees_every_scope
        self._guests: dict[str, Path] = {}

    @property
    def asked_for_redaction(self) -> bool:
        return self.is_redacted and "originals" in self.can

    def runs(self, query: Query) -> list[RunInfo]:
        if found := list_runs(self.store, query):
            self.log("list", [info.id for info in found])
        return found

    def admit(self, path: Path) -> str:
        """The id under which a run file is served, also if it lies outside the store. No request may lead here."""
        if run_id := self.store.id_of(path):
            return run_id
        with RunFile(path) as file, file.reading():
            run_id = str(file.header()["id"])
        if not (run_id.isascii() and run_id.isalnum()):
            raise UnspoolError(f"the id in {path} cannot stand in an address; bring the run in with `unspool import`")
        self._guests[run_id] = path
        return run_id

    def id_of(self, reference: str) -> str | None:
        """As `find`, but nothing of the run is read or fetched. None for a file outside the store."""
        if self.store.archive and reference not in self._guests:
            return self.store.archive.find(reference)[0]
        return self._place_of(reference).id

    def find(self, reference: str) -> Place:
        """By id, the start of one, name or `latest`. Never by a path."""
        place = self._place_of(reference)
        self.log("reveal", [place.id or reference])
        return place

    def _place_of(self, reference: str) -> Place:
        if reference in self._guests:
            return Place(self.store, self._guests[reference])
        if self.store.archive:
            return Place(self.store, path := mirror.fetch(self.store, self.store.archive, reference), path.stem)
        if reference.isascii() and reference.isalnum() and os.path.isfile(path := self.store.path_of(reference)):
            return Place(self.store, path, reference)  # a large store takes a while to list
        found = Naming(self.store).runs(reference)
        if len(found) > 1:
            raise RunNotFoundError(f"{len(found)} runs begin with {reference!r}; give more of the id")
        if not found:
            raise RunNotFoundError(f"there is no run {reference!r} in the store; see the list of runs")
        return Place(self.store, self.store.path_of(found[0]), found[0])

    @contextmanager
    def open(self, reference: str) -> Iterator[tuple[Place, OpenRun]]:
        """Inside the block, a record that makes no sense is reported as damage."""
        run = self._opened.at(place := self.find(reference))
        with run.file.reading():
            yield place, run


def wants_redaction(request: Request, *, otherwise: bool = False) -> bool:
    """Whatever is not a plain no is a yes."""
    said = request.headers.get(REDACT)
    return otherwise if said is None else said.lower() not in ("0", "false")


async def shelf_of(request: Request) -> Shelf:
    shelf: Shelf = request.app.state.shelf_for(request)
    return shelf


Runs = Annotated[Shelf, Depends(shelf_of)]


async def unredacted(shelf: Runs) -> None:
    """For routes that change a run or run its code, and answer with what they find."""
    if shelf.is_redacted:
        raise RefusedError(403, "forbidden", "this works on the original run; switch redaction off")
