"""A fork shares each open file's position and each selector with its parent, so a copy is given its own."""

from __future__ import annotations

import fcntl
import os
import posix
import select
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from stat import S_ISCHR, S_ISREG
from typing import NamedTuple

from unspool.capture.checkpoints import Inexact
from unspool.capture.checkpoints.loops import Selector
from unspool.capture.checkpoints.scratch import content_of

_KEPT_FLAGS = os.O_ACCMODE | os.O_APPEND | os.O_NONBLOCK


class _OpenFile(NamedTuple):
    """Descriptors made by `dup` share one."""

    numbers: list[int]
    flags: int
    position: int


def identity_of(number: int) -> object:
    try:
        status = posix.fstat(number)
    except OSError:
        return None
    return status.st_dev, status.st_ino


class Descriptors:
    """As they are now, but for `ours`. `in_scratch` has a descriptor for each inode that is open in the folder."""

    def __init__(self, folder: str, ours: Iterable[int], selectors: list[Selector]) -> None:
        self._selectors = selectors
        self.in_scratch: dict[int, int] = {}
        known, files = {*ours, *(number for selector in selectors for number in selector)}, []
        for number in map(int, posix.listdir("/proc/self/fd")):
            if number not in known and identity_of(number) and self._is_a_file(number, folder):
                files.append(number)
        self._check_shared_memory()
        self._files = _open_files(files)

    @contextmanager
    def anew(self) -> Iterator[dict[int, int]]:
        """For each descriptor, one to put in its place. They are closed after the block."""
        fresh: dict[int, int] = {}
        with ExitStack() as stack:
            for file in self._files:
                new = posix.open(f"/proc/self/fd/{file.numbers[0]}", file.flags)
                stack.callback(posix.close, new)
                posix.lseek(new, file.position, os.SEEK_SET)
                fresh |= dict.fromkeys(file.numbers, new)
            for selector in self._selectors:
                epoll = stack.enter_context(select.epoll())
                epoll.register(selector.outlet, select.EPOLLIN)
                fresh[selector.epoll] = epoll.fileno()
                with suppress(BlockingIOError):  # an earlier copy's wake-ups, which can name signals
                    posix.read(selector.outlet, 1 << 20)
            yield fresh

    def _is_a_file(self, number: int, folder: str) -> bool:
        status = posix.fstat(number)
        if S_ISCHR(status.st_mode):
            return False
        if not S_ISREG(status.st_mode):
            raise Inexact("a pipe, a socket or a folder is open")
        facts = content_of(f"/proc/self/fdinfo/{number}")
        if b"FLOCK" in facts or b"OFDLCK" in facts:
            raise Inexact("a file is locked, and the checkpoint would never unlock it")
        if posix.readlink(f"/proc/self/fd/{number}").startswith(f"{folder}/"):
            self.in_scratch[status.st_ino] = number
        elif fcntl.fcntl(number, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY:
            raise Inexact("a file outside the scratch folder is open for writing")
        return True

    def _check_shared_memory(self) -> None:
        """SQLite's is a file in the scratch folder, and is put back with the others."""
        for line in content_of("/proc/self/maps").splitlines():
            _, rights, _, _, inode = line.split(maxsplit=5)[:5]
            if rights[1::2] == b"ws" and int(inode) not in self.in_scratch:
                raise Inexact("memory is shared")


def _open_files(numbers: list[int]) -> list[_OpenFile]:
    """Descriptors that move together are one open file."""
    positions = {number: posix.lseek(number, 0, os.SEEK_CUR) for number in numbers}
    together = defaultdict(list)
    try:
        for number in numbers:
            posix.lseek(number, number, os.SEEK_SET)
        for number in numbers:
            together[identity_of(number), posix.lseek(number, 0, os.SEEK_CUR)].append(number)
    finally:
        for number, position in positions.items():
            posix.lseek(number, position, os.SEEK_SET)
    return [
        _OpenFile(each, fcntl.fcntl(each[0], fcntl.F_GETFL) & _KEPT_FLAGS, positions[each[0]])
        for each in together.values()
    ]
