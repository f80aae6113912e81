"""Handing a replay the modules that were imported ahead, each only as it imports it.

Until then a module is out of sight, so `sys.modules` fills as it does in a fresh process, and an import that is
missing fails. Where an import might have gone otherwise, the replay is a *misfit*, and ends on the spot.
"""

from __future__ import annotations

import builtins
import os
import sys
from _thread import RLock
from collections import deque
from importlib.machinery import PathFinder
from itertools import takewhile
from typing import Any, NoReturn

from unspool.capture.environment import peek
from unspool.capture.patching import Function, apply_patch, patches_of
from unspool.capture.warm import FITS
from unspool.capture.warm.commons import Commons
from unspool.capture.warm.draws import recorded
from unspool.capture.warm.loading import IMPORT_SYSTEM, intercept
from unspool.capture.warm.stock import Stocked, variable_names
from unspool.engine.session import Session

_exit, _open, _unlink = os._exit, open, os.unlink


class Shelf:
    def __init__(self, modules: dict[str, Stocked], commons: Commons) -> None:
        self._all = {name: each for name, each in modules.items() if sys.modules.get(name) is each.module}
        self._hidden = dict(self._all)
        self._commons, self._settings = commons, commons.settings()
        self._fatal_warnings, self._logger_class = commons.fatal_warnings(), commons.logger_class()
        commons.hide({name for each in self._all.values() for name in each.loggers})
        self._as_attributes = {name for name, each in self._all.items() if _is_an_attribute(each)}
        for name in self._as_attributes:
            parent, _, child = name.rpartition(".")
            del vars(sys.modules[parent])[child]
        for name in self._all:
            del sys.modules[name]
        # What these did to other modules is there for all replays, so all must import them, in this order.
        self._required = deque(each for name, each in self._all.items() if _is_required(each))
        self._lock = RLock()

    def open(self, session: Session, folder: str) -> None:
        """In the fork."""
        assert session.script
        self._unclaimed, self._steps = session.script.unclaimed, len(session.script.unclaimed)
        self._note, self._hooks = os.path.join(folder, FITS), _import_hooks()
        self._note_if_it_fits()
        intercept(IMPORT_SYSTEM, "_find_and_load_unlocked", self._import)

    def _import(self, real: Function, name: str, *args: Any) -> Any:
        if name not in self._all:
            return real(name, *args)
        with self._lock:
            if stocked := self._hidden.get(name):
                if _import_hooks() != self._hooks or (stocked.entry["path"] or sys.path) != sys.path:
                    self._misfit()
                if any(each not in self._fatal_warnings for each in self._commons.fatal_warnings()):
                    self._misfit()
                self._reveal(stocked)
            elif name not in sys.modules:  # the program has taken it out, to import it anew
                self._misfit()
            return sys.modules[name]

    def _reveal(self, stocked: Stocked) -> None:
        del self._hidden[name := stocked.name]
        if name in sys.modules or not _would_be_the_same(stocked) or not self._has_the_last_word(stocked):
            self._misfit()
        sys.modules[name] = stocked.module
        for needed in stocked.needs:
            if needed in self._hidden:
                self._reveal(self._hidden[needed])
        sys.modules[name] = sys.modules.pop(name)  # it takes its place as its import ends
        if name in self._as_attributes:
            parent, _, child = name.rpartition(".")
            vars(self._all[parent].module if parent in self._all else sys.modules[parent])[child] = stocked.module
        if not all(map(self._commons.show, stocked.loggers)):
            self._misfit()
        for draw in stocked.draws:
            draw.again()
        for patch in patches_of(name)[stocked.patches :]:
            apply_patch(name, patch, stocked.module)
        if _is_required(stocked):
            if self._required.popleft() is not stocked or len(self._unclaimed) < self._steps:
                self._misfit()
            self._note_if_it_fits()

    def _has_the_last_word(self, stocked: Stocked) -> bool:
        """Whether what its import made and set is still as the import would leave it now."""
        if stocked.loggers and self._commons.logger_class() is not self._logger_class:
            return False
        now = self._commons.settings() if stocked.settings else {}
        return all(now.get(key) == self._settings.get(key) for key in stocked.settings)

    def _note_if_it_fits(self) -> None:
        if not self._required:
            _open(self._note, "wb").close()

    def _misfit(self) -> NoReturn:
        if not self._required and os.access(self._note, os.F_OK):
            _unlink(self._note)
        _exit(1)


def _is_an_attribute(stocked: Stocked) -> bool:
    parent, _, child = stocked.name.rpartition(".")
    return getattr(sys.modules.get(parent), "__dict__", {}).get(child) is stocked.module


def _is_required(stocked: Stocked) -> bool:
    return bool(stocked.entry["is_required"] and stocked.entry["name"] == stocked.name)


def _import_hooks() -> list[Any]:
    """Those that come before Python's own search of `sys.path`."""
    return [builtins.__import__, *takewhile(lambda finder: finder is not PathFinder, sys.meta_path), *sys.path_hooks]


def _would_be_the_same(stocked: Stocked) -> bool:
    """Whether all that its import read is as it was then."""
    if stocked.variables and any(peek(name) != value for name, value in stocked.variables.items()):
        return False
    if stocked.variable_names and stocked.variable_names != variable_names():
        return False
    if stocked.arguments and stocked.arguments != sys.argv:
        return False
    for source, key, found in stocked.facts:
        entry = recorded(source, key, by_lane=False)
        if (entry and entry[0]) != (found and found[0]):
            return False
    return True
