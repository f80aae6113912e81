"""Legal holds: the records in `holds/holds.jsonl`, and the runs that they cover. Placing one needs no run's key.

Records are only ever added, each with a hash of the one before it. The file is replaced whole, so no crash leaves
half a record: whatever is irregular is damage, and then nothing may be removed.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import Any

from unspool.model.errors import RunFileError, UnspoolError
from unspool.model.run import Event
from unspool.store.access_log import current_user
from unspool.store.files import rewrite, sync
from unspool.store.folder import Store
from unspool.store.notes import notes
from unspool.store.reader import RunFile
from unspool.store.stamps import stamp

ORIGINAL_TAGS = "original tags"  # the note in which a redacted copy has the fingerprints of the tags that it had


@dataclass(frozen=True, kw_only=True)
class Hold:
    """It covers `runs`, and every run that has or had all of `tags`, with their forks and child runs.

    A tag whose value is None matches any value.
    """

    id: str
    reason: str
    runs: list[str]
    tags: dict[str, str | None]
    placed: datetime
    placed_by: str
    released: datetime | None = None
    released_by: str | None = None

    def to_json(self) -> dict[str, Any]:
        return {name: each.isoformat() if isinstance(each, datetime) else each for name, each in vars(self).items()}


def holds_path(store: Store) -> Path:
    return store.path / "holds" / "holds.jsonl"


def all_holds(store: Store) -> list[Hold]:
    """Oldest first, with the released ones. Raises if the file is damaged."""
    found: dict[str, dict[str, Any]] = {}
    for record in _read(store)[1]:
        at = datetime.fromisoformat(record["time"])
        if record["type"] == "hold":
            found[record["id"]] = {name: record[name] for name in ("id", "reason", "runs", "tags")}
            found[record["id"]] |= {"placed": at, "placed_by": record["user"]}
        elif record["type"] == "release":
            found[record["id"]] |= {"released": at, "released_by": record["user"]}
        else:
            raise UnspoolError(f"{holds_path(store)} was written by a newer Unspool; upgrade Unspool")
    return [Hold(**fields) for fields in found.values()]


def add_hold(store: Store, reason: str, runs: Sequence[str], tags: Mapping[str, str | None]) -> Hold:
    """Call it under the maintenance lock."""
    hold_id = f"h{len(all_holds(store)) + 1}"
    _append(store, {"type": "hold", "id": hold_id, "reason": reason, "runs": list(runs), "tags": dict(tags)})
    return all_holds(store)[-1]


def add_release(store: Store, hold_id: str) -> Hold:
    """Call it under the maintenance lock, for a hold that is in force."""
    _append(store, {"type": "release", "id": hold_id})
    return next(hold for hold in all_holds(store) if hold.id == hold_id)


def fingerprint(store: Store, key: str, value: str) -> str:
    """A keyed hash of a tag, by which this store knows it again once its value is gone."""
    return stamp(store, sha256(json.dumps([key, value]).encode()).hexdigest())


def original_tags(store: Store, run_id: str) -> dict[str, str]:
    """For a run that `prune` has redacted, the fingerprint of each tag that it had."""
    kept = [note.get("tags") for note in notes(store, run_id, ORIGINAL_TAGS)]
    return kept[-1] if kept and isinstance(kept[-1], dict) else {}


def origins(header: Event) -> tuple[str | None, str | None]:
    """The run that this one was forked from, and the run whose program started it."""
    tags = header.get("tags") or {}
    forked_from, started_by = (header.get("fork") or {}).get("parent"), "parent_step" in tags and tags.get("parent")
    return str(forked_from) if forked_from else None, str(started_by) if started_by else None


@dataclass
class _Known:
    parents: list[str] = field(default_factory=list)
    tags: list[Mapping[str, object]] = field(default_factory=list)
    originals: dict[str, str] = field(default_factory=dict)
    is_read: bool = False


class Holds:
    """The holds in force as it is made. Looking a run up reads only its first event and those of its ancestors."""

    def __init__(self, store: Store) -> None:
        self.in_force = [hold for hold in all_holds(store) if hold.released is None]
        self._store = store
        self._named = {hold.id: set(hold.runs) for hold in self.in_force}
        self._known: dict[str, _Known] = {}

    def on(self, run_id: str) -> list[Hold]:
        line = self._line_of(run_id)
        return [hold for hold in self.in_force if any(self._names(hold, each) for each in line)]

    def unchecked(self, run_id: str) -> list[Hold]:
        """The holds by tag that may cover it, for all that a locked or damaged run shows."""
        is_read = all(self._known[each].is_read for each in self._line_of(run_id))
        return [] if is_read else [hold for hold in self.in_force if hold.tags]

    def _line_of(self, run_id: str) -> list[str]:
        line = [run_id] if self.in_force else []
        for each in line:
            if each not in self._known:
                self._known[each] = self._look(each)
            line += [parent for parent in self._known[each].parents if parent not in line]
        return line

    def _names(self, hold: Hold, run_id: str) -> bool:
        return run_id in self._named[hold.id] or (
            bool(hold.tags) and all(self._has(self._known[run_id], *tag) for tag in hold.tags.items())
        )

    def _has(self, known: _Known, key: str, value: str | None) -> bool:
        had = {str(tags[key]) for tags in known.tags if tags.get(key) is not None}
        if value is None:
            return bool(had)
        return value in had or (key in known.originals and known.originals[key] == fingerprint(self._store, key, value))

    def _look(self, run_id: str) -> _Known:
        known = _Known()
        if not self._store.has(run_id):
            return _Known(is_read=True)
        with suppress(RunFileError), RunFile(self._store.path_of(run_id), logged=False) as file, file.reading():
            if file.locked:
                known.parents = list(filter(None, [file.label.parent]))
                return known
            header = file.header()
            known.parents = list(filter(None, origins(header)))
            known.tags = [dict(header.get("tags") or {})]
            known.tags += [dict(note.get("tags") or {}) for note in notes(self._store, run_id, "tags")]
            known.originals, known.is_read = original_tags(self._store, run_id), True
        return known


def _read(store: Store) -> tuple[bytes, list[dict[str, Any]]]:
    try:
        content = holds_path(store).read_bytes()
    except FileNotFoundError:
        return b"", []
    except OSError as error:
        raise UnspoolError(
            f"cannot read the holds in {holds_path(store)} ({error.strerror}); check its rights"
        ) from None
    records: list[dict[str, Any]] = []
    for number, line in enumerate(content.splitlines() or [b""], 1):
        with suppress(ValueError, TypeError, LookupError, AttributeError, RecursionError):
            if (record := json.loads(line))["hash"] == _hash(record, records):
                records.append(record)
                continue
        raise UnspoolError(
            f"{holds_path(store)} is damaged at line {number}, so no run can be removed; restore it from a backup, "
            "or move it away and place the holds again (`unspool access` lists them)"
        )
    return content, records


def _append(store: Store, fields: dict[str, Any]) -> None:
    content, records = _read(store)
    record = fields | {"time": datetime.now(UTC).isoformat(timespec="seconds"), "user": current_user()}
    line = json.dumps(record | {"hash": _hash(record, records)}).encode()
    try:
        store.folder("holds")
        rewrite(holds_path(store), b"\n".join([*content.splitlines(), line, b""]))
        sync(store.path)
    except OSError as error:
        raise UnspoolError(f"cannot write {holds_path(store)} ({error.strerror}); mend that, and try again") from None


def _hash(record: dict[str, Any], earlier: list[dict[str, Any]]) -> str:
    covered = record | {"hash": earlier[-1]["hash"] if earlier else ""}
    return sha256(json.dumps(covered, sort_keys=True).encode()).hexdigest()
