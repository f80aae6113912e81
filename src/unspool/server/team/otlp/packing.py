"""Spans as they lie in the inbox: free of credentials, deflated, and encrypted if the server has a key for that."""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Iterable
from dataclasses import fields
from functools import cache
from hashlib import sha256
from typing import Any

from unspool.archives.inbox import Batch, Piece
from unspool.formats.traces.spans.span import Event, Span
from unspool.model.errors import UnspoolError
from unspool.store.credentials import Credentials
from unspool.store.keys.data_key import DataKey

KEY_VARIABLE = "UNSPOOL_INBOX_KEY"
MAKE_A_KEY = f"set {KEY_VARIABLE} to the same output of `openssl rand -hex 32` on every copy of the server"

_CLEAR, _ENCRYPTED = b"c", b"e"
_TEXTS = ("name", "scope", "attributes", "events", "error")


def inbox_key() -> DataKey | None:
    """It is not a run's key: the server may hold none that opens a run, yet must read these spans again."""
    if not (secret := os.environ.get(KEY_VARIABLE, "").strip()):
        return None
    if len(secret) < 32:
        raise UnspoolError(f"{KEY_VARIABLE} is shorter than 32 characters; {MAKE_A_KEY}")
    return DataKey(sha256(os.fsencode(secret)).digest())


def pack(project: str, spans: Iterable[Span], credentials: Credentials, key: DataKey | None) -> list[Piece]:
    """One piece for each trace."""
    records = _scrubbed([{each.name: getattr(span, each.name) for each in fields(span)} for span in spans], credentials)
    if credentials.take_learnt():  # what one span gave away may stand unmarked in an earlier one
        records = _scrubbed(records, credentials)
    traces: dict[str, list[dict[str, Any]]] = {}
    for record in records:
        # In JSON, an id can be any text.
        traces.setdefault(sha256(ascii(record["trace"]).encode()).hexdigest()[:32], []).append(record)
    pieces = []
    for trace, own in traces.items():
        data = zlib.compress(text := json.dumps(own).encode(), 1)
        data = _ENCRYPTED + key.encrypt(data, f"{project} {trace}".encode()) if key else _CLEAR + data
        pieces.append(Piece(trace, any(each["parent"] is None for each in own), len(text), data))
    return pieces


def unpack(batch: Batch, piece: bytes, key: DataKey | None) -> list[Span]:
    data = piece[1:]
    if piece.startswith(_ENCRYPTED):
        try:
            data = (key or DataKey()).decrypt(data, f"{batch.project} {batch.trace}".encode())
        except ValueError:
            raise UnspoolError(f"some waiting spans were encrypted with another key; {MAKE_A_KEY}") from None
    records = json.loads(zlib.decompress(data))
    return [Span(**record | {"events": [Event(*each) for each in record["events"]]}) for record in records]


def _scrubbed(records: list[dict[str, Any]], credentials: Credentials) -> list[dict[str, Any]]:
    @cache
    def text(name: str, value: str) -> str:
        if ".header." in name:
            [[_, value]] = credentials.headers([[name.rpartition(".header.")[2].replace("_", "-"), value]])
        elif name in ("url.full", "http.url", "http.target"):
            return credentials.url(value)
        return credentials.variable(name, value)

    def clean(name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {text("", key): clean(key, item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [clean(name, item) for item in value]
        return text(name, value) if isinstance(value, str) else value

    return [record | {name: clean("", record[name]) for name in _TEXTS} for record in records]
