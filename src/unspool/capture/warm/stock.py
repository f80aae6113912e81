"""Importing a scout's plan ahead of the program, and finding out what each import depended on.

A module is *spoilt* if a fork would not have it as a fresh process does: its import made a reading that cannot be made
again, made a step, printed, changed the process, or gave other globals than in the scout.
"""

from __future__ import annotations

import builtins
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from importlib import import_module
from importlib.machinery import ModuleSpec
from typing import Any, NoReturn

from unspool.capture.environment import peek
from unspool.capture.patching import Function, patches_of
from unspool.capture.warm.commons import Commons, Key
from unspool.capture.warm.draws import Draw, draw_in_progress
from unspool.capture.warm.loading import IMPORT_SYSTEM, Fingerprint, fingerprint, intercept, owner_of
from unspool.engine.readings import Entry
from unspool.engine.scope import muted
from unspool.engine.session import Session

Plan = list[dict[str, Any]]

_QUESTIONS = ("machine", "file.stat", "file.lstat", "file.access", "file.readlink", "file.listdir", "file.scandir")
_exit, _listdir, _open = os._exit, os.listdir, open


class Stocked:
    """One module, and what must hold in a replay that is to have it."""

    def __init__(self, spec: ModuleSpec, entry: dict[str, Any], loader: Stocked | None, *, is_library: bool) -> None:
        self.name, self.entry, self.loader, self.is_library = spec.name, entry, loader, is_library
        self.module: Any = None
        self.needs = dict.fromkeys([spec.name.rpartition(".")[0]])  # the modules that it imports, in their order
        self.variables: dict[str, str | None] = {}
        self.variable_names: list[str] | None = None
        self.arguments: list[str] | None = None
        self.facts: list[tuple[str, str, Entry | None]] = []
        self.draws: list[Draw] = []
        self.loggers: list[str] = []  # that it made
        self.settings: set[Key] = set()  # that it changed
        self.patches = 0  # how many seams it has
        self.is_spoilt = False


class _Step(BaseException):
    """Breaks off an import that makes a step."""


class Stock:
    """`modules` are in the order in which their imports ended. `session` replays any one of the runs."""

    def __init__(self, session: Session, folder: str) -> None:
        self.modules: dict[str, Stocked] = {}
        self.argv, self.commons = sys.argv, Commons()
        self._session, self._folder = session, folder
        self._loading: list[Stocked] = []
        self._entry: dict[str, Any] = {}
        self._prints: dict[str, Fingerprint] = {}
        self._process: object = None
        self._threads = 1
        self._loggers, self._settings = self.commons.loggers(), self.commons.settings()

    def fill(self, plan: Plan) -> Plan | None:
        """None if all went well. Otherwise this process is of no use, and this is the plan for the next."""
        self._prints = {name: found for entry in plan for name, found in entry["prints"].items()}
        path, is_whole = sys.path[:], True
        with self._watching():
            for self._entry in plan:
                sys.path[:] = self._entry["path"]
                try:
                    import_module(self._entry["name"])
                except (Exception, SystemExit, _Step):
                    is_whole = False
        sys.path[:] = path
        for each in self.modules.values():
            each.is_spoilt |= not all(draw.is_untouched() for draw in each.draws)
        if not is_whole or any(each.is_spoilt for each in self.modules.values()):
            return self._unspoilt()
        return [] if _shares_memory() else None

    def add_ours(self, *names: str) -> list[Any]:
        """Python's modules that the warm process needs itself, and that a replay is not to see for that."""
        self._entry = {"name": "", "path": None, "is_required": False}
        with self._watching():
            return [import_module(name) for name in names]

    def _unspoilt(self) -> Plan:
        """The largest imports that need nothing spoilt."""
        spoilt = {name for name, each in self.modules.items() if each.is_spoilt}
        while more := {name for name, each in self.modules.items() if not spoilt.isdisjoint(each.needs)} - spoilt:
            spoilt |= more
        plan: Plan = [
            each.entry | {"name": name, "is_required": _stays_required(each), "prints": {}}
            for name, each in self.modules.items()
            if name not in spoilt and _is_outermost(each, spoilt)
        ]
        for entry in plan[:1]:
            entry["prints"] = {name: found for name, found in self._prints.items() if name not in spoilt}
        return plan

    def _watching(self) -> ExitStack:
        session, environ, undo = self._session, type(os.environ), ExitStack()
        assert session.script
        for owner, name, seam in (
            (IMPORT_SYSTEM, "_load_unlocked", self._load),
            (IMPORT_SYSTEM, "_find_and_load", self._import_by_name),
            (builtins, "__import__", self._import_statement),
            (environ, "__getitem__", self._variable),
            (environ, "__iter__", self._variable_names),
            (session.script.readings, "take", self._reading),
            (session, "begin", self._step),
            (session, "output", self._output),
        ):
            undo.callback(intercept(owner, name, seam))
        if not isinstance(self.argv, _Arguments):
            self.argv = _Arguments(self.argv, self._loading)
        undo.callback(setattr, sys, "argv", sys.argv)
        sys.argv = self.argv
        return undo

    def _load(self, real: Function, spec: ModuleSpec) -> Any:
        owner = owner_of(spec, self._session.project)
        loader = self._loading[-1] if self._loading else None
        stocked = Stocked(spec, self._entry, loader, is_library=owner == "library")
        self._look_at_the_process()
        self._need(spec.name)
        if owner == "user":
            self._spoil()
            raise _Step
        self._loading.append(stocked)
        try:
            stocked.module = real(spec)
            self._look_at_the_process()
        except BaseException:
            if loader:  # that it failed is then part of the loader's own import
                _hand_up(stocked, loader)
            raise
        else:
            self.modules.pop(spec.name, None)
            self.modules[spec.name], stocked.patches = stocked, len(patches_of(spec.name))
            if owner != "unspool" and self._entry["name"]:
                drawn = {draw.name: 0 for draw in stocked.draws if draw.name}
                stocked.is_spoilt |= fingerprint(stocked.module) | drawn != self._prints.get(spec.name, {}) | drawn
            return stocked.module
        finally:
            self._loading.pop()

    def _look_at_the_process(self) -> None:
        """What has changed since the last look is the doing of the innermost import."""
        with muted():
            files = _listdir("/proc/self/fd"), _listdir(self._folder), os.getcwd()
            now = self._count_threads(), files, dict(os.environ._data), sys.path[:], sys.stdout, sys.stderr  # type: ignore[attr-defined]
        loggers, settings = self.commons.loggers(), self.commons.settings()
        if (process := (now, self.commons.root())) != self._process:
            self._spoil()
        for stocked in self._loading[-1:]:
            stocked.loggers += [name for name in loggers if name not in self._loggers]
            stocked.settings |= {
                key for key in settings | self._settings if settings.get(key) != self._settings.get(key)
            }
        self._process, self._loggers, self._settings = process, loggers, settings

    def _count_threads(self) -> int:
        """Those that a fork would lose. A library that is ready for one, such as OpenBLAS, ends its own before it."""
        if (threads := len(_listdir("/proc/self/task"))) > self._threads and len(sys._current_frames()) == 1:
            if not (child := os.fork()):
                _exit(0)
            os.waitpid(child, 0)
            threads = len(_listdir("/proc/self/task"))
        self._threads = threads
        return threads

    def _spoil(self) -> None:
        for stocked in self._loading[-1:]:
            stocked.is_spoilt = True

    def _need(self, name: str) -> None:
        for stocked in self._loading[-1:]:
            stocked.needs[name] = None

    def _import_by_name(self, real: Function, name: str, *args: Any) -> Any:
        module = real(name, *args)
        self._need(name)
        return module

    def _import_statement(self, real: Function, name: str, *args: Any, **kwargs: Any) -> Any:
        module = real(name, *args, **kwargs)
        given = dict(zip(("globals", "locals", "fromlist", "level"), args, strict=False)) | kwargs
        if level := given.get("level"):
            name = IMPORT_SYSTEM._resolve_name(name, IMPORT_SYSTEM._calc___package__(given["globals"]), level)
        self._need(name)
        for inner in given.get("fromlist") or ():
            if f"{name}.{inner}" in self.modules:
                self._need(f"{name}.{inner}")
        return module

    def _variable(self, real: Function, environ: Any, key: Any) -> Any:
        if self._loading and isinstance(key, str | bytes):
            self._loading[-1].variables[os.fsdecode(key)] = peek(os.fsdecode(key))
        return real(environ, key)

    def _variable_names(self, real: Function, environ: Any) -> Any:
        for stocked in self._loading[-1:]:
            stocked.variable_names = variable_names()
        return real(environ)

    def _reading(self, real: Function, source: str, key: str, lane: int | None, *args: Any, **kwargs: Any) -> Any:
        """A question about the world is asked again in each replay. Any other reading is a run's own."""
        if lane is not None:
            if self._loading and (draw := draw_in_progress(source, key, self._loading[-1].name)):
                self._loading[-1].draws.append(draw)
                return draw.answer
            self._spoil()
            return None
        found = real(source, key, lane, *args, **kwargs)
        if not (source.startswith(_QUESTIONS) or (source == "file" and found and "errno" in found[0])):
            self._spoil()
        for stocked in self._loading[-1:]:
            stocked.facts.append((source, key, found))
        return found

    def _step(self, *_: Any, **__: Any) -> NoReturn:
        self._spoil()
        raise _Step

    def _output(self, _: Function, __: Any, target: str, ___: bytes) -> None:
        if target != "stderr":
            self._spoil()


class _Arguments(list[str]):
    """`sys.argv`, which notes the imports that look past the script's name."""

    def __init__(self, words: list[str], loading: list[Stocked]) -> None:
        super().__init__(words)
        self._loading = loading

    def _note(self) -> None:
        for stocked in self._loading[-1:]:
            stocked.arguments = self.copy()

    def __getitem__(self, index: Any) -> Any:
        if index != 0:
            self._note()
        return super().__getitem__(index)

    def __iter__(self) -> Iterator[str]:
        self._note()
        return super().__iter__()

    def __contains__(self, word: object) -> bool:
        self._note()
        return super().__contains__(word)

    def __len__(self) -> int:
        self._note()
        return super().__len__()


def variable_names() -> list[str]:
    return sorted(os.environ._data)  # type: ignore[attr-defined]


def _is_outermost(stocked: Stocked, spoilt: set[str]) -> bool:
    """Whether no import that stays in the plan loads it, and its own package could be imported."""
    loader, package = stocked.loader, stocked.name.rpartition(".")[0]
    while loader and loader.module is None:
        loader = loader.loader
    return (loader is None or loader.name in spoilt) and (not package or package in sys.modules)


def _stays_required(stocked: Stocked) -> bool:
    """Not the parts of a package, which it may load on demand, and so in another order in a fork."""
    is_whole = "." not in stocked.name or stocked.name == stocked.entry["name"]
    return bool(stocked.entry["is_required"] and stocked.is_library and is_whole)


def _hand_up(failed: Stocked, loader: Stocked) -> None:
    loader.needs |= failed.needs
    loader.variables |= failed.variables
    loader.facts += failed.facts
    loader.draws += failed.draws
    loader.loggers += failed.loggers
    loader.settings |= failed.settings
    loader.variable_names = loader.variable_names or failed.variable_names
    loader.arguments = loader.arguments or failed.arguments
    loader.is_spoilt |= failed.is_spoilt


def _shares_memory() -> bool:
    """Through which one replay could reach the next."""
    with _open("/proc/self/maps", "rb") as maps:
        return b" rw-s " in maps.read()
