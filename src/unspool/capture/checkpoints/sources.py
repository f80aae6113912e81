"""The code and files of today that a replay has read. Once one is edited, a new replay would go otherwise."""

from __future__ import annotations

import os
import posix
import sys
from stat import S_ISREG
from types import CodeType
from typing import Any

from unspool.capture.checkpoints import Inexact

_BY_THE_WAY = (".pyc", ".spool")  # written by Python and by Unspool, not by the user


class Sources:
    def __init__(self, scratch: str) -> None:
        self._passed_over = (f"{scratch}/", "/proc/", "/sys/", "/dev/")
        self._versions: dict[str, object] = {}
        sys.addaudithook(self._hear)

    def check(self) -> None:
        if any(_version_of(path) != version for path, version in self._versions.items()):
            raise Inexact("a file was edited")

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str | bytes | os.PathLike):
            self._note(os.fsdecode(arguments[0]))
        elif event == "exec" and isinstance(code := arguments[0], CodeType) and not code.co_filename.startswith("<"):
            self._note(code.co_filename)

    def _note(self, path: str) -> None:
        try:
            path = path if path.startswith("/") else f"{posix.getcwd()}/{path}"
        except OSError:
            return
        if not (path in self._versions or path.startswith(self._passed_over) or path.endswith(_BY_THE_WAY)):
            self._versions[path] = _version_of(path)


def _version_of(path: str) -> object:
    try:
        status = posix.stat(path)
    except (OSError, ValueError):
        return None
    return S_ISREG(status.st_mode) and (status.st_ino, status.st_size, status.st_mtime_ns)
