"""What a store knows of a run beside its file: its signatures, its holds, who has had it, and its ancestors."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from unspool.analysis.listing import Place
from unspool.analysis.runs import identity
from unspool.analysis.views import RunInfo
from unspool.experiments.retention.holding import holds_on
from unspool.model.errors import RunFileError, RunLockedError, RunNotFoundError
from unspool.store.access_log import access_report
from unspool.store.archive import LogQuery
from unspool.store.folder import Store
from unspool.store.notes import notes
from unspool.store.reader import RunFile
from unspool.store.signatures import signatures_of

Hide = Callable[[str], str]  # takes personal data out of a text, or nothing


def custody_of(place: Place, hide: Hide) -> dict[str, Any]:
    """For a file outside the store it is empty: the store's records are of other bytes."""
    store, run_id = place.store, place.id
    log, holds = access_report(store, LogQuery(run=run_id or "")), holds_on(store, run_id) if run_id else []
    redactions = notes(store, run_id, "redacted") if run_id else ()
    return {
        "signatures": [each.to_json() for each in signatures_of(store, run_id)] if run_id else [],
        "redactions": [{name: note.get(name) for name in ("at", "original", "digest")} for note in redactions],
        "holds": [
            {"id": each.id, "reason": hide(each.reason), "placed": each.placed.isoformat(), "placed_by": each.placed_by}
            for each in holds
        ],
        "access": log["entries"],
        "access_log": {"entries": log["total"], "head": log["head"], "problems": log["problems"]},
    }


def ancestry_of(run: RunInfo, store: Store, hide: Hide) -> Iterator[dict[str, Any]]:
    """Each fork on the way back from this run, as far as the store can tell."""
    known: dict[str, Any] | None = vars(run)
    seen = set()
    while known and (parent := known["parent"]) and parent not in seen:
        seen.add(parent)
        fork = {"run": known["id"], "parent": parent, "forked_at": known["forked_at"]}
        fork["changes"] = list(map(hide, known["changes"]))
        known, fork["parent_is"] = _look_up(store, parent)
        yield fork


def _look_up(store: Store, run_id: str) -> tuple[dict[str, Any] | None, str]:
    if store.archive:
        with suppress(RunNotFoundError):
            store.resolve(store.path_of(run_id))
    if not store.has(run_id):
        return None, "not in the store"
    try:
        with RunFile(store.path_of(run_id)) as file, file.reading():
            return identity(file.header()), "in the store"
    except RunFileError as error:
        return None, "locked" if isinstance(error, RunLockedError) else "damaged"
