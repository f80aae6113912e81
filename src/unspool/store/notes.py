"""What people add to a run later. A sealed file never changes, so these are records in `notes/<id>.jsonl`.

Those of an encrypted run are encrypted under its key, all but their kind and time.
"""

from __future__ import annotations

import json
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from unspool.model.errors import RunDamagedError, RunFileError
from unspool.store.files import rewrite, sync
from unspool.store.folder import Store
from unspool.store.keys.data_key import DataKey
from unspool.store.reader import RunFile
from unspool.store.records import add_record, frozen, records

Note = dict[str, Any]

# Anybody may need to check these, and they hold only digests.
CLEAR_KINDS = ("signature", "redacted")


def notes_path(store: Store, run_id: str) -> Path:
    return store.path / "notes" / f"{run_id}.jsonl"


def key_of_run(store: Store, run_id: str) -> DataKey | None:
    """None for a run in the clear. Raises RunLockedError, or RunFileError."""
    with RunFile(store.path_of(run_id)) as file:
        return file.key


def add_note(store: Store, run_id: str, kind: str, fields: Mapping[str, Any], *, clear: bool = False) -> None:
    if store.archive and not store.has(run_id) and not store.is_running(run_id):
        store.resolve(run_id)
    key = None if clear or not store.path_of(run_id).exists() else key_of_run(store, run_id)
    note = as_stored({"type": kind, "at": time.time(), **fields}, key)
    if store.archive and (was_sent := _is_sent(store, run_id)):  # else it goes with the run
        store.archive.add_notes(run_id, [note])
    store.folder("notes")
    add_record(notes_path(store, run_id), kind, note)
    if store.archive and not was_sent and _is_sent(store, run_id):  # it has left just now
        store.archive.add_notes(run_id, [note])


def merge_notes(store: Store, run_id: str, given: Sequence[Note]) -> None:
    """Add those of these stored notes that the run lacks, durably."""
    if given:
        with frozen(folder := store.folder("notes")):
            known = stored_notes(store, run_id)
            for note in given:
                # One that comes with no time is given one here, and is still the same note.
                if not any(each == {"at": each.get("at")} | note or each == note for each in known):
                    add_record(notes_path(store, run_id), note["type"], note)
                    known.append(note)
            sync(notes_path(store, run_id))
            sync(folder)


def notes(store: Store, run_id: str, kind: str) -> Iterator[Note]:
    """Oldest first, without torn ones, and without those that no key at hand opens."""
    found = list(records(notes_path(store, run_id), kind))
    try:
        return _opened(store, run_id, found)
    except RunFileError:
        return (note for note in found if "encrypted" not in note)


def all_notes(store: Store, run_id: str) -> list[Note]:
    """Of every kind, for `replace_notes`. Raises RunLockedError."""
    return list(_opened(store, run_id, stored_notes(store, run_id)))


def stored_notes(store: Store, run_id: str) -> list[Note]:
    """Of every kind, and not decrypted."""
    found: list[Note] = []
    with suppress(FileNotFoundError):
        for line in notes_path(store, run_id).read_bytes().splitlines():
            with suppress(ValueError, TypeError, LookupError, RecursionError):
                if isinstance((note := json.loads(line))["type"], str):
                    found.append(note)
    return found


def replace_notes(store: Store, run_id: str, replacements: Iterable[Note]) -> None:
    """All at once, and durably. Hold the store's maintenance lock."""
    key = key_of_run(store, run_id)
    lines = [json.dumps(as_stored(note, None if note["type"] in CLEAR_KINDS else key)) for note in replacements]
    path = notes_path(store, run_id)
    if not lines:
        path.unlink(missing_ok=True)
        return
    store.folder("notes")
    rewrite(path, "".join(f"{line}\n" for line in lines).encode())


def noted_runs(store: Store) -> list[str]:
    return sorted((path.stem for path in (store.path / "notes").glob("*.jsonl")), reverse=True)


def as_stored(note: Note, key: DataKey | None) -> Note:
    known = {name: note[name] for name in ("type", "at") if name in note}
    fields = {name: value for name, value in note.items() if name not in known}
    return known | {"encrypted": key.encrypt_json(fields, f"note {note['type']}")} if key else note


def _is_sent(store: Store, run_id: str) -> bool:
    return (store.path / "fetched" / run_id).exists() or not (store.has(run_id) or store.is_running(run_id))


def _opened(store: Store, run_id: str, found: list[Note]) -> Iterator[Note]:
    if not any("encrypted" in note for note in found):
        return iter(found)
    if (key := key_of_run(store, run_id)) is None:
        raise RunDamagedError(f"run {run_id} is in the clear, and its notes are not; restore it from a copy")
    opened = []
    for note in found:
        with suppress(ValueError, TypeError):
            secret = key.decrypt_json(note.pop("encrypted"), f"note {note['type']}") if "encrypted" in note else {}
            opened.append(note | secret)
    return iter(opened)
