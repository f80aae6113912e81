"""The shapes of the notes and results that the server keeps. Neither can be taken back, so a bad one is refused."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import is_dataclass
from datetime import datetime
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from unspool.experiments.canary.views import Canary
from unspool.experiments.metrics.views import Metrics
from unspool.formats.loose import is_deeper
from unspool.model.errors import UnspoolError
from unspool.store.archive import Json
from unspool.store.holds import ORIGINAL_TAGS
from unspool.store.results import unquoted

_DEEPEST = 8
_RESULTS = {"metrics": Metrics, "canary": Canary}
_FIELDS: dict[str, dict[str, Any]] = {
    "tags": {"tags": dict[str, str | float | bool | None]},
    ORIGINAL_TAGS: {"tags": dict[str, str]},
    "redacted": {"original": str, "digest": str},
}


def check_notes(notes: Sequence[Json], *, is_encrypted: bool) -> None:
    """Kinds and fields that a newer recorder adds are let through."""
    for number, note in enumerate(notes, 1):
        kind = note["type"]
        if not (kind.isascii() and kind.isprintable() and 0 < len(kind) <= 40):
            raise UnspoolError(f"note {number} has no usable `type`; give one such as tags or incident")
        if "encrypted" in note and not is_encrypted:
            raise UnspoolError(f"note {number} is encrypted, and its run is not; send it in the clear")
        if fault := _fault_in(note, {"at": float, "encrypted": str} | _FIELDS.get(kind, {})):
            raise UnspoolError(f"note {number} is malformed ({fault}); use `unspool tag` or `unspool incident`")


def check_result(kind: str, result: Json) -> None:
    if not (fault := _fault_in(result, get_type_hints(_RESULTS[kind]))):
        with suppress(LookupError, TypeError, AttributeError):
            if unquoted(deepcopy(result))["created"]:
                return
    raise UnspoolError(f"that is no result ({fault or 'a field is missing'}); send what `unspool {kind} --json` prints")


def _fault_in(record: Json, hints: dict[str, Any]) -> str | None:
    if is_deeper(record, _DEEPEST):
        return "it is nested too deeply"
    wrong = (name for name, hint in hints.items() if name in record and not _fits(record[name], hint))
    return next((f"`{name}` has the wrong type" for name in wrong), None)


def _fits(value: Any, hint: Any) -> bool:
    origin, inner = get_origin(hint), get_args(hint)
    if origin is UnionType:
        return any(_fits(value, each) for each in inner)
    if origin in (list, dict):
        return isinstance(value, origin) and all(
            _fits(each, inner[-1]) for each in (value.values() if origin is dict else value)
        )
    if is_dataclass(hint):
        return isinstance(value, dict) and not _fault_in(value, get_type_hints(hint))
    if hint is datetime:
        with suppress(TypeError, ValueError):
            return bool(datetime.fromisoformat(value))
    return isinstance(value, int | float if hint is float else hint)
