"""The values that were found somewhere in a run, and every other place where they stand."""

from __future__ import annotations

import re
from collections.abc import Iterator

from unspool.analysis.redaction.detectors import UNSPACED, Found

_WORD = re.compile(rf"[^\W0-9_{UNSPACED}]+|[0-9]+|[{UNSPACED}]")
_JOINS = re.compile(rf"[^\W_{UNSPACED}]")
_ASSIGNED = re.compile(r"""(?<!\w)(\w{1,80}+)["']? {0,2}[:=] {0,2}["']?([\w./+-]{1,20}+)""")
_DISTINCTIVE = 8  # characters; a shorter value counts only as a word of its own
# Replacing these everywhere would break the APIs' own JSON.
COMMON_WORDS = frozenset(
    {"assistant", "content", "data", "default", "error", "false", "function", "id", "index", "input", "message"}
    | {"model", "n/a", "name", "no", "none", "null", "object", "ok", "output", "result", "role", "stop", "string"}
    | {"system", "text", "tool", "true", "type", "unknown", "user", "value", "yes"}
)


class Known:
    """One that is too plain to be replaced everywhere, such as an age, is known only under the name of its field."""

    def __init__(self) -> None:
        self.kinds: dict[str, str] = {}
        self._in_fields: dict[tuple[str, str], str] = {}
        self._places: dict[str, set[tuple[int, int]]] = {}  # by a value's anchor: the anchor's offset, and its length

    def add(self, kind: str, value: str, *fields: str) -> None:
        if is_plain(value):
            self._in_fields |= {(field, value): kind for field in fields}
        elif value not in self.kinds:
            # In lower case, many a name is an ordinary word.
            forms = [value] if value.isalpha() and len(value) < 4 else [value, value.upper()]
            for form in forms if value.isalpha() else [*forms, value.lower()]:
                self._index(kind, form)

    def in_field(self, field: str, value: str) -> str | None:
        """The kind."""
        return self._in_fields.get((field, value))

    def find(self, text: str) -> Iterator[Found]:
        if self._in_fields:
            for pair in _ASSIGNED.finditer(text):
                if kind := self.in_field(pair[1], pair[2]):
                    yield Found(kind, *pair.span(2), pair[2])
        if not self._places or self._places.keys().isdisjoint(_WORD.findall(text)):
            return
        for word in _WORD.finditer(text):
            for offset, length in self._places.get(word[0], ()):
                start = word.start() - offset
                value = text[start : start + length]
                if start >= 0 and len(value) == length and value in self.kinds and _stands_alone(text, start, length):
                    yield Found(self.kinds[value], start, start + length, value)

    def _index(self, kind: str, value: str) -> None:
        """Under the word that the fewest others have, so that a common word does not lead to many values."""
        self.kinds.setdefault(value, kind)
        anchor = min(_WORD.finditer(value), key=lambda word: (len(self._places.get(word[0], ())), -len(word[0])))
        self._places.setdefault(anchor[0], set()).add((anchor.start(), len(value)))


def is_plain(value: str) -> bool:
    letters = sum(map(len, _WORD.findall(value[:100]) or _WORD.findall(value)))
    has_letters = any(each.isalpha() for each in value)
    return letters < (2 if has_letters else 4) or value.lower() in COMMON_WORDS


def _stands_alone(text: str, start: int, length: int) -> bool:
    end = start + length
    before, first, last, after = text[start - 1 : start], text[start], text[end - 1], text[end : end + 1]
    if length >= _DISTINCTIVE:
        return not any(_WORD.fullmatch(pair) for pair in (before + first, last + after) if len(pair) == 2)
    is_a_fraction = first.isdigit() and before == "." and text[max(start - 2, 0) : start - 1].isdigit()
    return not (
        is_a_fraction
        or any(_JOINS.match(one) and _JOINS.match(other) for one, other in ((before, first), (last, after)))
    )
