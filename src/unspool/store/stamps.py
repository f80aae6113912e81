"""The mark by which a store knows the runs that were recorded into it."""

from __future__ import annotations

import hmac
import os
from contextlib import suppress

from unspool.store.files import create_once
from unspool.store.folder import Store


def stamp(store: Store, run_id: str) -> str:
    """A mark for a run's header that only this store can make."""
    with suppress(FileNotFoundError), open(os.path.join(store.path, "trust", "key"), "rb", buffering=0) as file:
        return mark(file.read(64), run_id)
    create_once(key := store.folder("trust") / "key", os.urandom(32))
    return mark(key.read_bytes(), run_id)


def mark(key: bytes, run_id: str) -> str:
    return hmac.new(key, run_id.encode(), "sha256").hexdigest()[:32]
