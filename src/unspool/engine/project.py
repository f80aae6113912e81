"""The user's project: which code is theirs, and how its paths are named so that a run can travel."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterable
from types import FrameType
from typing import Any, Literal

from unspool.engine.scope import Scope, current, observing
from unspool.model.run import Site

Owner = Literal["user", "library", "python", "unspool"]

_UNSPOOL = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
_PYTHON = os.path.dirname(os.path.abspath(os.__file__)) + os.sep
_PACKAGE_FOLDERS = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")

# These only pass a request on. A reading or a wait is named after the code that called them.
_PLUMBING = frozenset(
    {"unspool", "random", "secrets", "uuid", "threading", "queue", "concurrent", "asyncio", "uvloop", "contextlib"}
)


class Project:
    def __init__(self, root: str, own_packages: Iterable[str] = ()) -> None:
        self.root = self.first_root = root  # a replay sets the second to where the run was recorded
        self.home = os.path.expanduser("~")
        self._folders: list[tuple[str, str]] = []
        self.alias(root, self.home)
        self._own_packages = set(own_packages)
        self._owners: dict[str | None, Owner] = {None: "python"}

    def alias(self, root: str, home: str) -> None:
        """Know the root and the home folder by these names too: a replay meets the recorded ones."""
        roots, homes = [(os.path.join(root, ""), "")], [(os.path.join(home, ""), "~/")] if home != os.sep else []
        self._folders = sorted(self._folders + roots + homes, key=lambda folder: (folder[1], -len(folder[0])))

    def adopt(self, package: str) -> None:
        """Count an installed package as the user's own code."""
        self._own_packages.add(package)

    def owner(self, filename: str | None) -> Owner:
        owner = self._owners.get(filename)
        if owner is None:
            owner = self._owners[filename] = self._classify(filename or "")
        return owner

    def owner_of(self, namespace: dict[str, Any]) -> Owner:
        """Whose code runs with these globals. Generated code, such as a dataclass's, goes with its module."""
        filename = namespace.get("__file__")
        if filename is None and namespace.get("__name__") == "__main__":
            return "user"
        return self.owner(filename if isinstance(filename, str) else None)

    def owns_class(self, cls: type) -> bool:
        return self.owner_of(getattr(sys.modules.get(cls.__module__), "__dict__", {})) == "user"

    def caller(self) -> Owner:
        """Whether the nearest code outside Python's own library is the user's or a package's."""
        frame: FrameType | None = sys._getframe(1)
        while frame:
            if (owner := self.owner_of(frame.f_globals)) in ("user", "library"):
                return owner
            frame = frame.f_back
        return "python"

    def is_running_in(self, native_thread: int) -> bool:
        """Whether a thread is in the user's code, rather than a package's or ours."""
        idents = [thread.ident for thread in threading.enumerate() if thread.native_id == native_thread]
        frame = sys._current_frames().get(idents[0] or 0) if idents else None
        while frame and self.owner_of(frame.f_globals) == "python" and "importlib" not in frame.f_code.co_filename:
            frame = frame.f_back
        return frame is not None and self.owner_of(frame.f_globals) == "user"

    def site(self, frame: FrameType | None = None, *, within_task: bool = False) -> Site | None:
        """The innermost line of the user's code on the stack."""
        frame = frame or sys._getframe(1)
        while frame and not (within_task and frame.f_globals.get("__name__") == "asyncio.events"):
            if self.owner_of(frame.f_globals) == "user":
                code = frame.f_code
                return Site(self.portable(code.co_filename), frame.f_lineno or 0, code.co_qualname)
            frame = frame.f_back
        return None

    def portable(self, path: str) -> str:
        """A name for a path that holds on another machine: relative to the root or the home folder where it can be."""
        if path.startswith("<"):
            return path
        is_relative, path = not os.path.isabs(path), os.path.abspath(path)
        if (
            is_relative
            and self.first_root != self.root
            and (steps := os.path.relpath(path, self.root)).startswith("../")
        ):
            path = os.path.normpath(os.path.join(self.first_root, steps)) if self._is_inside(os.getcwd()) else path
        for folder, short in self._folders:
            if os.path.join(path, "").startswith(folder):
                return short + path[len(folder) :] or "."
        return path

    def _is_inside(self, folder: str) -> bool:
        return os.path.join(folder, "").startswith(os.path.join(self.root, ""))

    def _classify(self, filename: str) -> Owner:
        if filename.startswith(_UNSPOOL):
            return "unspool"
        for folder in _PACKAGE_FOLDERS:
            if folder in filename:
                package = filename.rpartition(folder)[2].partition(os.sep)[0].removesuffix(".py")
                return "user" if package in self._own_packages else "library"
        return "python" if filename.startswith((_PYTHON, "<frozen")) else "user"


def calling_frame() -> FrameType | None:
    frame: FrameType | None = sys._getframe(1)
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in _PLUMBING:
        frame = frame.f_back
    return frame


def drawing() -> Scope | None:
    """The scope for the time or an id. While a service starts up, only the user's own count."""
    if scope := current():
        return scope
    scope = observing()
    frame = calling_frame() if scope else None
    return scope if scope and frame and scope.session.project.owner_of(frame.f_globals) == "user" else None


def calling_function() -> str:
    """`module:function` of the caller. It holds no path and no line, so most edits leave it as it is."""
    frame = calling_frame()
    return f"{frame.f_globals.get('__name__')}:{frame.f_code.co_qualname}" if frame else ""
