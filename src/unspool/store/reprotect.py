"""Changing who can read a stored run. The new file takes the old one's place whole, or not at all."""

from __future__ import annotations

import shutil
from contextlib import AbstractContextManager, closing
from pathlib import Path

from unspool.model.run import with_bodies_read
from unspool.store import frames
from unspool.store.files import private, replacing
from unspool.store.keys.data_key import Envelope, Protection
from unspool.store.reader import RunFile
from unspool.store.writer import RunWriter


def rewrap(file: RunFile, protection: Protection) -> None:
    """The same data key for other readers. No other byte changes, so the digest and signatures still hold."""
    assert file.key
    replace_keys(file, file.key.wrapped_for(protection))


def replace_keys(file: RunFile, envelope: Envelope) -> None:
    with open(file.path, "rb") as old, _draft_of(file) as draft, open(draft, "wb", opener=private) as new:
        frames.read_keys(old, file.path)
        new.write(frames.HEADER + frames.pack_keys(envelope.encode()))
        shutil.copyfileobj(old, new)


def encrypt(file: RunFile, protection: Protection | Envelope) -> None:
    """Write a run that is in the clear anew. It gets another digest."""
    with _draft_of(file) as draft, closing(RunWriter.create(str(draft), protection)) as writer:
        writer.write(with_bodies_read(file.events()))
        if file.verify().sealed:
            writer.seal(sync=False)


def _draft_of(file: RunFile) -> AbstractContextManager[Path]:
    """Durable, since the old key may be destroyed next."""
    return replacing(Path(file.path), "rewriting", durably=True)
