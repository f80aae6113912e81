"""How seams are put in. A library is patched when the program imports it, never imported for the purpose."""

from __future__ import annotations

import os
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial, update_wrapper
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import BuiltinFunctionType, FrameType
from typing import Any

from unspool.engine.scope import muted

Function = Callable[..., Any]

# A seam that keeps something of the replayed run adds a function here, which a warm process's fork calls with its own.
for_another_run: list[Function] = []


def wraps(owner: Any, name: str) -> Callable[[Function], None]:
    """Decorates a function that takes the original and then the arguments, and puts it in the original's place."""

    def install(seam: Function) -> None:
        original = getattr(owner, name)
        if isinstance(original, BuiltinFunctionType):
            replacement: Any = Builtin(seam, original)
            for supported in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
                if original in supported:
                    supported.add(replacement)
        elif seam.__code__.co_flags & 0x80:  # a coroutine function has to stay one

            async def replacement(*args: Any, **kwargs: Any) -> Any:
                return await seam(original, *args, **kwargs)
        else:

            def replacement(*args: Any, **kwargs: Any) -> Any:
                return seam(original, *args, **kwargs)

        setattr(owner, name, update_wrapper(replacement, original))
        if isinstance(replacement, Builtin):
            replacement.__module__, replacement.__qualname__ = getattr(owner, "__name__", "builtins"), name

    return install


class Builtin:
    """Stands in for a function written in C. Like one, it does not turn into a method when a class holds it."""

    __qualname__: str

    def __init__(self, seam: Function, original: Function) -> None:
        self._seam, self._original = seam, original

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._seam(self._original, *args, **kwargs)

    def __repr__(self) -> str:
        return repr(self._original)

    def __reduce__(self) -> str:
        return self.__qualname__


def caller_frame(*passing_over: str) -> FrameType | None:
    """The frame that called the seam, directly or through the modules named. Native code has none."""
    frame: FrameType | None = sys._getframe(1)
    while frame and ((name := str(frame.f_globals.get("__name__"))).startswith("unspool.") or name in passing_over):
        frame = frame.f_back
    return frame


def direct_caller(*passing_over: str) -> dict[str, Any]:
    """The globals of `caller_frame`."""
    frame = caller_frame(*passing_over)
    return frame.f_globals if frame else {}


def when_imported(name: str, patch: Callable[[Any], None]) -> None:
    if name in sys.modules:
        apply_patch(name, patch, sys.modules[name])
        return
    _watch(name).append(patch)


def around_import(name: str, block: Callable[[], AbstractContextManager[object]]) -> None:
    _watch(name)
    _WATCHER.blocks[name] = block


def _watch(name: str) -> list[Callable[[Any], None]]:
    if _WATCHER not in sys.meta_path:
        sys.meta_path.insert(0, _WATCHER)
    return _WATCHER.patches[name]


def on_demand(table: Mapping[str, str]) -> None:
    """For each library, the `module:function` in this package that patches it. It is loaded when the library is."""
    for library, seam in table.items():
        when_imported(library, partial(call_seam, seam))


def call_seam(seam: str, library: Any) -> None:
    module, _, function = seam.partition(":")
    getattr(import_module(f"unspool.capture.{module}"), function)(library)


def patches_of(name: str) -> list[Callable[[Any], None]]:
    return _WATCHER.patches.get(name, [])


def apply_patch(name: str, patch: Callable[[Any], None], module: Any) -> None:
    try:
        with muted():
            patch(module)
    except Exception as error:  # a seam has moved, or the user has a module of that name
        if _is_installed(module):
            os.write(2, f"unspool: {name} is not captured ({error}); this version of it is not supported\n".encode())


def _is_installed(module: Any) -> bool:
    filename = getattr(module, "__file__", None) or ""
    return "-packages" in filename or filename.startswith(os.path.dirname(os.__file__))


class _Watcher:
    def __init__(self) -> None:
        self.patches: dict[str, list[Callable[[Any], None]]] = defaultdict(list)
        self.blocks: dict[str, Callable[[], AbstractContextManager[object]]] = {}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self.patches:
            return None
        others = sys.meta_path[sys.meta_path.index(self) + 1 :]
        found = (finder.find_spec(name, path, target) for finder in others if hasattr(finder, "find_spec"))
        spec = next(filter(None, found), None)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec, self.patches[name])  # type: ignore[assignment]
        return spec


class _Loader:
    """Loads a module with its real loader, which is then put back, and applies the patches."""

    def __init__(self, spec: ModuleSpec, patches: list[Callable[[Any], None]]) -> None:
        self._spec, self._patches = spec, patches
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        self._spec.loader = module.__loader__ = self._loader
        with _WATCHER.blocks.get(self._spec.name, nullcontext)():
            self._loader.exec_module(module)
        for patch in self._patches:
            apply_patch(self._spec.name, patch, sys.modules.get(self._spec.name, module))


_WATCHER = _Watcher()
