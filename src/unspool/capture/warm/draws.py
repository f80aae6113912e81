"""The readings at import that a fork can do without, or make anew. Hardly any library is free of them."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any, NamedTuple

from unspool.engine.project import calling_frame
from unspool.engine.readings import Entry
from unspool.engine.scope import muted, observing

_ONLY_THE_TREE = 0x400  # `ast.PyCF_ONLY_AST`, without an import that the program would see
_SEED = 1
_open = open


class Draw(NamedTuple):
    """`again` is for the fork, and sets the global `name` if there is one. `answer` is for the warm process."""

    again: Callable[[], object]
    name: str | None = None
    answer: Entry | None = None
    is_untouched: Callable[[], bool] = lambda: True


def draw_in_progress(source: str, key: str, module: str) -> Draw | None:
    """For a reading that is being made in this module's import. None if it spoils the module."""
    if source.startswith(("clock", "random", "uuid")) and (draw := _assignment(module)):
        return draw
    if source == "random.seed":
        return _seeding(key)
    # The id stays the warm process's. Its reading is used up, so that later ones of that function are not shifted.
    return Draw(lambda: recorded(source, key, by_lane=True)) if source in ("uuid", "random.id") else None


def recorded(source: str, key: str, *, by_lane: bool) -> Entry | None:
    """Take a reading from the fork's own run."""
    if (scope := observing()) is None or (script := scope.session.script) is None:
        return None
    return script.readings.take(source, key, scope.lane if by_lane else None, scope.step)


def _assignment(module: str) -> Draw | None:
    """A top-level one that calls nothing but Python's own library, such as logging's `_startTime = time.time()`."""
    frame = calling_frame()
    if frame is None or (frame.f_globals.get("__name__"), frame.f_code.co_name) != (module, "<module>"):
        return None
    filename, line, namespace = frame.f_code.co_filename, frame.f_lineno, frame.f_globals
    try:
        with muted(), _open(filename, "rb") as file:
            tree: Any = compile(file.read(), filename, "exec", _ONLY_THE_TREE, dont_inherit=True)
    except (OSError, SyntaxError):
        return None
    tree.body = [each for each in tree.body if each.lineno <= line <= each.end_lineno]
    if len(tree.body) != 1 or type(statement := tree.body[0]).__name__ not in ("Assign", "AnnAssign"):
        return None
    target, *others = getattr(statement, "targets", None) or [statement.target]
    code = compile(tree, filename, "exec", dont_inherit=True)
    if others or not hasattr(target, "id"):
        return None
    is_plain = all(_is_pythons(namespace[name]) for name in code.co_names if name != target.id and name in namespace)
    return Draw(lambda: exec(code, namespace), target.id) if is_plain else None


def _is_pythons(value: Any) -> bool:
    home = value.__name__ if type(value) is ModuleType else getattr(value, "__module__", None) or "builtins"
    return home.partition(".")[0] in sys.stdlib_module_names


def _seeding(key: str) -> Draw | None:
    """Of a `random.Random()`, which gets its recorded seed in the fork, unless an import has drawn from it."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_globals.get("__name__", "").startswith("unspool."):
        frame = frame.f_back
    if frame is None or (frame.f_globals["__name__"], frame.f_code.co_qualname) != ("random", "Random.__init__"):
        return None
    generator, plain = frame.f_locals["self"], frame.f_globals["Random"]

    def again() -> None:
        entry = recorded("random.seed", key, by_lane=True)
        with muted():
            generator.seed(entry and entry[0])

    return Draw(again, None, (_SEED, None), lambda: generator.getstate() == plain(_SEED).getstate())
