"""The messages of a model's request. An agent sends them again with every call, and each is scanned only once."""

from __future__ import annotations

import json
import re
from typing import Any, NamedTuple

_HISTORIES = ("messages", "input", "contents")
_SHORTEST = 2000  # characters; a shorter request is scanned as quickly as it is taken apart
_KEY = re.compile(r'\s*[{,]\s*"(\w+)"\s*:\s*')
_NEXT_MESSAGE = re.compile(r"\s*+,?\s*+(?=\{)")
_LIST_END = re.compile(r"\s*\]")
_decoder = json.JSONDecoder(strict=False)


class History(NamedTuple):
    """`messages` are places in the text, and `rest` is the request's other fields."""

    key: str
    messages: list[tuple[int, int]]
    rest: dict[str, Any]


def history_in(text: str) -> History | None:
    if len(text) < _SHORTEST or not text.startswith("{"):
        return None
    found, at = History("", [], {}), 0
    try:
        while key := _KEY.match(text, at):
            if key[1] in _HISTORIES and not found.key and text.startswith("[", key.end()):
                found, at = found._replace(key=key[1]), key.end() + 1
                while message := _NEXT_MESSAGE.match(text, at):
                    at = _decoder.raw_decode(text, message.end())[1]
                    found.messages.append((message.end(), at))
                if not (end := _LIST_END.match(text, at)):
                    return None
                at = end.end()
            else:
                found.rest[key[1]], at = _decoder.raw_decode(text, key.end())
    except (ValueError, RecursionError):
        return None
    return found if found.messages and text[at:].strip() == "}" else None
