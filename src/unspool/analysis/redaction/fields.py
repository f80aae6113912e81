"""Personal data that is known by its place in JSON: the user's paths, and fields whose names say what they hold."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

from unspool.analysis.redaction.known import COMMON_WORDS
from unspool.analysis.redaction.paths import Path, Progress, followed

NAMED_FIELDS = {
    "name": r"(first|last|middle|given|family|full|maiden|sur|customer|passenger|patient|holder)_?name",
    "birth date": r"dob|birth_?(date|day)|date_?of_?birth",
    "street address": r"street(_?address)?|address_?(line_?)?[12]|(billing|shipping|home|postal)_?address",
    "phone": r"(tele|mobile_?|cell_?)?phone(s|_?(numbers?|no))?|mobile(_?(number|no))?|msisdn",
    "national id": r"ssn|(social_?security|passport)_?(number|no)|(national|tax)_?id",
}
_NAMED = [(kind, re.compile(rf"(?:.*_)?(?:{names})")) for kind, names in NAMED_FIELDS.items()]
# A field in a repr, in code or in a query.
_WRITTEN = re.compile(
    r"""(?<!\w)(\w{2,60}+)(?:["']? {0,2}[:=] {0,2}(?:"([^"\n]{1,200}+)"|'([^'\n]{1,200}+)'))"""
    r"""|(?:^|[?&])(\w{2,60}+)=([^&#\n"']{1,200}+)"""
)

_NUMBER = r"[+(]?\d(?:[\d()/.-]| (?=[\d(])){2,30}(?<=\d)"
_WORDS = r"[^\W\d_a-z][^\W\d_]*+(?:[ '-][^\W\d_a-z][^\W\d_]*+){0,3}"  # none begins with a small letter
# With no quotes: a log line, a filled-in template or XML. A variable's or a type's name must not pass for a value.
_UNQUOTED = re.compile(
    rf"(?<!\w)(\w{{2,60}}+)(?:(?:=|: )({_NUMBER})(?!\w)|=([A-Z][a-z]++)(?= \w++=|$))"
    rf"|^[ *-]{{0,8}}+([A-Z][a-z]{{1,20}}+(?: [A-Za-z]{{1,20}}+){{0,2}})\**: ?\** ?({_NUMBER}|{_WORDS})[ \r]*$"
    r"|<(?:\w{1,20}:)?(\w{2,60}+)>([^<>\n]{1,200}+)</",
    re.MULTILINE,
)
_A_STREET = re.compile(r"(?i)(?!(your|the|billing|shipping|home) street$).* street")  # it ends as a field's name does
_A_WAY = re.compile(r"(?i)\w(stra(ß|ss)e|straat|gasse|weg|platz|allee|laan|gatan|vägen|vej|veien)$")
# As in {"phone": {"home": …}}. Other keys there hold a type, a time, a city or an id.
_HAVE_PARTS = ("street address", "phone", "national id")
_PART = re.compile(r"(?i)lines?_?\d?|number|value|text|formatted|home|work|cell|primary|e164|national|international")


class Field(NamedTuple):
    """`names` are the keys that the value stood under."""

    kind: str
    value: str
    names: tuple[str, ...]


class Fields:
    def __init__(self, paths: Sequence[Path], kinds: Sequence[str]) -> None:
        self._paths, self._kinds = frozenset(paths), kinds
        self._columns: list[Any] = []  # a query's later pages have only rows

    def in_document(self, document: Any) -> Iterator[Field]:
        return self._inside(document, self._paths, ("",))

    def in_text(self, text: str) -> Iterator[Field]:
        if ":" in text or "=" in text or "</" in text:
            for found in chain(_WRITTEN.finditer(text), _UNQUOTED.finditer(text)):
                name, value = filter(None, found.groups())
                yield from self._inside(value, followed(self._paths, name), (name,))

    def _inside(
        self, value: Any, progress: Progress, names: tuple[str, ...], whole: str | None = None
    ) -> Iterator[Field]:
        """`whole` is the kind of a field that the value is a part of."""
        named = _kind_named(names[0]) or whole
        if isinstance(value, dict):
            whole = "street address" if _is_an_address(names[0], value) else named if named in _HAVE_PARTS else None
            if isinstance(value.get("rows"), list):
                yield from self._in_rows(value)
            yield from self._full_name(value)
            for key, inner in value.items():
                if not _is_a_schema(key, inner):
                    part_of = whole if _PART.fullmatch(key) else None
                    yield from self._inside(inner, followed(progress, key), (key, *names[1:]), part_of)
        elif isinstance(value, list):
            for number, inner in enumerate(value):
                yield from self._inside(inner, followed(progress, number), names, whole)
        elif value is not None and not isinstance(value, bool) and (() in progress or named in self._kinds):
            text = value.strip() if isinstance(value, str) else json.dumps(value)
            is_a_name = names[0][-4:].lower() == "name" and _is_one("name", text)
            if () in progress or _is_one(named or "", text):
                yield Field(named or ("name" if is_a_name else "path"), text, names)

    def _full_name(self, record: dict[str, Any]) -> Iterator[Field]:
        parts = [each for key, each in record.items() if isinstance(each, str) and _kind_named(key) == "name"]
        if len(parts) == 2 and "name" in self._kinds and all(each and _is_one("name", each) for each in parts):
            yield Field("name", " ".join(parts), ())

    def _in_rows(self, result: dict[str, Any]) -> Iterator[Field]:
        self._columns = result["columns"] if isinstance(result.get("columns"), list) else self._columns
        for row in result["rows"]:
            if isinstance(row, list) and len(row) == len(self._columns):
                yield from self._inside(dict(zip(map(str, self._columns), row, strict=True)), self._paths, ("", "rows"))


@lru_cache(maxsize=4096)
def _kind_named(name: str) -> str | None:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[ .-]", "_", name[-80:]).lower()
    return next((kind for kind, pattern in _NAMED if pattern.fullmatch(words)), None)


def _is_one(kind: str, value: str) -> bool:
    """Forms, templates and code have such fields too, and hold labels or types in them."""
    is_a_label = _kind_named(value) and not _A_STREET.fullmatch(value)
    if len(value) > 200 or value.lower() in COMMON_WORDS or is_a_label or re.search(r"[{}<>$%=]", value):
        return False
    if kind == "name":
        return len(value.split()) <= 8 and not re.search(r"[\d_/:]", value) and value not in ("str", "int")
    return len(re.findall(r"\d", value)) >= 4 or (
        kind == "street address" and (" " in value or _A_WAY.search(value) is not None)
    )


def _is_an_address(name: str, record: dict[str, Any]) -> bool:
    """An `address` alone may also be a host's or a wallet's."""
    return name.lower().endswith(("address", "addresses")) and bool(
        {"line", "lines", "line1", "line_1"} & record.keys()
    )


def _is_a_schema(key: str, value: Any) -> bool:
    """A tool's parameters are named like the data that it is given."""
    if key in ("parameters", "input_schema", "inputSchema", "schema", "parametersJsonSchema", "outputSchema"):
        return isinstance(value, dict) and bool({"properties", "json"} & value.keys())
    return False
