"""Everything about files but their content: whether they exist, what a folder lists, and changes to them."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from unspool.capture.files.contents import as_path, failure
from unspool.capture.files.overlay import Overlay
from unspool.capture.files.paths import Paths
from unspool.capture.patching import Function, when_imported, wraps
from unspool.engine.scope import current

# Each with the names of its paths.
_CHANGES: Mapping[str, tuple[str, ...]] = dict.fromkeys(
    ("mkdir", "rmdir", "remove", "unlink", "chmod", "chown", "lchown", "utime", "truncate", "mkfifo", "setxattr"),
    ("path",),
) | dict.fromkeys(("rename", "replace", "link", "symlink"), ("src", "dst"))
_SHUTIL_CHANGES = {"rmtree": ("path",), "copystat": ("src", "dst"), "copymode": ("src", "dst")}
_unlink = os.unlink


class Folders:
    def __init__(self, paths: Paths, overlay: Overlay | None) -> None:
        self._paths, self._overlay = paths, overlay

    def install(self) -> None:
        for name in ("stat", "lstat"):
            wraps(os, name)(self._query(name, encode_status, lambda _, parts: os.stat_result(*parts)))
        wraps(os, "access")(self._query("access", bool, lambda _, allowed: allowed))
        wraps(os, "readlink")(self._query("readlink", os.fsdecode, _like))
        wraps(os, "listdir")(self._query("listdir", _encode_names, lambda at, names: [_like(at, n) for n in names]))
        wraps(os, "scandir")(self._query("scandir", _encode_entries, _Listing))
        self._patch_changes(os, _CHANGES)
        when_imported("shutil", lambda shutil: self._patch_changes(shutil, _SHUTIL_CHANGES))
        when_imported("tempfile", _patch_tempfile)
        wraps(os, "chdir")(self._chdir)
        if overlay := self._overlay:
            wraps(os, "getcwd")(lambda real: overlay.original(real()))
            # A fork server binds a socket in that folder, and `bind` knows nothing of the overlay.
            when_imported("multiprocessing.util", lambda util: wraps(util, "get_temp_dir")(lambda _: overlay.folder))

    def _query(self, name: str, encode: Function, decode: Function) -> Function:
        def seam(real: Function, path: Any = ".", *args: Any, **kwargs: Any) -> Any:
            text = as_path("." if path is None else path)
            if text is None or kwargs.get("dir_fd") is not None:
                return real(path, *args, **kwargs)
            data, overlay = self._paths.data(text), self._overlay
            if data is None:
                moved = overlay and overlay.for_reading(text)
                return real(
                    _like(path, moved) if overlay and moved and overlay.allows(moved) else path, *args, **kwargs
                )

            overlay = data.overlay(overlay, writing=False)

            def look() -> dict[str, Any]:
                try:
                    return {"is": encode(real(overlay.for_reading(text) if overlay else path, *args, **kwargs))}
                except OSError as error:
                    return {"errno": error.errno}

            variant = ".link" if kwargs.get("follow_symlinks") is False else "".join(f".{each}" for each in args)
            found = data.scope.session.fact(data.scope, f"file.{name}{variant}", data.name, look)
            if "errno" in found:
                raise failure(found["errno"], "." if path is None else path)
            return decode("." if path is None else os.fspath(path), found["is"])

        return seam

    def _patch_changes(self, module: Any, changes: Mapping[str, tuple[str, ...]]) -> None:
        for name, parameters in changes.items():
            if hasattr(module, name):
                wraps(module, name)(self._change(name, parameters))

    def _change(self, name: str, parameters: tuple[str, ...]) -> Function:
        def seam(real: Function, *args: Any, **kwargs: Any) -> Any:
            given = [*args, *(kwargs[each] for each in parameters[len(args) :] if each in kwargs)][: len(parameters)]
            paths = [path for each in given if (path := as_path(each))]
            is_plain = len(paths) == len(parameters) and all(kwargs[k] is None for k in kwargs if k.endswith("dir_fd"))
            overlay = self._overlay
            data = self._paths.data(paths[-1]) if is_plain else None
            is_real = data.overlay(overlay, writing=True) is None if data else overlay is None or _is_real()
            errors: list[OSError] = []

            def look() -> dict[str, Any]:
                try:
                    if is_real:
                        with _changing_for_real():
                            real(*args, **kwargs)
                except OSError as error:
                    errors.append(error)
                    return {"errno": error.errno}
                return {}

            found = data.scope.session.fact(data.scope, f"file.{name}", data.name, look) if data else look()
            if errors:
                raise errors.pop()
            if "errno" in found:
                raise failure(found["errno"] or 0, *given)
            if data and name != "mkdir":
                data.note_change(" ".join([name, *map(data.scope.session.project.portable, paths[:-1])]))
            if overlay and is_plain and not is_real:
                overlay.change(name, paths)

        return seam

    def _chdir(self, real: Function, path: Any) -> Any:
        """A replay may enter a folder that exists only in the overlay."""
        text, overlay = as_path(path), self._overlay
        if text is None or not os.path.isdir(text) or overlay is None:  # asking makes it a reading
            return real(path)
        try:
            return real(os.path.abspath(text))
        except FileNotFoundError:
            overlay.change("mkdir", [text])
            return real(overlay.mirror(text))


_change = threading.local()


@contextmanager
def _changing_for_real() -> Iterator[None]:
    """`rmtree` does its work through the other changes, where no scope says that they are real."""
    was_real, _change.is_real = getattr(_change, "is_real", False), True
    try:
        yield
    finally:
        _change.is_real = was_real


def _is_real() -> bool:
    scope = current()
    return scope.session.is_real(scope.call) if scope else getattr(_change, "is_real", False)


def _patch_tempfile(tempfile: Any) -> None:
    # If it was imported before the seams went in, it has the real `unlink` as a default argument.
    for method in vars(tempfile._TemporaryFileCloser).values():
        if defaults := getattr(method, "__defaults__", None):
            method.__defaults__ = tuple(os.unlink if each is _unlink else each for each in defaults)

    @wraps(tempfile, "_get_default_tempdir")
    def default_folder(real: Function, *args: Any) -> Any:
        scope = current()
        return scope.session.fact(scope, "machine", "temporary folder", lambda: real(*args)) if scope else real(*args)


def _like(path: Any, text: str) -> Any:
    return os.fsencode(text) if isinstance(path, bytes) else text


def encode_status(status: Any) -> Any:
    fields, more = status.__reduce__()[1]
    return [list(fields), {name: value for name, value in more.items() if value is not None}]


def _encode_names(names: list[Any]) -> list[str]:
    return [os.fsdecode(name) for name in names]


def _encode_entries(listing: Any) -> list[list[Any]]:
    def kind(entry: Any) -> str:
        tests: dict[str, Callable[[], bool]] = {"d": entry.is_dir, "f": entry.is_file, "l": entry.is_symlink}
        try:
            return "".join(letter for letter, test in tests.items() if test())
        except OSError:
            return ""

    with listing:
        return [[os.fsdecode(entry.name), kind(entry)] for entry in listing]


class _Listing:
    """What `os.scandir` returns."""

    def __init__(self, folder: Any, entries: list[list[str]]) -> None:
        self._entries = (DirEntry(folder, _like(folder, name), kind) for name, kind in entries)

    def __iter__(self) -> Iterator[DirEntry]:
        return self

    def __next__(self) -> DirEntry:
        return next(self._entries)

    def __enter__(self) -> _Listing:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries.close()


class DirEntry:
    def __init__(self, folder: Any, name: Any, kind: str) -> None:
        self.name, self.path, self._kind = name, os.path.join(folder, name), kind

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return os.DirEntry

    def __fspath__(self) -> Any:
        return self.path

    def __repr__(self) -> str:
        return f"<DirEntry {self.name!r}>"

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return "d" in self._kind and (follow_symlinks or not self.is_symlink())

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return "f" in self._kind and (follow_symlinks or not self.is_symlink())

    def is_symlink(self) -> bool:
        return "l" in self._kind

    def is_junction(self) -> bool:
        return False

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self.path, follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return self.stat(follow_symlinks=False).st_ino
