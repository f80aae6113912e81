"""Deleting runs with all that the store keeps beside them."""

from __future__ import annotations

import os

from unspool.analysis.catalog import Catalog
from unspool.analysis.listing import Place
from unspool.model.errors import UnspoolError
from unspool.store.folder import Store
from unspool.store.notes import notes_path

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
        try:
            for run_id in ids:
                notes_path(folder, run_id).unlink(missing_ok=True)
            folder.remove(ids)
        finally:
            with Catalog(folder) as catalog:
                catalog.forget(ids)
    return list(ids)
