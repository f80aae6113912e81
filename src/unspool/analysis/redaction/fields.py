"""Personal data that is known by its place in JSON: the user's paths, and fields whose names say what they hold."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from unspool.analysis.redaction.known import COMMON_WORDS
from unspool.model.errors import UnspoolError

NAMED_FIELDS = {
    "name": r"(first|last|middle|given|family|full|maiden|sur|customer|passenger|patient|holder)_?name",
    "birth date": r"dob|birth_?(date|day)|date_?of_?birth",
    "street address": r"street(_?address)?|address_?(line_?)?[12]|(billing|shipping|home|postal)_?address",
    "phone": r"(tele|mobile_?|cell_?)?phone(_?(number|no))?",
    "national id": r"ssn|(social_?security|passport)_?(number|no)|(national|tax)_?id",
}
_NAMED = [(kind, re.compile(rf"(?:.*_)?(?:{names})")) for kind, names in NAMED_FIELDS.items()]
_STEP = re.compile(r"""(\.\.|\.|(?=\[))(?:([^.\[\]\s'"]+)|\[(\d+|\*)\]|\[(?:'([^']*)'|"([^"]*)")\])""")
# A field in a repr, in code or in a query.
_WRITTEN = re.compile(
    r"""(?<!\w)(\w{2,60}+)(?:["']? {0,2}[:=] {0,2}(?:"([^"\n]{1,200}+)"|'([^'\n]{1,200}+)'))"""
    r"""|(?:^|[?&])(\w{2,60}+)=([^&#\n"']{1,200}+)"""
)
_ANY = r"\0[^\0]*"


class Field(NamedTuple):
    """`names` are the keys that the value stood under."""

    kind: str
    value: str
    names: tuple[str, ...]


def compile_path(path: str) -> re.Pattern[str]:
    """A pattern for the keys that lead to a value, each after a zero byte. It covers all below that value too."""
    rest, pattern = path[1:] if path.startswith("$") else f"..{path}", ""
    while rest and (step := _STEP.match(rest)):
        key = next(each for each in step.groups()[1:] if each is not None)
        is_any = key == "*" and "*" in (step[2], step[3])
        pattern += f"(?:{_ANY})*" * (step[1] == "..") + (_ANY if is_any else r"\x00" + re.escape(key))
        rest = rest[step.end() :]
    if rest or not pattern:
        raise UnspoolError(
            f"{path!r} under [redaction] is not a path; write it like $.customer.name, $.rows[*].id or $..address"
        )
    return re.compile(pattern + r"(?:\0|\Z)")


class Fields:
    def __init__(self, paths: Sequence[re.Pattern[str]], kinds: Sequence[str]) -> None:
        self._paths, self._kinds = paths, kinds
        self._columns: list[Any] = []  # a query's later pages have only rows

    def in_document(self, value: Any, path: str = "", names: tuple[str, ...] = ()) -> Iterator[Field]:
        if isinstance(value, dict):
            if isinstance(value.get("rows"), list):
                yield from self._in_rows(value)
            for key, inner in value.items():
                if not _is_a_schema(key, inner):
                    yield from self.in_document(inner, f"{path}\0{key}", (key, *names[1:]))
        elif isinstance(value, list):
            for number, inner in enumerate(value):
                yield from self.in_document(inner, f"{path}\0{number}", names)
        elif value is not None and not isinstance(value, bool):
            yield from self._judged(value if isinstance(value, str) else json.dumps(value), path, names)

    def in_text(self, text: str) -> Iterator[Field]:
        if ":" in text or "=" in text:
            for found in _WRITTEN.finditer(text):
                name, value = filter(None, found.groups())
                yield from self._judged(value, f"\0{name}", (name,))

    def _in_rows(self, result: dict[str, Any]) -> Iterator[Field]:
        self._columns = result["columns"] if isinstance(result.get("columns"), list) else self._columns
        for row in result["rows"]:
            if isinstance(row, list) and len(row) == len(self._columns):
                yield from self.in_document(dict(zip(map(str, self._columns), row, strict=True)), "", ("", "rows"))

    def _judged(self, value: str, path: str, names: tuple[str, ...]) -> Iterator[Field]:
        named = _kind_named(names[0]) if names else None
        if any(each.match(path) for each in self._paths):
            is_a_name = names and names[0].lower().endswith("name") and _is_one("name", value)
            yield Field(named or ("name" if is_a_name else "path"), value.strip(), names)
        elif named and named in self._kinds and _is_one(named, value):
            yield Field(named, value.strip(), names)


@lru_cache(maxsize=4096)
def _kind_named(name: str) -> str | None:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[ .-]", "_", name[-80:]).lower()
    return next((kind for kind, pattern in _NAMED if pattern.fullmatch(words)), None)


def _is_one(kind: str, value: str) -> bool:
    """Forms, templates and code have such fields too, and hold labels or types in them."""
    if len(value) > 200 or value.lower() in COMMON_WORDS or _kind_named(value) or re.search(r"[{}<>$%=]", value):
        return False
    if kind == "name":
        return len(value.split()) <= 5 and not re.search(r"[\d_/:]", value) and value not in ("str", "int")
    return len(re.findall(r"\d", value)) >= 4 or (kind == "street address" and " " in value)


def _is_a_schema(key: str, value: Any) -> bool:
    """A tool's parameters are named like the data that it is given."""
    if key in ("parameters", "input_schema", "inputSchema", "schema", "parametersJsonSchema", "outputSchema"):
        return isinstance(value, dict) and bool({"properties", "json"} & value.keys())
    return False
