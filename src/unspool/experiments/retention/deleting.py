"""Deleting runs with all that the store keeps beside them."""

from __future__ import annotations

import os

from unspool.analysis.listing import Place
from unspool.experiments.retention.judging import held_reason
from unspool.experiments.retention.removal import clear_away, explaining_failures, take_out
from unspool.model.errors import UnspoolError
from unspool.store.access_log import log_access
from unspool.store.folder import Store
from unspool.store.holds import Holds
from unspool.store.maintenance import maintaining

StrPath = str | os.PathLike[str]


def delete(*runs: StrPath, store: StrPath | None = None) -> list[str]:
    """Delete runs with their tags and catalog rows, and return their ids. If one is refused, none is deleted."""
    folder = Store(store)
    ids: dict[str, None] = {}
    for run in runs:
        place = Place.of(run, folder)
        run_id = place.stored_id("Unspool deletes only its own files, so remove it yourself")
        if place.running:
            raise UnspoolError(f"run {run_id} is still being recorded; let it end or stop it, then delete it")
        ids[run_id] = None
    if ids:
        with maintaining(folder), explaining_failures(folder):
            holds = Holds(folder)
            for run_id in ids:
                if reason := held_reason(holds, run_id):
                    raise UnspoolError(f"run {run_id} cannot be deleted, since {reason}; see `unspool hold`")
            present = [run_id for run_id in ids if folder.has(run_id)]
            log_access(folder, "delete", present)
            take_out(folder, present)
            clear_away(folder)
    return list(ids)
