"""The columns that an SQL statement puts its parameters and literals in, or compares them with."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import count
from typing import Any

_TOKEN = re.compile(
    r"--[^\n]*|/\*.*?(?:\*/|\Z)|::\w+"
    r"|(?P<text>'(?:[^']|'')*+')"
    r"|(?P<next>\?(?!\d)|%[sbt])|[?$](?P<nth>\d{1,6})|(?:[:@$]|%\()(?P<named>\w+)(?:\)[sbt])?"
    r"|[\"`\[]?(?P<word>\w+)[\"`\]]?|(?P<mark>[(),=])",
    re.DOTALL,
)
_BEFORE_A_VALUE = ("like", "ilike", "in", "is", "not", "lower", "upper")  # words between a column and its value


def by_column(statement: str, parameters: Any, *, many: bool) -> Iterator[dict[str, Any]]:
    """One record for each value whose column the statement names."""
    slots = list(_slots(statement))
    yield from ({column: slot["text"][1:-1].replace("''", "'")} for column, slot, _ in slots if slot["text"])
    for row in parameters if many and isinstance(parameters, list) else [parameters]:
        given = dict(enumerate(row)) if isinstance(row, list) else row if isinstance(row, dict) else {}
        yield from ({column: given[key]} for column, _, key in slots if key in given)


def _slots(statement: str) -> Iterator[tuple[str, re.Match[str], int | str | None]]:
    """Each value's column, its token, and its place or name among the parameters."""
    places = count()
    listed: list[str] = []  # the words in the last brackets before VALUES
    word, is_inserting, depth, at = "", False, 0, 0
    for token in _TOKEN.finditer(statement):
        mark = token["mark"] or (token["word"] or "").lower()
        depth += (mark == "(") - (mark == ")")
        if mark == "values" and depth == 0:
            is_inserting = True
        elif token["word"] and depth == 0 and is_inserting:  # ON CONFLICT, RETURNING
            is_inserting = False
        if mark == "(" and depth == 1:
            listed, at = listed if is_inserting else [], 0
        elif mark == "," and depth == 1:
            at += 1
        elif token["word"] and mark not in _BEFORE_A_VALUE:
            word = token["word"]
            listed += [word] * (depth == 1 and not is_inserting)
        elif token.lastgroup in ("text", "next", "nth", "named"):
            key = next(places) if token["next"] else int(token["nth"]) - 1 if token["nth"] else token["named"]
            if column := "".join(listed[at : at + 1]) if is_inserting else word:
                yield column, token, key
