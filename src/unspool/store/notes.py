"""What people add to a run later. A sealed file never changes, so these are records in `notes/<id>.jsonl`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from unspool.store.folder import Store
from unspool.store.records import add_record, records


def notes_path(store: Store, run_id: str) -> Path:
    return store.path / "notes" / f"{run_id}.jsonl"


def add_note(store: Store, run_id: str, kind: str, fields: Mapping[str, Any], *, clear: bool = False) -> None:
    store.folder("notes")
    add_record(notes_path(store, run_id), kind, fields)


def notes(store: Store, run_id: str, kind: str) -> Iterator[dict[str, Any]]:
    """Oldest first, without torn ones."""
    return records(notes_path(store, run_id), kind)


def noted_runs(store: Store) -> list[str]:
    return sorted((path.stem for path in (store.path / "notes").glob("*.jsonl")), reverse=True)
