"""A reading at import that each fork can make anew, such as logging's `_startTime = time.time()`.

Without these, hardly any library could be imported ahead.
"""

from __future__ import annotations

import sys
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from unspool.engine.project import calling_frame
from unspool.engine.scope import muted

_SOURCES = ("clock", "random", "uuid")
_ONLY_THE_TREE = 0x400  # `ast.PyCF_ONLY_AST`, without an import that the program would see
_open = open


class Draw(NamedTuple):
    module: str
    name: str
    statement: CodeType


def draw_in_progress(source: str) -> Draw | None:
    """If this reading is made by a module's top-level `NAME = ...`, which calls nothing but Python's own library."""
    frame = calling_frame()
    if not source.startswith(_SOURCES) or frame is None or frame.f_code.co_name != "<module>":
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
    return Draw(namespace["__name__"], target.id, code) if is_plain else None


def _is_pythons(value: Any) -> bool:
    home = value.__name__ if type(value) is ModuleType else getattr(value, "__module__", None) or "builtins"
    return home.partition(".")[0] in sys.stdlib_module_names
