"""A run as it travels over HTTP: its notes as JSON, then its file. A header says how long the notes are."""

from __future__ import annotations

import json
from collections.abc import Sequence

from unspool.model.errors import UnspoolError
from unspool.store.archive import Json

NOTES_LENGTH = "Unspool-Notes-Length"
PROJECT = "Unspool-Project"
MAX_NOTES = 1 << 20


def pack_notes(notes: Sequence[Json]) -> bytes:
    return json.dumps(list(notes)).encode() if notes else b""


def notes_length(header: str | None, most: int = MAX_NOTES) -> int:
    text = header or "0"
    if not (text.isascii() and text.isdecimal()) or len(text) > 9 or int(text) > most:
        raise UnspoolError(f"{NOTES_LENGTH} must be a number of bytes, at most {most:,}")
    return int(text)


def unpack_notes(data: bytes) -> list[Json]:
    try:
        return checked_notes(json.loads(data or b"[]"))
    except (ValueError, RecursionError):
        raise UnspoolError("the run's notes are not JSON; send them as `unspool copy` does") from None


def checked_notes(notes: object) -> list[Json]:
    if not isinstance(notes, list) or not all(isinstance(n, dict) and isinstance(n.get("type"), str) for n in notes):
        raise UnspoolError("a run's notes are malformed; send a list of objects, each with a `type`")
    return notes
