"""Backslashes, percent signs and HTML's entities: the text without them, and the way back to the text with them."""

from __future__ import annotations

import html
import json
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from urllib.parse import quote

from unspool.analysis.redaction.edits import Edit, applied

_CONTINUED = r"(?:{0}[89ab][0-9a-f])"
_UTF8 = "(?i:{0}[cd][0-9a-f]{1}|{0}e[0-9a-f]{1}{{2}}|{0}f[0-4]{1}{{3}}|{0}[0-9a-f]{{2}})"  # one character
_BACKSLASHED = re.compile(
    r"""\\(?:u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})|u[0-9a-fA-F]{4}|[\\/"'bfnrt])|"""
    + _UTF8.format(r"\\x", _CONTINUED.format(r"\\x"))
)
_PERCENT = re.compile(_UTF8.format("%", _CONTINUED.format("%")))
_ENTITY = re.compile(r"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z]{2,8});")
_FORM_VALUE = re.compile(r"""(?<=\w=)[^\s&"'=]++""")
_SIMPLE = dict(zip("bfnrt", "\b\f\n\r\t", strict=True))


class View:
    """`text` is the original with its `escapes` undone. `escape` is given a new text and the one that it replaces."""

    def __init__(self, original: str, escapes: list[Edit[str]], escape: Callable[[str, str], str]) -> None:
        self.text = applied(original, escapes)
        self._original, self._escape = original, escape
        self._ends, self._lost = [0], [0]  # after each escape: the offset in `text`, and the characters saved so far
        for start, end, new in escapes:
            self._lost.append(self._lost[-1] + end - start - len(new))
            self._ends.append(end - self._lost[-1])

    def restored(self, edits: Iterable[Edit[str]]) -> Iterator[Edit[str]]:
        """Edits of `text`, as edits of the original."""
        for edit in edits:
            start, end = (at + self._lost[bisect_right(self._ends, at) - 1] for at in (edit.start, edit.end))
            yield Edit(start, end, self._escape(edit.new, self._original[start:end]))


def json_string(inside: str) -> View:
    """Of what stands between a JSON string's quotes."""
    return View(inside, _backslashed(inside), lambda new, _: json.dumps(new)[1:-1])


def unescaped(text: str) -> View | None:
    """With one kind of escape undone, or None if it has none."""
    if "\\" in text and (escapes := _backslashed(text)):
        return View(text, escapes, lambda new, old: json.dumps(new)[1:-1] if "\\" in old else new)
    if ("%" in text or "+" in text) and (escapes := _url_encoded(text)):
        return View(text, escapes, _quoted)
    if "&" in text:
        escapes = [Edit(*each.span(), html.unescape(each[0])) for each in _ENTITY.finditer(text)]
        if escapes := [each for each in escapes if len(each.new) == 1]:
            return View(text, escapes, _with_entities)
    return None


def _backslashed(text: str) -> list[Edit[str]]:
    return [Edit(*each.span(), _character(each[0])) for each in _BACKSLASHED.finditer(text)]


def _character(escape: str) -> str:
    if len(escape) == 2:
        return _SIMPLE.get(escape[1], escape[1])
    if escape[1] == "u":
        return str(json.loads(f'"{escape}"'))
    data = bytes.fromhex(re.sub(r"%|\\[xX]", "", escape))
    return data.decode("latin-1") if len(data) == 1 else data.decode(errors="replace")[0]


def _url_encoded(text: str) -> list[Edit[str]]:
    escapes = [Edit(*each.span(), _character(each[0])) for each in _PERCENT.finditer(text)]
    for value in _FORM_VALUE.finditer(text) if "+" in text else ():
        # A form would have encoded these, so the plus is one of an address or of base64.
        if "+" in value[0] and "@" not in value[0] and "/" not in value[0]:
            escapes += [Edit(at, at + 1, " ") for at in range(value.start() + 1, value.end()) if text[at] == "+"]
    return sorted(escapes)


def _quoted(new: str, old: str) -> str:
    """Encoded as the old value was."""
    if "%" not in old and ("+" not in old[1:] or " " in old):
        return new
    quoted = quote(new, safe="".join(each for each in set(old) - {"%"} if each.isascii() and each != "+"))
    quoted = "+" + quoted[3:] if old[:1] == new[:1] == "+" else quoted
    return quoted.replace("%20", "+") if "+" in old[1:] else quoted


def _with_entities(new: str, old: str) -> str:
    """The signs that the old value had as entities, such as an address's @."""
    entities = {html.unescape(each): each for each in _ENTITY.findall(old)}
    return "".join(each if each.isalnum() else entities.get(each, each) for each in new)
