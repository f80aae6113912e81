"""Noting in the access log that the steps of an encrypted run were read."""

from __future__ import annotations

from pathlib import Path

from unspool.store.access_log import log_access
from unspool.store.folder import SUFFIX, Store

_noted: set[Path] = set()


def log_reveal(path: str) -> None:
    """Once for each run in a process. A file outside a store has no log to go into."""
    file = Path(path).resolve()
    if file not in _noted and file.parent.name == "runs" and file.suffix == SUFFIX:
        _noted.add(file)
        if not (store := Store(file.parent.parent)).archive:  # which has logged its download
            log_access(store, "reveal", [file.stem])
