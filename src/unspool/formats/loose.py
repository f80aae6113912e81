"""Reading JSON whose shape cannot be trusted: a field of the wrong type counts as absent."""

from __future__ import annotations

import json
import re
from typing import Any

Document = dict[str, Any]

_MAX_DEPTH = 150  # so that whatever was parsed can also be walked and printed by recursion


def parse_json(source: str | bytes, otherwise: Any = None) -> Any:
    try:
        value = json.loads(source, strict=False)
    except (ValueError, RecursionError):
        return otherwise
    return otherwise if len(source) > 2 * _MAX_DEPTH and is_deeper(value, _MAX_DEPTH) else value


def is_deeper(value: Any, levels: int) -> bool:
    level = [value] if isinstance(value, (dict, list)) else []
    for _ in range(levels):
        inner = (item for each in level for item in (each.values() if isinstance(each, dict) else each))
        if not (level := [item for item in inner if isinstance(item, (dict, list))]):
            return False
    return True


def table(value: Any) -> Document:
    return value if isinstance(value, dict) else {}


def tables(value: Any) -> list[Document]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def one_or_many(value: Any) -> list[Document]:
    return tables([value] if isinstance(value, dict) else value)


def spelling(document: Document, camel: str) -> str:
    """Protobuf's JSON has each name in camel or in snake case."""
    if camel in document:
        return camel
    return snake if (snake := snake_case(camel)) in document else camel


def snake_case(camel: str) -> str:
    return re.sub(r"(?=[A-Z])", "_", camel).lower()


def either_case(document: Document, camel: str) -> Any:
    return document.get(spelling(document, camel))


def text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def word(value: Any) -> str | None:
    return text(value) or None


def count(value: Any) -> int | None:
    return value if type(value) is int and 0 <= value < 1 << 63 else None


def number(value: Any) -> float | None:
    return value if isinstance(value, (int, float)) else None


def total(document: Document, *keys: str) -> int | None:
    """None if it has none of these counts."""
    counts = [each for key in keys if (each := count(document.get(key))) is not None]
    return sum(counts) if counts else None


def is_number(value: Any) -> bool:
    """True and False are none."""
    return type(value) in (int, float)


def as_text(value: Any) -> str:
    """Text as it is, and anything else as JSON."""
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def arguments(value: Any) -> Any:
    """A tool call's arguments, which most APIs send as JSON inside a string."""
    if isinstance(value, str):
        return parse_json(value, otherwise=value) if value.strip() else {}
    return {} if value is None else value


def append(target: Document, key: str, piece: Any) -> None:
    """Add a streamed piece of text to a field."""
    if isinstance(piece, str):
        # With no other reference to it, CPython extends the text in place. A long stream would else be quadratic.
        so_far, target[key] = text(target.get(key)), None
        so_far += piece
        target[key] = so_far


def without(document: Document, *keys: str) -> Document:
    return {key: value for key, value in document.items() if key not in keys}


def present(**fields: Any) -> Document:
    return {name: value for name, value in fields.items() if value is not None}


def media(source: Any) -> str:
    """A URL as it is, and for a data URL only its type and size."""
    head, comma, data = text(source).partition(",")
    if comma and head.startswith("data:"):
        return inline_media(head.removeprefix("data:").partition(";")[0], data)
    return text(source)


def inline_media(media_type: Any, base64: Any) -> str:
    return f"{text(media_type) or 'data'}, {len(text(base64).rstrip('=')) * 3 // 4} bytes"


def error_text(error: Any) -> str | None:
    """An error object in one line, as `code: message`."""
    if not isinstance(error, dict):
        return as_text(error) if error else None
    label = word(error.get("code")) or word(error.get("type")) or word(error.get("status"))
    message = word(error.get("message"))
    if message is None:
        return as_text(error) if error else None
    return f"{label}: {message}" if label and label != "error" else message
