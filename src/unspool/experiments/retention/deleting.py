"""Deleting runs with all that the store keeps beside them."""

from __future__ import annotations

import os
from pathlib import Path

from unspool.analysis.listing import Place
from unspool.experiments.retention.judging import held_reason
from unspool.experiments.retention.removal import clear_away, explaining_failures, take_out
from unspool.model.errors import UnspoolError
from unspool.store import mirror
from unspool.store.access_log import log_access
from unspool.store.archive import Archive, is_plain_id
from unspool.store.files import StrPath
from unspool.store.folder import Store
from unspool.store.holds import Holds
from unspool.store.maintenance import maintaining


def delete(*runs: StrPath, store: StrPath | None = None) -> list[str]:
    """Delete runs with their tags and catalog rows, and return their ids. If one is refused, none is deleted."""
    folder = Store(store)
    if folder.archive:
        return _delete_through(folder, folder.archive, [os.fspath(run) for run in runs])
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


def _delete_through(store: Store, archive: Archive, references: list[str]) -> list[str]:
    """A run that has not left this machine is deleted here, which takes no role."""
    references = [store.id_of(Path(each)) or each for each in references]
    here = [each for each in references if mirror.is_only_here(store, each)]
    for run_id in filter(store.is_running, here):
        raise UnspoolError(f"run {run_id} is still being recorded; let it end or stop it, then delete it")
    if there := list(dict.fromkeys(archive.find(each)[0] for each in references if each not in here)):
        archive.delete(there)
    for run_id in filter(is_plain_id, ids := list(dict.fromkeys([*there, *here]))):
        mirror.drop(store, run_id)
    return ids
