"""What a scout and a warm process have in common: a way into the import system, and a module's fingerprint."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import FunctionType
from typing import Any

from unspool.capture.patching import Function
from unspool.engine.project import Owner, Project

Fingerprint = dict[str, int]  # each plain global by its name, and all the others as one

IMPORT_SYSTEM = sys.modules["_frozen_importlib"]

_PLAIN = set(map(id, (str, float, bool, type(None))))
_COLLECTIONS = set(map(id, (tuple, list, set, frozenset, dict)))
# Addresses and random ids differ between any two processes, and nothing is decided by them.
_ADDRESSES = range(1 << 45, 1 << 48)
_OPAQUE = re.compile(r" at 0x[0-9a-f]+|[0-9a-f]{8}-?[0-9a-f]{4}-?4[0-9a-f]{3}-?[89ab][0-9a-f]{3}-?[0-9a-f]{12}")
_LOOKED_AT = 20  # items of a collection


def intercept(owner: Any, name: str, seam: Function) -> Callable[[], None]:
    """As `wraps`, but it can be undone, and a failed import's traceback is as it would be without it."""
    real = getattr(owner, name)

    def replacement(*args: Any, **kwargs: Any) -> Any:
        try:
            return seam(real, *args, **kwargs)
        except BaseException as error:
            while (trace := error.__traceback__) and trace.tb_frame.f_globals.get("__package__") == __package__:
                error.__traceback__ = trace.tb_next
            raise

    setattr(owner, name, replacement)
    return lambda: setattr(owner, name, real)


def owner_of(spec: ModuleSpec, project: Project) -> Owner:
    if spec.has_location:
        return project.owner(spec.origin)
    owners = [project.owner(f"{folder}/") for folder in spec.submodule_search_locations or ()]  # a namespace package's
    return "user" if "user" in owners else next(iter(owners), "python")


def fingerprint(module: Any) -> Fingerprint:
    """Of a module's globals as its import ends. It holds between processes that have one hash seed.

    A value that came from the process's id, a reading or the user's patch of another module shows in it.
    """
    plain: Fingerprint = {}
    others = []
    for key, value in list(getattr(module, "__dict__", {}).items()):
        if _is_plain(value):
            plain[str(key)] = _digest(value)
        elif key not in ("__builtins__", "__warningregistry__"):
            others.append((key, _outline(value)))
    return plain | {"": _digest(others)}


def _digest(value: Any) -> int:
    text = repr(value)
    return hash(_OPAQUE.sub("", text) if len(text) > 12 else text)


def _is_plain(value: Any) -> bool:
    """Bytes are not: a library's random keys differ in any two replays."""
    kind = type(value)
    if kind is int:
        return bool(value.bit_length() < 4000) and value not in _ADDRESSES  # `repr` refuses a longer one
    return id(kind) in _PLAIN or type.__repr__(kind).startswith("<class 'datetime.date")


def _outline(value: Any) -> Any:
    """No code of the value's runs, since a lazy proxy would load what it stands for."""
    kind = type(value)
    if id(kind) in _COLLECTIONS and len(value) <= _LOOKED_AT:
        return [each for each in list(value.values() if kind is dict else value) if _is_plain(each)]
    if kind is FunctionType:
        return value.__code__.co_filename
    return type.__repr__(value if issubclass(kind, type) else kind)
