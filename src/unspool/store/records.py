"""Append-only files of JSON records, one to a line."""

from __future__ import annotations

import fcntl
import json
import os
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from unspool.store.files import locked, private

_TRIES, _PAUSE = 200, 0.01  # a service's recorder adds tags too, and a suspended `prune` must not stop it
_frozen: set[tuple[int, Path]] = set()


def add_record(path: Path, kind: str, fields: Mapping[str, Any]) -> None:
    record = json.dumps({"type": kind, "at": time.time(), **fields})
    # One appending write, so writers never interleave; the newline before it ends any torn record.
    with _thawed(path.parent), open(path, "ab", opener=private) as file:
        file.write(f"\n{record}\n".encode())


def records(path: Path, kind: str) -> Iterator[dict[str, Any]]:
    """Oldest first, without torn ones."""
    try:
        lines = path.read_bytes().splitlines()
    except OSError:
        return
    for line in filter(None, lines):
        with suppress(ValueError, TypeError, LookupError, RecursionError):
            if (record := json.loads(line))["type"] == kind:
                yield record


@contextmanager
def frozen(folder: Path) -> Iterator[None]:
    """Others wait with their records until the block ends, so that a rewrite loses none. Keep it short."""
    own = threading.get_ident(), folder
    with locked(folder):
        _frozen.add(own)
        try:
            yield
        finally:
            _frozen.discard(own)


@contextmanager
def _thawed(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        for _ in range(0 if (threading.get_ident(), folder) in _frozen else _TRIES):
            try:
                fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(_PAUSE)
                continue
            except OSError:
                pass
            break
        yield
    finally:
        os.close(descriptor)
