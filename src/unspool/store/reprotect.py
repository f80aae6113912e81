"""Changing who can read a stored run. The new file takes the old one's place whole, or not at all."""

from __future__ import annotations

import os
import shutil
from contextlib import closing
from pathlib import Path

from unspool.store import frames
from unspool.store.keys.data_key import Envelope, Protection
from unspool.store.reader import RunFile
from unspool.store.records import sync
from unspool.store.writer import RunWriter


def rewrap(file: RunFile, protection: Protection) -> None:
    """The same data key for other readers. No other byte changes, so the digest and signatures still hold."""
    assert file.key
    replace_keys(file, file.key.wrapped_for(protection))


def replace_keys(file: RunFile, envelope: Envelope) -> None:
    with open(file.path, "rb") as old, _Draft(file.path) as draft, open(draft, "wb", opener=_private) as new:
        frames.read_keys(old, file.path)
        new.write(frames.HEADER + frames.pack_keys(envelope.encode()))
        shutil.copyfileobj(old, new)


def encrypt(file: RunFile, protection: Protection | Envelope) -> None:
    """Write a run that is in the clear anew. It gets another digest."""
    events = (event | {"body": event["body"].read()} if "body" in event else event for event in file.events())
    with _Draft(file.path) as draft, closing(RunWriter.create(draft, protection)) as writer:
        writer.write(events)
        if file.verify().sealed:
            writer.seal(sync=False)


class _Draft:
    def __init__(self, path: str) -> None:
        self._path, self._draft = Path(path), Path(f"{path}.rewriting")

    def __enter__(self) -> str:
        self._draft.unlink(missing_ok=True)
        return str(self._draft)

    def __exit__(self, error: object, *_: object) -> None:
        try:
            if error is None:
                sync(self._draft)
                self._draft.replace(self._path)
                sync(self._path.parent)  # the old key may be destroyed next
        finally:
            self._draft.unlink(missing_ok=True)


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
