"""The scratch folder as it is at a checkpoint, with the overlay's files and the copies of SQLite databases."""

from __future__ import annotations

import os
import posix
from collections.abc import Iterator, Mapping
from contextlib import suppress
from stat import S_IMODE, S_ISDIR, S_ISLNK, S_ISREG

from unspool.capture.checkpoints import Inexact

# Each checkpoint holds the contents in memory, and writes them out for each copy.
_MAX_BYTES = 32 << 20
_MAX_ENTRIES = 2000
_OPEN_FILES = "open-files"  # a link to each, since a copy may rename or remove one, and it has to come back as itself


class Scratch:
    """`held` has a descriptor for each inode that the program has open in the folder."""

    def __init__(self, folder: str, held: Mapping[int, int]) -> None:
        self._folder, self._held, self._directory = folder, set(held), posix.getcwd()
        self._entries: list[tuple[str, os.stat_result]] = []
        for entry in _walk(folder):
            self._entries.append(entry)
            if len(self._entries) > _MAX_ENTRIES:
                raise Inexact("the program has too many files")
        named = {status.st_ino for _, status in self._entries}
        if len(named) < len(self._entries):
            raise Inexact("a file has two names")
        self._nameless = [
            (f"/proc/self/fd/{number}", posix.fstat(number)) for inode, number in held.items() if inode not in named
        ]
        if sum(status.st_size for _, status in self._entries + self._nameless) > _MAX_BYTES:
            raise Inexact("the program's files are too large")
        self._contents = {path: self._keep(path, status) for path, status in self._entries}
        self._contents |= {path: content_of(path) for path, _ in self._nameless}

    def restore(self) -> None:
        for path, status in reversed(list(_walk(self._folder))):
            posix.rmdir(path) if S_ISDIR(status.st_mode) else posix.unlink(path)
        for path, status in self._entries:
            if S_ISDIR(status.st_mode):
                posix.mkdir(path)
            elif S_ISLNK(status.st_mode):
                posix.symlink(self._contents[path], path)
            elif status.st_ino in self._held:
                posix.link(self._link_to(status), path)
        for path, status in reversed(self._entries + self._nameless):
            if S_ISREG(status.st_mode):
                _write(path, self._contents[path])
            if not S_ISLNK(status.st_mode):
                posix.chmod(path, S_IMODE(status.st_mode))
                posix.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        posix.chdir(self._directory)  # it may be one of those that were just made again

    def _keep(self, path: str, status: os.stat_result) -> bytes:
        if S_ISDIR(status.st_mode):
            return b""
        if S_ISLNK(status.st_mode):
            return posix.readlink(os.fsencode(path))
        if not S_ISREG(status.st_mode):
            raise Inexact("the program has made a pipe or a socket")
        if status.st_ino in self._held:
            with suppress(FileExistsError):
                posix.mkdir(f"{self._folder}/{_OPEN_FILES}")
            with suppress(FileExistsError):
                posix.link(path, self._link_to(status))
        return content_of(path)

    def _link_to(self, status: os.stat_result) -> str:
        return f"{self._folder}/{_OPEN_FILES}/{status.st_ino}"


def content_of(path: str) -> bytes:
    descriptor = posix.open(path, os.O_RDONLY)
    try:
        return b"".join(iter(lambda: posix.read(descriptor, 1 << 16), b""))
    finally:
        posix.close(descriptor)


def _write(path: str, content: bytes) -> None:
    descriptor, rest = posix.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), memoryview(content)
    try:
        while rest:
            rest = rest[posix.write(descriptor, rest) :]
    finally:
        posix.close(descriptor)


def _walk(folder: str, leaving_out: str | None = _OPEN_FILES) -> Iterator[tuple[str, os.stat_result]]:
    """Each folder comes before what it holds."""
    for path in [f"{folder}/{name}" for name in posix.listdir(folder) if name != leaving_out]:
        yield path, (status := posix.lstat(path))
        if S_ISDIR(status.st_mode):
            yield from _walk(path, None)
