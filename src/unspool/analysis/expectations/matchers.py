"""Whether a value is as expected.

A plain value must be equal, and a table need only have the keys that it names. A table of operators, such as
`{ min = 1, max = 5 }`, is a condition.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from unspool.analysis.steps import shorten
from unspool.formats.loose import is_number

OPERATORS = ("equals", "equals_json", "contains", "lacks", "matches", "min", "max")

_SHOWN = 120
_GROUPED = re.compile(r"[+-]?\d{1,3}(,\d{3})+(\.\d+)?")


def is_condition(wanted: Any) -> bool:
    return isinstance(wanted, dict) and bool(wanted) and wanted.keys() <= set(OPERATORS)


def shown(value: Any) -> str:
    return shorten(json.dumps(value, ensure_ascii=False), _SHOWN)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def check_matcher(wanted: Any, where: str) -> None:
    """Raises ValueError for one that nothing could meet as its writer meant."""
    if is_condition(wanted):
        for name, operand in wanted.items():
            _check_operand(name, operand, f"{where}.{name}")
        if wanted.get("min", float("-inf")) > wanted.get("max", float("inf")):
            raise ValueError(f"{where}.min is above its max; swap them")
    elif isinstance(wanted, dict):
        for key, inner in wanted.items():
            check_matcher(inner, f"{where}.{key}")
    elif isinstance(wanted, list):
        for index, inner in enumerate(wanted):
            check_matcher(inner, f"{where}[{index}]")


def _check_operand(name: str, operand: Any, where: str) -> None:
    if name in ("min", "max") and not (is_number(operand) and operand == operand):
        raise ValueError(f"{where} cannot be {shown(operand)}; make it a number")
    if name in ("contains", "lacks") and not all(isinstance(each, str) and each for each in _listed(operand)):
        raise ValueError(f"{where} cannot be {shown(operand)}; make it a text, or a list of texts")
    if name in ("matches", "equals_json"):
        try:
            (re.compile if name == "matches" else json.loads)(operand)
        except (re.error, TypeError, ValueError, OverflowError, RecursionError) as error:
            what = "regular expression" if name == "matches" else "JSON text"
            raise ValueError(f"{where} is no {what} ({error}); mend it, and write it in 'single quotes'") from None


def mismatches(wanted: Any, value: Any, where: str) -> Iterator[str]:
    """A sentence for each way in which the value falls short."""
    if is_condition(wanted):
        yield from _unmet(wanted, value, where)
        return
    if isinstance(wanted, (dict, list)):
        value = _parsed(value)
    if isinstance(wanted, dict) and isinstance(value, dict):
        for key, inner in wanted.items():
            if key in value:
                yield from mismatches(inner, value[key], f"{where}.{key}")
            else:
                yield f"{where} has no {key}"
    elif isinstance(wanted, list) and isinstance(value, list) and len(wanted) == len(value):
        for index, pair in enumerate(zip(wanted, value, strict=True)):
            yield from mismatches(*pair, f"{where}[{index}]")
    elif not is_equal(wanted, value):
        yield f"{where} is {shown(value)}, not {shown(wanted)}"


def is_equal(one: Any, other: Any) -> bool:
    """As JSON has it: 1 is 1.0, but not true."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(is_equal(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(is_equal, one, other))
    return (one == other or repr(one) == repr(other)) and isinstance(one, bool) == isinstance(other, bool)


def _unmet(condition: dict[str, Any], value: Any, where: str) -> Iterator[str]:
    exact = [condition["equals"]] if "equals" in condition else []
    for wanted in exact + ([json.loads(condition["equals_json"])] if "equals_json" in condition else []):
        if not (is_equal(wanted, value) or (not isinstance(wanted, str) and is_equal(wanted, _parsed(value)))):
            yield f"{where} is {shown(value)}, not {shown(wanted)}"
    text, bounded = as_text(value), [value]
    for piece in _listed(condition.get("contains", [])):
        if piece not in text:
            yield f"{where} does not contain {shown(piece)}"
    for piece in _listed(condition.get("lacks", [])):
        if piece in text:
            yield f"{where} contains {shown(piece)}"
    if "matches" in condition:
        found = list(re.finditer(condition["matches"], text))
        if not found:
            yield f"{where} does not match {shown(condition['matches'])}"
        bounded, where = [each[min(each.re.groups, 1)] for each in found], f"the number in {where}"
    for each in bounded if condition.keys() & {"min", "max"} else ():
        number = _number(each)
        if number is None:
            yield f"{where} is {shown(each)}, which is no number"
        elif number < condition.get("min", number):
            yield f"{where} is {each}, below the minimum of {condition['min']}"
        elif number > condition.get("max", number):
            yield f"{where} is {each}, above the maximum of {condition['max']}"


def _listed(operand: Any) -> list[Any]:
    return operand if isinstance(operand, list) else [operand]


def _parsed(value: Any) -> Any:
    """Tools and programs often give JSON as text."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value


def _number(value: Any) -> float | None:
    if isinstance(value, str):
        try:
            value = float(value.replace(",", "") if _GROUPED.fullmatch(value.strip()) else value)
        except ValueError:
            return None
    return value if is_number(value) and value == value else None
