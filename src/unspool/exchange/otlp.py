"""A stored run as OTLP spans under the GenAI conventions. docs/opentelemetry.md lists what is written.

Each model call's span repeats the whole history, as the conventions ask, so spans are made and written a few at a time.
"""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Iterator
from typing import Any, BinaryIO

from unspool.analysis import content, steps
from unspool.exchange import genai
from unspool.formats import loose, otlp_protobuf
from unspool.formats.call import ModelResponse, Part
from unspool.formats.loose import Document
from unspool.model.run import Recording, Step
from unspool.model.values import describe_error
from unspool.model.version import VERSION

_INTERNAL, _CLIENT = 1, 3
_STATUS_ERROR = 2
_BATCH = 3 << 20  # bytes; collectors commonly refuse a request above 4 MiB
_LATEST = (1 << 63) - 1


def batches_of(run: Recording) -> Iterator[tuple[int, Document]]:
    """Requests in OTLP's JSON encoding, each with its number of spans. Sending them twice gives the same ids."""
    batch, room = list[Document](), _BATCH
    for span in _Spans(run):
        if (size := len(to_json(span))) > room and batch:
            yield len(batch), _request(run, batch)
            batch, room = [], _BATCH
        batch.append(span)
        room -= size
    yield len(batch), _request(run, batch)


def write_json(run: Recording, out: BinaryIO) -> None:
    """One request on one line, as a collector's file receiver expects."""
    opening, _, ending = to_json(_request(run, [])).rpartition(b"[]")
    out.write(opening)
    out.writelines((b"," if number else b"[") + to_json(span) for number, span in enumerate(_Spans(run)))
    out.write(b"]" + ending + b"\n")


def write_protobuf(run: Recording, out: BinaryIO) -> None:
    """In protobuf, requests that follow one another are one request."""
    out.writelines(otlp_protobuf.encode(batch) for _, batch in batches_of(run))


def to_json(document: Document) -> bytes:
    return json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode()


def _request(run: Recording, spans: list[Document]) -> Document:
    resource = {"attributes": _pairs({"service.name": loose.word(run.header.get("name")) or "unspool"})}
    scope = {"scope": {"name": "unspool", "version": VERSION}, "spans": spans}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [scope]}]}


class _Spans:
    def __init__(self, run: Recording) -> None:
        self._run = run
        self._calls = genai.ModelCalls()
        self._asked: dict[str | None, list[Part]] = {}  # by name, the tool calls that no step has carried out yet
        moments = [step.ended or step.started for step in run.steps.values()]
        self._end = max([0.0, *moments, *(float(each.get("at") or 0) for each in (run.finish, run.exit) if each)])

    def __iter__(self) -> Iterator[Document]:
        yield self._root()
        yield from map(self._of, self._run.steps.values())

    def _root(self) -> Document:
        run, name = self._run, loose.word(self._run.header.get("name"))
        printed = run.output("stdout").decode(errors="backslashreplace")
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": name,
            "input.value": _json(content.stored(run.input)) if run.input else None,
            "output.value": _json(content.stored(run.result)) if run.result else printed or None,
            "output.mime_type": "application/json" if run.result else "text/plain" if printed else None,
            "unspool.run.id": run.header["id"],
            "unspool.run.status": run.status,
            "unspool.run.parent": loose.table(run.header.get("fork")).get("parent"),
            **{f"unspool.tag.{key}": str(value) for key, value in loose.table(run.header.get("tags")).items()},
        }
        error = None
        if run.status == "failed":
            raised = (run.finish or {}).get("error")
            error = describe_error(raised) if raised else f"exit status {(run.exit or {})['status']}"
        return self._span("run", f"invoke_agent {name or ''}".strip(), _INTERNAL, 0.0, self._end, attributes, error)

    def _of(self, step: Step) -> Document:
        said = content.answer(step) if step.kind == "model" else None
        line = steps.outline(step, {step.id: said} if said else {}, with_children=False)
        attributes: Document = {
            "unspool.step.number": step.number,
            "unspool.step.kind": line.kind,
            "unspool.step.state": line.state,
            "unspool.step.origin": step.origin,
        }
        if step.site:
            names = "code.file.path", "code.line.number", "code.function.name"
            attributes |= dict(zip(names, step.site, strict=True))
        status = loose.count(content.head(step).get("status")) if step.kind in content.HTTP_KINDS else None
        attributes["http.response.status_code"] = status
        if said:
            attributes |= self._calls.attributes(step, said)
            attributes["gen_ai.response.time_to_first_chunk"] = line.first_token if said.streamed else None
            name = f"{attributes['gen_ai.operation.name']} {step.name}"
            self._note_calls(said)
        elif step.kind == "tool":
            attributes |= self._tool(step, failed=line.error is not None)
            name = f"execute_tool {step.name}"
        elif step.kind == "http":
            attributes |= {"http.request.method": step.request.get("method"), "url.full": step.request.get("url")}
            name = step.name
        else:
            attributes["unspool.step.summary"] = line.summary
            name = f"{line.kind} {step.name}"
        if line.error and status and status >= 400:
            attributes["error.type"] = str(status)
        kind = _CLIENT if step.kind in content.HTTP_KINDS else _INTERNAL
        ended = self._end if step.ended is None else step.ended
        span = self._span(step.id, name, kind, step.started, ended, attributes, line.error)
        return span | {"parentSpanId": self._id(step.parent if step.parent in self._run.steps else "run", 8)}

    def _note_calls(self, said: ModelResponse) -> None:
        for call in reversed(said.tool_calls):
            if not call.hosted:
                self._asked.setdefault(call.name, []).insert(0, call)

    def _tool(self, step: Step, *, failed: bool) -> Document:
        arguments = content.arguments(step) if step.body else None
        named = self._asked.get(step.name, [])
        call = next((each for each in named if each.arguments == arguments), next(iter(named), None))
        if call:
            named.remove(call)
        outcome = step.outcome("result")
        has_result = outcome is not None and not outcome.cancelled and not failed
        return {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": step.name,
            "gen_ai.tool.type": "function",
            "gen_ai.tool.call.id": call.call_id if call else None,
            "gen_ai.tool.call.arguments": _json(arguments) if step.body else None,
            "gen_ai.tool.call.result": _json(content.result(step)) if has_result else None,
        }

    def _span(
        self, key: int | str, name: str, kind: int, start: float, end: float, attributes: Document, error: str | None
    ) -> Document:
        status: Document = {}
        if error:
            label = error.partition(": ")[0]
            attributes = {"error.type": label if label.isidentifier() else "_OTHER"} | attributes
            status = {"code": _STATUS_ERROR, "message": _unicode(error)}
        return {
            "traceId": self._id("trace", 16),
            "spanId": self._id(key, 8),
            "name": _unicode(name),
            "kind": kind,
            "startTimeUnixNano": self._time(start),
            "endTimeUnixNano": self._time(max(start, end)),
            "attributes": _pairs(attributes),
            "status": status,
        }

    def _id(self, key: object, size: int) -> str:
        return hashlib.sha256(json.dumps([self._run.header["id"], key]).encode()).digest()[:size].hex()

    def _time(self, at: float) -> str:
        return str(min(max(round(self._run.began * 1e6) + round(at * 1e6), 0) * 1000, _LATEST))


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _unicode(text: str) -> str:
    """Protobuf refuses half a surrogate pair. Inside JSON text, its escape reads back the same."""
    return text.encode(errors="backslashreplace").decode()


def _pairs(attributes: Document) -> list[Document]:
    return [{"key": _unicode(key), "value": _value(value)} for key, value in attributes.items() if value is not None]


def _value(value: Any) -> Document:
    if isinstance(value, bool):
        return {"boolValue": value}
    if isinstance(value, int) and abs(value) <= _LATEST:
        return {"intValue": str(value)}
    if isinstance(value, float) and math.isfinite(value):
        return {"doubleValue": value}
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return {"arrayValue": {"values": [_value(item) for item in value]}}
    return {"stringValue": _unicode(loose.as_text(value))}
