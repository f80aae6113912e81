"""The `[redaction]` settings."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from unspool.analysis.redaction.detectors import KINDS
from unspool.analysis.redaction.fields import NAMED_FIELDS
from unspool.analysis.redaction.paths import Path, parse_path
from unspool.model.errors import UnspoolError
from unspool.store.settings import checked_table, suggest

DETECTORS = tuple(dict.fromkeys([*KINDS, *NAMED_FIELDS]))
_FORMS = {"off": list, "patterns": dict, "paths": list, "allow": list, "names_model": str, "keep_binary": bool}


@dataclass(frozen=True, kw_only=True)
class Rules:
    """`table` has the settings as they were written."""

    table: dict[str, Any]
    kinds: tuple[str, ...]
    patterns: dict[str, re.Pattern[str]]
    paths: list[Path]
    allowed: re.Pattern[str]
    names_model: str | None
    keep_binary: bool


def rules_from(settings: Mapping[str, Any]) -> Rules:
    table = checked_table("redaction", settings, _FORMS)
    off = [_detector(name) for name in _texts(table, "off")]
    allowed = "|".join(re.escape(each).replace(r"\*", ".*") for each in _texts(table, "allow"))
    return Rules(
        table=table,
        kinds=tuple(kind for kind in DETECTORS if kind not in off),
        patterns={name: _pattern(name, text) for name, text in table.get("patterns", {}).items()},
        paths=[parse_path(path) for path in _texts(table, "paths")],
        allowed=re.compile(allowed, re.IGNORECASE),
        names_model=table.get("names_model"),
        keep_binary=table.get("keep_binary", False),
    )


def _texts(table: dict[str, Any], key: str) -> list[str]:
    if not all(isinstance(each, str) and each for each in table.get(key, ())):
        raise UnspoolError(f"{key} under [redaction] holds something that is empty or no text; put each in quotes")
    return list(table.get(key, ()))


def _detector(name: str) -> str:
    for kind in DETECTORS:
        if kind.lower() == re.sub(r"[_-]", " ", name.lower()):
            return kind
    raise UnspoolError(f"[redaction] has no detector {name!r} to switch off; {suggest(name, DETECTORS)}")


def _pattern(name: str, text: object) -> re.Pattern[str]:
    problem = f"the pattern {name!r} under [redaction]"
    if not isinstance(text, str):
        raise UnspoolError(f"{problem} is not text; put it in single quotes, as in 'ORD-\\d+'")
    try:
        pattern = re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise UnspoolError(f"{problem} is not a regular expression ({error}); mend it") from None
    if pattern.fullmatch(""):
        raise UnspoolError(f"{problem} matches an empty text; make it ask for at least one character")
    return pattern
