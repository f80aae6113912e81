"""The mark by which a store knows the runs that were recorded into it."""

from __future__ import annotations

import hmac
import os
from contextlib import suppress

from unspool.store.folder import Store


def stamp(store: Store, run_id: str) -> str:
    """A mark for a run's header that only this store can make."""
    with suppress(FileNotFoundError), open(os.path.join(store.path, "trust", "key"), "rb", buffering=0) as file:
        return mark(file.read(64), run_id)
    key = store.folder("trust") / "key"
    if not key.exists():
        draft = key.with_name(f"key.{os.urandom(8).hex()}")
        draft.write_bytes(os.urandom(32))
        with suppress(FileExistsError):  # of several recorders that start at once, the first one's holds
            try:
                os.link(draft, key)
            except PermissionError:  # a file system without links
                draft.replace(key)
        draft.unlink(missing_ok=True)
    return mark(key.read_bytes(), run_id)


def mark(key: bytes, run_id: str) -> str:
    return hmac.new(key, run_id.encode(), "sha256").hexdigest()[:32]
