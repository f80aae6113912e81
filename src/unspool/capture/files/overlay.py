"""The scratch folder that takes a replay's writes."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from unspool.engine.project import Project

_DEVICES = ("/dev/null", "/dev/tty", "/dev/stdout", "/dev/stderr", "/dev/fd/", "/dev/pts/", "/proc/self/fd/")
_OTHERS_ROOM = 64 << 20  # how much others may have added to a file since
_open, _lstat, _mkdir, _unlink, _rename = open, os.lstat, os.mkdir, os.unlink, os.replace
_listdir, _rmdir = os.listdir, os.rmdir


class Overlay:
    """Mirrors the project's root, the home folder and the rest of the file system, each in a folder of its own."""

    def __init__(self, folder: str, project: Project) -> None:
        self.move(folder, project)

    def move(self, folder: str, project: Project) -> None:
        self.folder, self._project = os.path.realpath(folder), project
        self._parts = {"project": project.root, "home": project.home, "rest": os.sep}

    def allows(self, path: str) -> bool:
        """Whether a write to this path changes nothing outside."""
        return os.path.join(os.path.abspath(path), "").startswith((os.path.join(self.folder, ""), *_DEVICES))

    def mirror(self, path: str) -> str:
        """Where a path stands in the overlay."""
        if self.allows(path):
            return path
        name = self._project.portable(path)
        part = "home" if name.startswith("~/") else "rest" if os.path.isabs(name) else "project"
        return os.path.normpath(os.path.join(self.folder, part, name.removeprefix("~/").lstrip(os.sep)))

    def original(self, path: str) -> str:
        for part, folder in self._parts.items():
            mirrored = os.path.join(self.folder, part)
            if os.path.join(path, "").startswith(os.path.join(mirrored, "")):
                return os.path.normpath(os.path.join(folder, os.path.relpath(path, mirrored)))
        return path

    def for_reading(self, path: str) -> str:
        """The overlay's file if there is one, else today's. A folder that both have is today's."""
        mirrored, today = self.mirror(path), os.path.abspath(path)
        with suppress(OSError):
            if _lstat(mirrored).st_mode & 0o170000 != 0o040000 or not _exists(today):
                return mirrored
        return path if os.path.isabs(path) else today

    def for_writing(self, path: str, *, keep: bool = False, content: bytes | None = None) -> str:
        """`keep` starts the file with today's content, and `content` with this."""
        mirrored = self.mirror(path)
        if mirrored is path:
            return path
        self.make_folder(os.path.dirname(mirrored))
        if keep and content is None and not _exists(mirrored):
            with suppress(OSError), _open(os.path.abspath(path), "rb") as file:
                content = file.read()
        if content is not None:
            with _open(mirrored, "ab+") as file:
                file.seek(0)
                if file.read(len(content) + 1) != content:
                    file.truncate(0)
                    file.write(content)
        return mirrored

    def make_folder(self, mirrored: str) -> None:
        if not _exists(mirrored):
            self.make_folder(os.path.dirname(mirrored))
            with suppress(FileExistsError):
                _mkdir(mirrored)

    def change(self, operation: str, paths: list[str]) -> None:
        """Follow a change as far as later writes depend on it. What the program reads comes from the record."""
        with suppress(OSError):
            if operation == "mkdir":
                self.make_folder(self.mirror(paths[0]))
            elif operation in ("remove", "unlink"):
                _unlink(self.mirror(paths[0]))
            elif operation == "rmdir":
                _rmdir(self.mirror(paths[0]))
            elif operation == "rmtree" and (mirrored := self.mirror(paths[0])).startswith(self.folder):
                _remove_tree(mirrored)
            elif operation in ("rename", "replace"):
                _rename(self.for_writing(paths[0], keep=True), self.for_writing(paths[1]))


def carry_over(stream_of: Callable[[], Any], mirrored: str, path: str) -> None:
    """Point a file that a resumed run holds open at the real one, adding what the killed process had yet to write."""
    if (stream := stream_of()) is None or stream.closed:
        return
    stream.flush()
    with _open(mirrored, "rb") as ours, _open(path, "ab+") as real:
        written = ours.read()
        real.seek(max(real.seek(0, os.SEEK_END) - len(written) - _OTHERS_ROOM, 0))
        real.write(_unwritten(written, real.read()))
        real.flush()
        os.dup2(real.fileno(), stream.fileno(), inheritable=False)


def _unwritten(written: bytes, real: bytes) -> bytes:
    """Others may have added to the file, so lines are looked for one by one. In doubt, nothing is written twice."""
    done = place = 0
    for line in written.splitlines(keepends=True):
        if (found := real.find(line, place)) < 0:
            break
        done, place = done + len(line), found + len(line)
    rest = written[done:]
    tail = real[max(place, len(real) - len(rest)) :]
    start = 0
    while start < len(tail) and not rest.startswith(memoryview(tail)[start:]):  # a line that was cut
        start = found if (found := tail.find(rest[:1], start + 1)) > 0 else len(tail)
    return rest[len(tail) - start :]


def _remove_tree(path: str) -> None:
    if _lstat(path).st_mode & 0o170000 != 0o040000:
        _unlink(path)
        return
    for name in _listdir(path):
        _remove_tree(os.path.join(path, name))
    _rmdir(path)


def _exists(path: str) -> bool:
    try:
        _lstat(path)
    except OSError:
        return False
    return True
