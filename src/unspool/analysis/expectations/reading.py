"""The file of expectations. A mistake in it is an error, since an expectation that is passed over never fails."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date, time
from pathlib import Path
from typing import Any

from unspool.analysis.expectations.matchers import OPERATORS, check_matcher, shown
from unspool.formats.loose import is_number
from unspool.model.errors import UnspoolError
from unspool.store.settings import read_text, suggest

FILE_NAME = "expect.toml"
LIMITS = ("steps", "model_calls", "tool_calls", "tokens", "input_tokens", "output_tokens")
LIMITS_IN_SECONDS = ("seconds", "step_seconds", "first_token_seconds")

MAX_FILE = 8 << 20


@dataclass(frozen=True, kw_only=True)
class Expectations:
    """The file's keys, which docs/testing.md defines. `case` says how `unspool test` runs, and is no expectation.

    `folder` is where the file lies; a function that it names is looked for there first.
    """

    exit_status: int | None = None
    stop_reason: str | None = None
    tools: list[str] | None = None
    forbidden_tools: list[str] = field(default_factory=list)
    calls: list[dict[str, Any]] = field(default_factory=list)
    state: list[dict[str, Any]] = field(default_factory=list)
    limits: dict[str, float] = field(default_factory=dict)
    output: dict[str, Any] = field(default_factory=dict)
    answer: dict[str, Any] = field(default_factory=dict)
    case: dict[str, Any] = field(default_factory=dict)
    folder: Path | None = None

    @property
    def is_empty(self) -> bool:
        return self == Expectations(case=self.case, folder=self.folder)


def load_expectations(path: str | os.PathLike[str]) -> Expectations:
    """From a file, or from a case's folder."""
    path = Path(path, FILE_NAME) if os.path.isdir(path) else Path(path)
    return parse_expectations(read_text(path, MAX_FILE), str(path), Path(os.path.abspath(path)).parent)


def parse_expectations(text: str, name: str = FILE_NAME, folder: Path | None = None) -> Expectations:
    try:
        table = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise UnspoolError(f"{name} is not valid TOML: {error}; mend it there") from None
    return expectations_from(table, name, folder)


def expectations_from(table: Mapping[str, Any], name: str = "expectations", folder: Path | None = None) -> Expectations:
    """From a dict with the file's keys."""
    try:
        values = _table(_without_dates(dict(table)), "", _TOP)
    except (ValueError, RecursionError) as error:
        raise UnspoolError(f"{name}: {error}") from None
    return Expectations(**values, folder=folder)


Check = Callable[[Any, str], object]  # is given a value and where it stands, and raises ValueError


def _without_dates(value: Any) -> Any:
    """A run's values are JSON, where a date is a text."""
    if isinstance(value, dict):
        return {key: _without_dates(inner) for key, inner in value.items()}
    if isinstance(value, (list, tuple)):
        return [_without_dates(inner) for inner in value]
    return value.isoformat() if isinstance(value, (date, time)) else value


def _is(fits: Callable[[Any], object], shape: str) -> Check:
    def check(value: Any, where: str) -> None:
        if not fits(value):
            raise ValueError(f"{where} cannot be {shown(value)}; make it {shape}")

    return check


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and value != "" and "\0" not in value


def _texts(example: str) -> Check:
    return _is(lambda value: isinstance(value, list) and all(map(_is_text, value)), f"a list such as {example}")


def _table(value: Any, where: str, keys: Mapping[str, Check], needs: str | None = None) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{where} cannot be {shown(value)}; make it a table with some of {', '.join(keys)}")
    for key, inner in value.items():
        if key not in keys:
            is_misplaced = where and key in _TOP
            way_out = "move it above the first [table]" if is_misplaced else suggest(str(key), keys)
            raise ValueError(f"{where or 'the file'} has no key {key!r}; {way_out}")
        keys[key](inner, f"{where}.{key}" if where else key)
    if needs and needs not in value:
        raise ValueError(f"{where} names no {needs}; add `{needs} = ...`")
    return value


def _tables(keys: Mapping[str, Check], needs: str) -> Check:
    def check(value: Any, where: str) -> None:
        if not isinstance(value, list):
            raise ValueError(f"{where} is not a list of tables; write [[{where}]] above each")
        for index, entry in enumerate(value, 1):
            _table(entry, f"{where}[{index}]", keys, needs)

    return check


def _text_checks(value: Any, where: str) -> None:
    _table(value, where, _TEXT)
    check_matcher({key: inner for key, inner in value.items() if key in OPERATORS}, where)
    if "similarity" in value and "means" not in value:
        raise ValueError(f"{where}.similarity is the threshold of `means`; add that, or leave it out")


def _expression(value: Any, where: str) -> None:
    _A_TEXT(value, where)
    try:
        compile(value.strip(), where, "eval", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        raise ValueError(f"{where} is no Python expression ({error}); mend it") from None


_A_TEXT = _is(_is_text, "a text")
_A_STEP = _is(
    lambda value: type(value) in (int, str) and re.fullmatch(r"end|[1-9][0-9]*(\.[1-9][0-9]*)*", str(value)),
    'a step such as 12, "12.1" or "end"',
)
_TEXT: dict[str, Check] = dict.fromkeys(OPERATORS, lambda value, where: None) | {
    "fields": check_matcher,
    "function": _is(
        lambda value: _is_text(value) and re.fullmatch(r"[^:]+:[\w.]+", value),
        '"module:function" or "file.py:function"',
    ),
    "means": _A_TEXT,
    "similarity": _is(lambda value: is_number(value) and 0 < value <= 1, "a number above 0, and at most 1"),
    "judge": _A_TEXT,
}
_CALL: dict[str, Check] = {
    "tool": _A_TEXT,
    "arguments": check_matcher,
    "result": check_matcher,
    "times": _is(lambda value: type(value) is int and value >= 0, "a count"),
    "every": _is(lambda value: isinstance(value, bool), "true or false"),
}
_LIMITS = dict.fromkeys((*LIMITS, *LIMITS_IN_SECONDS), _is(lambda value: is_number(value) and value >= 0, "a number"))
_CASE: dict[str, Check] = {
    "command": _texts('["python", "agent.py"]'),
    "directory": _A_TEXT,
    "strict": _is(lambda value: isinstance(value, bool), "true or false"),
    "rerun": _texts('["lookup"]'),
    "files": _texts('["prompts/system.txt"]'),
    "pass_rate": _is(lambda value: is_number(value) and 0 <= value <= 1, "a number from 0 to 1"),
}
_TOP: dict[str, Check] = {
    "exit_status": _is(lambda value: type(value) is int, "a number such as 0"),
    "stop_reason": _A_TEXT,
    "tools": _texts('["lookup", "...", "refund"]'),
    "forbidden_tools": _texts('["delete_*"]'),
    "calls": _tables(_CALL, "tool"),
    "state": _tables({"holds": _expression, "step": _A_STEP}, "holds"),
    "limits": lambda value, where: _table(value, where, _LIMITS),
    "output": _text_checks,
    "answer": _text_checks,
    "case": lambda value, where: _table(value, where, _CASE),
}
