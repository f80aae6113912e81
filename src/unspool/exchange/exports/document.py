"""`.json`: a run parsed for `jq`, followed by its events as they are. `run.schema.json` defines it."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, BinaryIO

from unspool.analysis import content, steps, views
from unspool.analysis.history import Requests
from unspool.analysis.retrieval import Choices
from unspool.exchange.exports.outgoing import Outgoing
from unspool.exchange.exports.records import Digest, Record, to_records
from unspool.formats.call import Message
from unspool.model.inert import ACTIVE
from unspool.model.run import Recording, Step

FORMAT, VERSION = "unspool-run", 1

_MAX_DEPTH = 60  # well within what jq and other parsers take


def write_document(run: Outgoing, out: BinaryIO) -> None:
    """One step, message or event to a line, so that none but the messages need be held."""
    facts = replace(run.view, steps=[]).to_json()
    del facts["steps"], facts["path"]
    parsed, digest = _Parsed(run.recording), Digest(run.sealed)

    def records() -> Iterator[Record]:
        for record in to_records(run.events()):
            digest.add(record)
            yield record

    out.write(b'{\n"format": "%s",\n"version": %d,\n"run": %s,\n' % (FORMAT.encode(), VERSION, _encode(facts)))
    _write_list(out, b"steps", map(parsed.step, run.recording.top_level, run.view.steps))
    _write_list(out, b"messages", parsed.messages)
    _write_list(out, b"events", records())
    out.write(b'"sealed": %s,\n"digest": "%s"\n}\n' % (_encode(run.sealed), digest.hex().encode()))


class _Parsed:
    """Steps in full. Their messages are gathered in `messages`, each once however often it was resent."""

    def __init__(self, run: Recording) -> None:
        self.messages: list[dict[str, Any]] = []
        self._run = run
        self._choices: Choices | None = None
        self._requests = Requests()
        self._keys: list[str] = []  # of the last request's messages
        self._indices: list[int] = []
        self._met = Counter[str]()
        self._places: dict[tuple[str, int], int] = {}

    def step(self, step: Step, line: views.Step) -> dict[str, Any]:
        if step.kind == "model" and "api" in step.request:
            request, response = self._model_call(step, line.index)
        else:
            if content.kind_of(step) == "retrieval":
                self._choices = self._choices or Choices(self._run)
            detail = steps.detail(step, self._choices)
            request, response = detail.request, detail.response
        children = list(map(self.step, step.children, line.children))
        return replace(line, children=[]).to_json() | {"request": request, "response": response, "children": children}

    def _model_call(self, step: Step, index: int | str) -> tuple[dict[str, Any], dict[str, Any]]:
        asked, kept = self._requests.read(step)
        request, response = step.request | views.as_json(replace(asked, messages=[])), content.response_view(step)
        del request["messages"]
        self._met.subtract(self._keys[kept:])
        del self._keys[kept:], self._indices[kept:]
        for message in asked.messages[kept:]:
            self._keys.append(key := repr(message))
            self._indices.append(self._place(message, key, index))
            self._met[key] += 1
        request["message_indices"] = self._indices.copy()
        if response["parts"]:
            answer = Message("assistant", content.answer(step).parts)
            response["message_index"] = self._place(answer, repr(answer), index)
        return request, response

    def _place(self, message: Message, key: str, step: int | str) -> int:
        """A second "yes" in one conversation is a message of its own."""
        place = self._places.setdefault((key, self._met[key]), len(self.messages))
        if place == len(self.messages):
            text = "".join(part.text for part in message.parts if part.kind in ("text", "tool_result"))
            self.messages.append({"step": step, "text": text} | views.as_json(message))
        return place


def _write_list(out: BinaryIO, name: bytes, items: Iterable[Any]) -> None:
    out.write(b'"%s": [' % name)
    out.writelines((b",\n  " if position else b"\n  ") + _encode(item) for position, item in enumerate(items))
    out.write(b"\n],\n")


def _encode(value: Any) -> bytes:
    """Readable UTF-8 that cannot act on a terminal. Half a surrogate pair, which jq refuses, becomes U+FFFD."""
    text = json.dumps(_tamed(value, _MAX_DEPTH), ensure_ascii=False)
    return ACTIVE.sub(lambda found: "\ufffd" if found[0] >= "\ud800" else f"\\u{ord(found[0]):04x}", text).encode()


def _tamed(value: Any, depth: int) -> Any:
    """NaN, the infinities and whatever lies too deep become their JSON text."""
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if isinstance(value, dict):
        if depth <= 0:
            return json.dumps(value)
        return {key: _tamed(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        if depth <= 0:
            return json.dumps(value)
        return [item if type(item) is int else _tamed(item, depth - 1) for item in value]
    return value
