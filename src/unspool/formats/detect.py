"""Whether a request is a model call, and what it offers. This runs in the agent, so it avoids parsing whole bodies."""

from __future__ import annotations

import json
import re
from typing import NamedTuple

from unspool.formats import addresses, schemas
from unspool.formats.loose import table
from unspool.model.prefixes import RecentTexts, common_suffix

# Inside a JSON string these quotes would be escaped, so a match is a key, though perhaps a nested one.
_KEYS = re.compile(rb'"(model|messages|tools|functions|prompt|stream|options|anthropic_version)"\s{0,8}:\s{0,8}')
_LONGEST_KEY = 40
_NAME = re.compile(rb'"([^"\\]{1,200})"')


Tools = dict[str, frozenset[str]]  # each name with the names of its parameters


class ModelCall(NamedTuple):
    api: str
    model: str
    tools: Tools


class Detector:
    """An agent resends its history and its tools on each call, so what was found in them is remembered."""

    def __init__(self) -> None:
        self._keys = RecentTexts[tuple[bytes, list[tuple[bytes, int]]]]()
        self._tools: dict[bytes, Tools] = {}

    def model_call(self, method: str, path: str, body: bytes) -> ModelCall | None:
        api = addresses.api_at(path)
        if api is None or method != "POST" or not body[:64].lstrip().startswith(b"{"):
            return None
        keys = self._find_keys(body)
        if not _is_model_body(api, path, {key for key, _ in keys}):
            return None
        lists = [at for key, at in keys if key in (b"tools", b"functions") and body.startswith(b"[", at)]
        models = {found[1] for key, at in keys if key == b"model" and (found := _NAME.match(body, at))}
        tools = {name: fields for at in lists for name, fields in self._tool_list(body, at).items()}
        return ModelCall(api, _model_name(path, body, models), tools)

    def _find_keys(self, body: bytes) -> list[tuple[bytes, int]]:
        """Each key with the place of its value."""
        shared, earlier = self._keys.take(body)
        last_body, last_keys = earlier or (b"", [])
        keys = [(key, at) for key, at in last_keys if at < shared]
        start = max(shared - _LONGEST_KEY, keys[-1][1] if keys else 0)
        # Beyond this place, a key lies wholly in the ending that the two share.
        known = len(body) - common_suffix(memoryview(body)[shared:], last_body) + _LONGEST_KEY
        found = _KEYS.finditer(body, start, known + _LONGEST_KEY)
        keys += [(each[1], each.end()) for each in found if each.end() <= known]
        moved = len(body) - len(last_body)
        keys += [(key, at + moved) for key, at in last_keys if at + moved > known]
        self._keys.keep(body, (body, keys))
        return keys

    def _tool_list(self, body: bytes, start: int) -> Tools:
        for text, names in list(self._tools.items()):
            if body.startswith(text, start):
                return names
        rest = body[start:].decode("latin-1")  # one character a byte, so that the end found is an offset
        try:
            text = body[start : start + json.JSONDecoder().raw_decode(rest)[1]]
            names = {
                name: frozenset(table(schemas.parameters_of(tool).get("properties")))
                for name, tool in schemas.declared(json.loads(text)).items()
            }
        except (ValueError, RecursionError):
            return {}
        if len(self._tools) >= 32:
            self._tools.clear()
        self._tools[text] = names
        return names


def _is_model_body(api: str, path: str, keys: set[bytes]) -> bool:
    """A fork sends model calls without asking, so the more usual the path, the more the body has to show."""
    if api.startswith("ollama"):
        said = b"messages" if api == "ollama-chat" else b"prompt"
        return {b"model", said} <= keys and not keys.isdisjoint((b"stream", b"options"))
    if addresses.is_cloud_call(path):
        return api != "anthropic-messages" or {b"anthropic_version", b"messages"} <= keys
    return (b"model" if api == "openai-responses" else b"messages") in keys


def _model_name(path: str, body: bytes, candidates: set[bytes]) -> str:
    if not candidates or addresses.is_cloud_call(path):
        return addresses.model_in(path) or "model"
    if len(candidates) == 1:
        return candidates.pop().decode(errors="replace")
    try:  # a tool call's arguments have a `model` too
        return str(json.loads(body).get("model") or "model")
    except (ValueError, RecursionError):
        return "model"
