"""The runs of a store, newest first. Only those that a listing gets as far as are read."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from unspool.analysis.catalog import keep_line, kept_line
from unspool.analysis.filters import fits
from unspool.analysis.lineage.usage import Uses, has_used, uses_of
from unspool.analysis.restoring import restored
from unspool.analysis.runs import answers_of, identity, summarize
from unspool.analysis.search import holds_text
from unspool.analysis.views import RunInfo
from unspool.formats.call import ModelResponse
from unspool.model.errors import RunDamagedError, RunFileError, RunUnbegunError, UnspoolError
from unspool.model.run import Recording
from unspool.store.archive import Query
from unspool.store.catalog import Catalog, stamp_of
from unspool.store.folder import Store
from unspool.store.ids import SURE_PREFIX, Ids
from unspool.store.keys.keyring import has_private_keys
from unspool.store.notes import notes_path
from unspool.store.reader import Label, RunFile
from unspool.store.records import records
from unspool.store.tags import current_tags

_Info = TypeVar("_Info", bound=RunInfo)

_EXAMINED_STEPS = 500  # by a plain listing, in about half a second
_STEPS_PER_RUN = 2  # what a run costs beside its steps


class Place:
    """A run file, with what its store knows about it. Make it before reading, or a run could end in between."""

    def __init__(self, store: Store, path: Path, run_id: str | None = None) -> None:
        self.store, self.path = store, path
        self.id = run_id or store.id_of(path)
        self.running = self.id is not None and store.is_running(self.id)

    @classmethod
    def of(cls, run: str | os.PathLike[str], store: Store) -> Place:
        return cls(store, store.resolve(run))

    def stored_id(self, way_out: str) -> str:
        if self.id is None:
            raise UnspoolError(f"{self.path} is not in the store {self.store.location}; {way_out}")
        return self.id

    @contextmanager
    def open(self, *, logged: bool = True) -> Iterator[RunFile]:
        """Events of a shape that makes no sense are reported as damage, too."""
        with RunFile(self.path, logged=logged) as file, file.reading():
            yield file

    def status(self, recorded: str) -> str:
        return "running" if self.running and recorded == "incomplete" else recorded

    def amend(self, info: _Info) -> _Info:
        """With the store's id for it, whether it is running, and the tags given later."""
        if self.id is None:
            return info
        tags = current_tags(self.store, self.id, info.tags)
        return replace(info, id=self.id, status=self.status(info.status), tags=tags)

    def salvage(self, error: RunFileError) -> RunInfo:
        """What can be said of a file that does not load."""
        info = RunInfo(id=self.path.stem, status="running", path=self.path)
        with suppress(RunFileError), self.open() as file:
            if file.locked:
                return self.amend(self._locked(file.label, error))
            info = replace(info, **identity(file.header()))
        if not self.running:  # else it may just have no first event yet
            status = "damaged" if isinstance(error, RunDamagedError) else "unreadable"
            status = "incomplete" if isinstance(error, RunUnbegunError) else status
            info = replace(info, status=status, problem=str(error))
        return self.amend(info)

    def _locked(self, label: Label, error: RunFileError) -> RunInfo:
        known: dict[str, Any] = {"parent": label.parent, "step_count": label.steps or 0, "problem": str(error)}
        created = None if label.created is None else datetime.fromtimestamp(label.created, UTC)
        return RunInfo(id=label.id, status="locked", path=self.path, created=created, **known)


class _Allowance:
    """How many more steps one listing may examine. The next listing goes on with the runs that it passed over."""

    def __init__(self, steps: float) -> None:
        self._left = steps

    def take(self, info: RunInfo) -> bool:
        cost = info.step_count + _STEPS_PER_RUN
        if cost > self._left:
            return False
        self._left -= cost
        return True


def list_runs(
    store: Store, query: Query, is_visible: Callable[[str], bool] | None = None, *, among: Sequence[str] | None = None
) -> list[RunInfo]:
    if store.archive:
        return [_from_the_archive(store, line) for line in store.archive.runs(query)]
    found: list[RunInfo] = []
    if not (ids := store.listed() if among is None else among):
        return found
    allowance = _Allowance(math.inf if query.anomalous else _EXAMINED_STEPS)
    words = (query.words or "").casefold()
    if len(words) >= SURE_PREFIX and _beginning_with(ids, words):
        query, words = replace(query, prefix=words), ""

    def examines(place: Place, info: RunInfo) -> bool:
        return not info.examined and not place.running and fits(place.amend(info), query) and allowance.take(info)

    with Catalog(store) as catalog:
        if isinstance(ids, Ids):
            catalog.tidy(ids)
        for run_id in _beginning_with(ids, query.prefix) if query.prefix else ids:
            if len(found) == query.limit:
                break
            if not _is_asked_for(store, run_id, query) or (is_visible and not is_visible(run_id)):
                continue
            place = Place(store, store.path_of(run_id), run_id)
            info, uses = _look_up(place, run_id, catalog, examines, with_uses=bool(query.used))
            if info and fits(info, query) and _has_content(place, info, uses or [], query, words):
                found.append(info)
    return found


def _beginning_with(ids: Ids | Sequence[str], prefix: str) -> list[str]:
    return ids.beginning_with(prefix) if isinstance(ids, Ids) else [each for each in ids if each.startswith(prefix)]


def _is_asked_for(store: Store, run_id: str, query: Query) -> bool:
    return (query.before is None or run_id < query.before) and (
        query.noted is None or any(records(notes_path(store, run_id), query.noted))
    )


def _has_content(place: Place, info: RunInfo, uses: Uses, query: Query, words: str) -> bool:
    def mentions() -> bool:
        tags = (f"{key}={value}".casefold() for key, value in info.tags.items())
        return info.id.startswith(words) or any(words in tag for tag in tags) or _holds(place, words)

    return (
        all(has_used(uses, each) for each in query.used)
        and bool(info.anomaly or not query.anomalous)
        and (not query.text or _holds(place, query.text))
        and (not words or mentions())
    )


def _from_the_archive(store: Store, line: dict[str, Any]) -> RunInfo:
    """What is locked to a server may open with a key that is here."""
    info = restored(RunInfo, line, path=store.path_of(line["id"]))
    if info.status == "locked" and store.archive and store.archive.may_be_away and has_private_keys():
        with suppress(UnspoolError), (place := Place.of(info.id, store)).open(logged=False) as file:
            return place.amend(summarize(file.load(), place.path))
    return info


def _look_up(
    place: Place, run_id: str, catalog: Catalog, examines: Callable[[Place, RunInfo], bool], *, with_uses: bool
) -> tuple[RunInfo | None, Uses | None]:
    try:
        stamp = stamp_of(place.path)
    except OSError:  # deleted meanwhile
        return None, None
    info, uses = kept_line(catalog, run_id, stamp)
    is_due = info is not None and examines(place, info)
    if info is None or is_due or (with_uses and uses is None):
        try:
            with place.open(logged=False) as file:
                run, key = file.load(), file.key
                answers = answers_of(run)
                if info is None:
                    is_due = examines(place, info := summarize(run, place.path, answers))
                info = _examined(info, run, answers) if is_due else info
                uses = _uses(run) if with_uses else uses
        except RunFileError as error:
            return place.salvage(error) if place.path.exists() else None, None
        if not place.running:
            keep_line(catalog, run_id, stamp, info, uses, key)
    return place.amend(info), uses


def _examined(info: RunInfo, run: Recording, answers: dict[int, ModelResponse]) -> RunInfo:
    from unspool.analysis.why.anomaly import anomaly_of  # a listing from the catalog needs no detector

    try:
        return replace(info, examined=True, anomaly=anomaly_of(run, answers))
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError):
        return info  # a run whose content defeats a detector is not damaged, and is still listed


def _uses(run: Recording) -> Uses:
    from unspool.analysis.lineage.ingredients import lineage_of  # its patterns take a while to compile

    return uses_of(lineage_of(run))


def _holds(place: Place, text: str) -> bool:
    try:
        with place.open(logged=False) as file:
            return holds_text(file.load(), text)
    except RunFileError:
        return False
