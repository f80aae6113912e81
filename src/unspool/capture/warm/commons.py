"""What Python keeps for the whole process, and both a program and its libraries' imports set: loggers and the like.

In a fork the imports have all come first. That must not show where the program sets something up and then imports.
"""

from __future__ import annotations

import sys
from typing import Any

Key = tuple[str, str]  # a logger's name or none, and an attribute

_LOGGER = {"level": 0, "propagate": True, "disabled": False, "handlers": [], "filters": []}


class Commons:
    """It holds on to Python's modules, which a fork has out of sight at first."""

    def __init__(self) -> None:
        self._logging: Any = None
        self._warnings: Any = sys.modules["_warnings"]
        self._hidden: dict[str, Any] = {}

    def loggers(self) -> dict[str, Any]:
        if self._logging is None and hasattr(sys.modules.get("logging"), "shutdown"):  # its import is far enough
            self._logging = sys.modules["logging"]
        found = self._logging.root.manager.loggerDict if self._logging else {}
        return {name: each for name, each in found.copy().items() if type(each) is not self._logging.PlaceHolder}

    def settings(self) -> dict[Key, object]:
        """Those for which the last word counts. A logger's are there only if they are not a new one's."""
        found: dict[Key, object] = {("", "excepthook"): sys.excepthook, ("", "recursion"): sys.getrecursionlimit()}
        for name, logger in (self._hidden | self.loggers()).items():
            for attribute, default in _LOGGER.items():
                if (value := getattr(logger, attribute)) != default:
                    found[name, attribute] = value.copy() if type(value) is list else value
        return found

    def root(self) -> object:
        """An import that changes this would turn the program's own `basicConfig` into nothing."""
        if self._logging is None:
            return None
        root, kind = self._logging.root, self._logging.getLoggerClass()
        found = root.level, root.handlers[:], root.filters[:], kind
        return None if found == (self._logging.WARNING, [], [], self._logging.Logger) else found

    def logger_class(self) -> object:
        return self._logging and self._logging.getLoggerClass()

    def fatal_warnings(self) -> list[Any]:
        """Under these filters an import may fail that went well without them."""
        self._warnings = sys.modules.get("warnings") or self._warnings
        return [each for each in getattr(self._warnings, "filters", ()) if each[0] == "error"]

    def hide(self, names: set[str]) -> None:
        """Each logger comes back when it is first asked for. Until then `dictConfig`, for one, cannot disable it."""
        if not names:
            return
        manager, self._hidden = self._logging.root.manager, self.loggers()
        manager.loggerDict.clear()
        manager.loggerClass = self._logger
        for name in [each for each in self._hidden if each not in names]:
            manager.getLogger(name)

    def show(self, name: str) -> bool:
        """False if it is too late, because the program has made a class of its own the manager's."""
        if name in self._hidden:
            self._logging.root.manager.getLogger(name)
        return name not in self._hidden

    def _logger(self, name: str) -> Any:
        if (logger := self._hidden.pop(name, None)) is None:
            return self._logging.getLoggerClass()(name)
        logger._cache.clear()  # of levels, which may have been set since
        return logger
