"""A case's first file of expectations: what the run did, in few lines."""

from __future__ import annotations

import json
import re
from typing import Any

from unspool.analysis.expectations.behaviour import Behaviour
from unspool.analysis.expectations.matchers import is_condition

OUTPUT_KEYS = {"exact": "equals", "meaning": "means", "any": None}

# What is longer is left to the replay, which compares all of it.
_LONGEST_ARGUMENT, _LONGEST_OUTPUT, _MOST_CALLS, _LINE = 120, 2000, 20, 100
_SURROGATE = re.compile("[\ud800-\udfff]")


def observed(did: Behaviour, output: str = "exact") -> dict[str, Any]:
    """The expectations that say what the run did."""
    calls = []
    for call in did.calls:
        given = call.arguments if isinstance(call.arguments, dict) else {}
        short = {name: value for name, value in given.items() if _is_short({name: value}, _LONGEST_ARGUMENT)}
        if short and (entry := {"tool": _as_pattern(call.name), "arguments": _as_matcher(short)}) not in calls:
            calls.append(entry)
    table: dict[str, Any] = {"exit_status": None if "imported" in did.run.header else did.exit_status}
    table |= {"stop_reason": did.stop_reason, "tools": [_as_pattern(call.name) for call in did.calls]}
    table["calls"] = calls[-_MOST_CALLS:] or None
    if key := OUTPUT_KEYS[output]:
        for name, text in (("output", did.output), ("answer", did.answer)):
            if text.strip() and "\0" not in text and _is_short(text, _LONGEST_OUTPUT):
                table[name] = {key: text.rstrip("\n")}
                break
    return {key: value for key, value in table.items() if value is not None}


def without_content(table: dict[str, Any]) -> dict[str, Any]:
    """For an encrypted run. An output that is expected by its meaning was asked for, and stays."""
    is_exact = {key: isinstance(value, dict) and "equals" in value for key, value in table.items()}
    return {key: value for key, value in table.items() if key != "calls" and not is_exact[key]}


def as_file(table: dict[str, Any], heading: str) -> str:
    lines = [f"# {heading}", "# Edit this file freely; `unspool test --update` keeps what you change.", ""]
    lines += [f"{key} = {as_toml(value)}" for key, value in table.items() if not isinstance(value, dict)]
    lines += ['# forbidden_tools = ["delete_*"]', "# limits = { model_calls = 10, tokens = 20_000, seconds = 30 }"]
    for name, inner in table.items():
        if isinstance(inner, dict) and inner:
            lines += ["", f"[{name}]", *(f"{key} = {as_toml(value)}" for key, value in inner.items())]
    return "\n".join([*lines, ""])


def as_toml(value: Any) -> str:
    """A key's value, on several lines where that reads better."""
    if isinstance(value, str) and "\n" in value:
        body = "\n".join(_quoted(line)[1:-1] for line in value.split("\n"))
        return f'"""\n{body}"""'
    if isinstance(value, list) and value and (isinstance(value[0], dict) or len(inline(value)) > _LINE):
        return "[\n" + "".join(f"    {inline(each)},\n" for each in value) + "]"
    if isinstance(value, str) and '"' in value and "'" not in value and value.isprintable():
        return f"'{value}'"
    return inline(value)


def inline(value: Any) -> str:
    if isinstance(value, dict):
        keys = (key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _quoted(key) for key in value)
        pairs = ", ".join(f"{key} = {inline(inner)}" for key, inner in zip(keys, value.values(), strict=True))
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, list):
        return f"[{', '.join(map(inline, value))}]"
    return _quoted(value) if isinstance(value, str) else repr(value).lower()


def _quoted(text: str) -> str:
    def escaped(each: str) -> str:
        return f"\\u{ord(each):04x}" if ord(each) < 0x10000 else f"\\U{ord(each):08x}"

    return "".join(each if each.isprintable() else escaped(each) for each in json.dumps(text, ensure_ascii=False))


def _is_short(value: Any, most: int) -> bool:
    text = json.dumps(value, ensure_ascii=False)
    return len(text) <= most and not _SURROGATE.search(text)


def _as_pattern(name: str) -> str:
    return name or "*"


def _as_matcher(value: Any) -> Any:
    """TOML has no null, and an argument may be named like an operator."""
    if value is None or is_condition(value):
        return {"equals_json": json.dumps(value, ensure_ascii=False)}
    if isinstance(value, dict):
        return {key: _as_matcher(inner) for key, inner in value.items()}
    return [_as_matcher(each) for each in value] if isinstance(value, list) else value
