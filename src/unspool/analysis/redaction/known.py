"""The values that were found somewhere in a run, and every other place where they stand."""

from __future__ import annotations

import re
from base64 import b64encode, urlsafe_b64encode
from collections.abc import Iterator

from unspool.analysis.redaction.detectors import UNSPACED, Found
from unspool.analysis.redaction.lexicon import WORD, Lexicon

_JOINED = re.compile(rf"[^\W_{UNSPACED}]{{2}}")
_FRACTION = re.compile(r"\d\.\d")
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
        self._lexicon = Lexicon()

    def add(self, kind: str, value: str, *fields: str) -> None:
        if _is_plain(value):
            self._in_fields |= {(field, value): kind for field in fields}
        elif value not in self.kinds:
            # In lower case, many a name is an ordinary word.
            forms = [value] if value.isalpha() and len(value) < 4 else [value, value.upper()]
            for form in forms if value.isalpha() else [*forms, value.lower()]:
                self.kinds.setdefault(form, kind)
                self._lexicon.add(form)

    def add_drawn(self, data: bytes) -> None:
        """Random bytes that may be a key, as `secrets` would have written them."""
        for form in (data.hex(), b64encode(data).decode(), urlsafe_b64encode(data).decode().rstrip("=")):
            self.kinds.setdefault(form, "random bytes")
            self._lexicon.add(form)

    def in_field(self, field: str, value: str) -> str | None:
        """The kind."""
        return self._in_fields.get((field, value))

    def find(self, text: str) -> Iterator[Found]:
        if self._in_fields:
            for pair in _ASSIGNED.finditer(text):
                if kind := self.in_field(pair[1], pair[2]):
                    yield Found(kind, *pair.span(2), pair[2])
        for end, values in self._lexicon.find(text):
            if value := next((each for each in values if _stands_alone(text, end - len(each), end)), None):
                yield Found(self.kinds[value], end - len(value), end, value)


def _is_plain(value: str) -> bool:
    letters = "".join(WORD.findall(value))
    return len(letters) < (4 if letters.isdigit() else 2) or value.lower() in COMMON_WORDS


def _stands_alone(text: str, start: int, end: int) -> bool:
    if end - start >= _DISTINCTIVE:
        return True
    edges = (text[start - 1 : start] + text[start], text[end - 1 : end + 1])
    return not (any(map(_JOINED.fullmatch, edges)) or _FRACTION.fullmatch(text, max(start - 2, 0), start + 1))
