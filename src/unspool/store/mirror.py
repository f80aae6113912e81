"""Fetching runs from an archive into the store that mirrors it. `fetched/<id>` has the version that is there."""

from __future__ import annotations

import json
import math
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from unspool.model.errors import RunFileError, RunNotFoundError
from unspool.store.archive import Archive, Json, Query, UnavailableError, is_plain_id
from unspool.store.files import locked, replacing, rewrite
from unspool.store.notes import notes_path
from unspool.store.reader import RunFile

if TYPE_CHECKING:
    from unspool.store.folder import Store

MAX_FAMILY = 1000

_PAGE = 1000
_HOUR, _DAY = 3600, 86400


def resolve(store: Store, archive: Archive, reference: str) -> Path:
    """A run that was made here and is not yet sent needs no archive. Nor does one that is here while that is away."""
    if archive.may_be_away:
        tidy(store)
    if is_only_here(store, reference):
        return store.path_of(reference)
    try:
        return fetch(store, archive, reference)
    except UnavailableError:
        if archive.may_be_away and is_fetched(store, reference) and store.has(reference):
            return store.path_of(reference)
        raise


def fetch(store: Store, archive: Archive, reference: str) -> Path:
    """The archive is asked every time, since a run may have been erased, or the right to it withdrawn."""
    try:
        run_id, version = archive.find(reference)
    except RunNotFoundError:
        forget(store, [reference])
        raise
    if not is_plain_id(run_id):
        raise archive.not_found(reference)
    path = store.path_of(run_id)
    if archive.may_be_away and is_only_here(store, run_id):  # it may be a refused run, and our only copy
        return path
    # Locked, since a page asks for one run many times at once.
    with locked(store.folder("fetched") / run_id, os.O_RDWR | os.O_CREAT) as marker:
        if os.pread(marker, 256, 0) != version.encode() or not path.exists():
            os.ftruncate(marker, 0)
            store.folder("runs")
            with replacing(path, "fetching") as draft:
                write_notes(store, run_id, archive.download(run_id, draft))
            os.pwrite(marker, version.encode(), 0)
        os.utime(marker)
    return path


def is_fetched(store: Store, run_id: str) -> bool:
    return is_plain_id(run_id) and (store.path / "fetched" / run_id).exists()


def is_only_here(store: Store, run_id: str) -> bool:
    """Made here, and not sent: it waits, was refused, or is a trial."""
    return is_plain_id(run_id) and store.has(run_id) and not is_fetched(store, run_id)


def every_run(archive: Archive, query: Query) -> Iterator[Json]:
    """As `archive.runs`, with one page in memory at a time."""
    left = math.inf if query.limit is None else query.limit
    while left > 0 and (page := archive.runs(query := replace(query, limit=int(min(left, _PAGE))))):
        yield from page
        left, query = left - len(page), replace(query, before=page[-1]["id"])


def fetch_family(store: Store, archive: Archive, run_id: str) -> list[str]:
    """The run's ancestors and all their forks, as far as they are there, oldest first."""
    family, asked = [], [run_id]
    unsent = _unsent_parents(store) if archive.may_be_away else {}
    for each in asked:
        asked += [child for child, parent in unsent.items() if parent == each and child not in asked]
        if len(asked) < MAX_FAMILY:
            asked += [
                line["id"] for line in archive.runs(Query(parent=each, limit=MAX_FAMILY)) if line["id"] not in asked
            ]
        with suppress(RunNotFoundError, RunFileError):
            path = fetch(store, archive, each) if archive.version(each) else None
            with RunFile(path or store.path_of(each)) as file:
                family += [each] if path or each in unsent else []
                if (parent := file.label.parent) and is_plain_id(parent) and parent not in asked:
                    asked.append(parent)
    return sorted(family)


def write_notes(store: Store, run_id: str, notes: Sequence[Json]) -> None:
    store.folder("notes")
    if notes:
        rewrite(notes_path(store, run_id), "".join(f"{json.dumps(note)}\n" for note in notes).encode(), durably=False)
    else:
        notes_path(store, run_id).unlink(missing_ok=True)


def forget_unused(store: Store, seconds: float) -> None:
    """Remove the fetched runs that nobody has asked for in so long."""
    with suppress(FileNotFoundError):
        for marker in list(os.scandir(store.path / "fetched")):
            with suppress(FileNotFoundError):
                if time.time() - marker.stat().st_mtime > seconds:
                    drop(store, marker.name)


def tidy(store: Store) -> None:
    """Once an hour, forget a server's runs that have gone unused for a day, and after a month that one was trusted."""
    with suppress(OSError):
        if not (mark := store.path / "tidied").exists() or time.time() - mark.stat().st_mtime > _HOUR:
            mark.touch()
            forget_unused(store, _DAY)
            for trusted in (store.path / "trust").glob("?" * 64 + "*"):
                if time.time() - trusted.stat().st_mtime > 30 * _DAY:
                    trusted.unlink()


def forget(store: Store, run_ids: Iterable[str]) -> None:
    """Remove the copies of runs that the archive no longer has."""
    for run_id in run_ids:
        if is_fetched(store, run_id):
            drop(store, run_id)


def _unsent_parents(store: Store) -> dict[str, str | None]:
    parents = {}
    for run_id in store.unordered_ids():
        if is_only_here(store, run_id):
            with suppress(RunFileError), RunFile(store.path_of(run_id), logged=False) as file:
                parents[run_id] = file.label.parent
    return parents


def drop(store: Store, run_id: str) -> None:
    marks = (store.path / folder / run_id for folder in ("fetched", "outbox", "refused"))
    for path in (store.path_of(run_id), notes_path(store, run_id), *marks):
        path.unlink(missing_ok=True)
