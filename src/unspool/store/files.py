"""Writing and locking the files of a store, so that no crash leaves half of one and no other user reads it."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

StrPath = str | os.PathLike[str]


def private(path: str, flags: int) -> int:
    """An `opener` for `open`: a new file is for its owner alone."""
    return os.open(path, flags, 0o600)


def sync(path: Path) -> None:
    """Bring a file, or the names in a folder, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path, ending: str, *, durably: bool = False) -> Iterator[Path]:
    """The path of a draft, which takes the file's place if the block ends well. Its writers must take turns.

    `ending` names the draft, so that what a killed writer left can be found. `durably` also holds over a power cut.
    """
    draft = path.with_name(f"{path.name}.{ending}")
    draft.unlink(missing_ok=True)
    try:
        yield draft
        if durably:
            sync(draft)
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    if durably:
        sync(path.parent)


def rewrite(path: Path, content: bytes, *, durably: bool = True) -> None:
    """After a crash, the file is as it was or as it should be. Its writers must take turns."""
    with replacing(path, "rewriting", durably=durably) as draft, open(draft, "wb", opener=private) as file:
        file.write(content)


def create_once(path: Path, content: bytes) -> None:
    """Of several processes that try at once, the first one's content holds. It is on the disk before it has a name."""
    draft = path.with_name(f"{path.name}.{os.urandom(8).hex()}")
    try:
        with open(draft, "xb", opener=private) as file:
            file.write(content)
        sync(draft)
        try:
            with suppress(FileExistsError):
                os.link(draft, path)
        except OSError:  # a file system without links
            with locked(path.parent):
                if not path.exists():
                    draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def locked(path: Path, flags: int = os.O_RDONLY) -> Iterator[int]:
    """The descriptor of a file or a folder, once its lock is ours. On a file system without locks, nobody waits."""
    descriptor = os.open(path, flags, 0o600)
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
    finally:
        os.close(descriptor)


def try_lock(descriptor: int) -> bool:
    """False if somebody else has the lock, and so True on a file system without locks."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True
