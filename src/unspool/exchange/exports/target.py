"""The file that an export goes to. It appears whole or not at all, and only its owner can read it."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from unspool.analysis.listing import Place
from unspool.model.errors import UnspoolError

# A store may be a folder that holds other things too, so not all of it is refused.
_OF_THE_STORE = (
    *("runs", "running", "notes", "trust", "access", "redaction", "holds", "results", "team", "projects"),
    *("fetched", "outbox", "refused", "catalog.sqlite", "catalog.sqlite-wal", "catalog.sqlite-shm", "off"),
)


@contextmanager
def writing(path: Path, source: Place) -> Iterator[BinaryIO]:
    real = Path(os.path.realpath(path))
    if os.path.isdir(path):
        raise UnspoolError(f"{path} is a folder; give a file's name, such as {path / 'run.spool'}")
    if os.path.exists(path) and os.path.samefile(path, source.path):
        raise UnspoolError(f"{path} is the run itself; give another name")
    if any(real.is_relative_to(os.path.realpath(source.store.path / name)) for name in _OF_THE_STORE):
        raise UnspoolError(f"{path} is among the store's own files; give a name outside {source.store.path}")
    try:
        # A pipe or a device must not be replaced by a file.
        with open(path, "wb") if os.path.exists(path) and not os.path.isfile(path) else _replacing(real) as out:
            yield out
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UnspoolError(f"cannot write {path} ({error.strerror}); check its folder, or give another name") from None


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    descriptor, draft = tempfile.mkstemp(prefix=".unspool-", suffix=".part", dir=path.parent)
    try:
        with open(descriptor, "wb") as out:
            yield out
            out.flush()
            os.fsync(descriptor)
        os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)
