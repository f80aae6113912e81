"""From a trace to an ordinary run file, which appears whole or not at all. docs/import.md has the stored form."""

from __future__ import annotations

import json
import os
import time
from collections import Counter
from contextlib import suppress
from typing import Any

from unspool.formats import loose, wire
from unspool.formats.loose import present
from unspool.formats.traces.layout import Node, arrange, is_time, run_lacks, step_lacks
from unspool.formats.traces.trace import ABSENT, History, Trace, TraceStep, Wire
from unspool.model.run import Event
from unspool.model.values import Encoder
from unspool.model.version import VERSION
from unspool.store.credentials import Credentials
from unspool.store.files import replacing
from unspool.store.folder import Store
from unspool.store.journal import Journal
from unspool.store.keys.data_key import Protection
from unspool.store.keys.keyring import holding
from unspool.store.writer import RunWriter, encode_json

# A rebuilt call has no host, since the source names none.
_PATHS = {
    "openai-chat": "/v1/chat/completions",
    "openai-responses": "/v1/responses",
    "anthropic-messages": "/v1/messages",
}
_LONGEST_NAME = 120
_JSON = [["content-type", "application/json"]]


def write_trace(
    store: Store,
    trace: Trace,
    *,
    source: str = "",
    key: str = "",
    credentials: Credentials | None = None,
    protection: Protection | None = None,
    run_id: str | None = None,
) -> str:
    """Store the trace as a new run, and return its id. It has no stamp: nobody here saw it happen."""
    credentials = credentials.twin() if credentials else Credentials(os.environ)
    with (
        holding(protection) as envelope,
        store.new_run(run_id) as (run_id, path),
        replacing(path, "importing") as draft,
    ):
        journal = Journal(str(draft), RunWriter.create(str(draft), envelope), credentials, on_fault=_refuse)
        try:
            journal.writes_each_step = False
            _Events(trace, journal).write(run_id, source, key)
            journal.seal()
        finally:
            journal.open = False
            journal.close()
    return run_id


def usable_name(given: str | None) -> str | None:
    """What a trace calls itself, as a run's name. None if no run can have it."""
    name = " ".join((given or "").split())[:_LONGEST_NAME]
    return name if name and name.isprintable() and name != "latest" else None


def _refuse(error: BaseException) -> None:
    raise error


class _Events:
    def __init__(self, trace: Trace, journal: Journal) -> None:
        self._trace, self._journal = trace, journal
        moments = [trace.started, trace.ended, *(at for step in trace.steps for at in (step.started, step.ended))]
        self._times = [moment for moment in moments if moment and is_time(moment)]
        self._began = min(self._times, default=None)
        self._lacks = {id(step): step_lacks(step) for step in trace.steps if step.kind != "group"}
        self._counts = Counter[str]()
        self._last_id, self._now = 0, 0.0
        self._histories: dict[int, tuple[bytearray, list[int]]] = {}

    def write(self, run_id: str, source: str, key: str) -> None:
        trace, add = self._trace, self._journal.add
        lacks = run_lacks(trace, self._lacks.values())
        now = time.time()
        imported = {"format": trace.format, "source": source, "key": key, "trace": trace.id, "at": now, "lacks": lacks}
        tags = {name: self._journal.hide(name, value) for name, value in trace.tags.items()}
        first = {"id": run_id, "name": trace.name, "tags": tags, "created": self._began or now}
        add({"type": "run", **first, "unspool": VERSION, "imported": present(**imported)})
        if trace.state is not ABSENT:
            add({"type": "conditions", "conversation_state": self._shown(trace.state)})
        if trace.input is not ABSENT:
            add({"type": "input", "body": _stored(trace.input)})
        for node in arrange(trace.steps):
            self._node(node, None, "")
        if trace.output is not ABSENT:
            add({"type": "result", "body": _stored(trace.output)})
        at = self._at(max(self._times, default=None))
        error = None if trace.error is None else _error(trace.error, trace.error_type)
        add({"type": "finish", "at": at} | present(error=error, stop_reason=trace.stop_reason))
        add({"type": "exit", "at": at, "status": int(error is not None)})

    def _at(self, moment: float | None) -> float:
        """A step with no time stands where the last one did."""
        if moment is not None and self._began is not None and is_time(moment):
            self._now = round(moment - self._began, 6)
        return self._now

    def _node(self, node: Node, parent: int | None, prefix: str) -> None:
        step, journal = node.step, self._journal
        started = self._at(step.started)
        if step.kind == "group":
            self._group(step, parent, started)
            return
        self._counts[prefix] += 1
        self._last_id = step_id = self._last_id + 1
        number, kind = f"{prefix}{self._counts[prefix]}", "tool" if step.kind == "retrieval" else step.kind
        exchange = step.wire or (self._rebuilt(step) if kind == "model" else None)
        begin: Event = {"step": step_id, "number": number, "kind": kind, "name": step.name, "lane": 0, "at": started}
        journal.add({"type": "begin", **begin, **present(parent=parent), **_question(step, exchange)})
        for child in node.children:
            self._node(child, step_id, f"{number}.")
        ended = max(self._at(step.ended), started)
        outcome: Event = {"type": "outcome", "step": step_id, "at": ended, "channel": "head" if exchange else "result"}
        if exchange and exchange.status is not None:
            self._answer(outcome, exchange)
        elif step.error is not None:
            journal.add(outcome | {"error": _error(step.error, step.error_type)})
        elif step.result is not ABSENT:
            journal.add(outcome | {"body": _stored(step.result)})
        lacks = self._lacks[id(step)]
        details = {
            "role": "retrieval" if step.kind == "retrieval" else None,
            "rebuilt": "wire" in lacks or None,
            "lacks": lacks or None,
            "call_id": step.call_id,
            "span": step.id,
            "attributes": self._shown(step.details) or None,
        }
        is_open = step.ended is None and ("result" in lacks or "answer" in lacks)
        state = "error" if step.error is not None else "unfinished" if is_open else "ok"
        journal.end(step_id, ended, state, present(**details))

    def _group(self, step: TraceStep, parent: int | None, started: float) -> None:
        marks: Event = {"name": step.name, "at": started}
        if step.started and step.ended and is_time(step.started) and is_time(step.ended):
            marks["took"] = round(max(step.ended - step.started, 0), 6)
        given = {"input": step.arguments, "output": step.result, "error": step.error}
        details = step.details | {name: value for name, value in given.items() if value not in (ABSENT, None)}
        self._journal.reading("annotation", step.role, 0, parent, marks, body=_bytes(self._shown(details)))

    def _shown(self, value: Any) -> Any:
        """No replay is given this, so even a short password can go. Events are strict JSON, which has no NaN."""
        return json.loads(self._journal.hide("", json.dumps(value)), parse_constant=str) if value else value

    def _answer(self, outcome: Event, exchange: Wire) -> None:
        journal, headers, body = self._journal, exchange.response_headers, exchange.received
        head = {"status": exchange.status, "reason": exchange.reason, "version": "HTTP/1.1", "headers": headers}
        coding = (wire.header(headers, "content-encoding") or "").lower()
        is_decoded = bool(coding) and exchange.decoded
        journal.add(outcome | {"value": head | ({"decoded": True} if is_decoded else {})})
        is_events = any(kind in (wire.header(headers, "content-type") or "") for kind in ("event-stream", "ndjson"))
        stored_as, coding = ("plain", "") if is_decoded else ("", coding)
        journal.open_stream(outcome["step"], "body", stored_as=stored_as, coding=coding, events=is_events)
        if body:
            journal.data(outcome["step"], "body", body)
            journal.add(outcome | {"channel": "body", "size": len(body)})
        journal.add(outcome | {"channel": "body", "size": 0})

    def _rebuilt(self, step: TraceStep) -> Wire:
        fields = [_bytes(name) + b":" + self._field(value) for name, value in (step.request or {}).items()]
        status = 200 if step.response is not None and step.error is None else None
        sent, received = b"{%b}" % b",".join(fields), _bytes(step.response)
        return Wire("POST", _PATHS.get(step.api, ""), _JSON, sent, status, "", _JSON, received)

    def _field(self, value: Any) -> bytes:
        """The requests of one conversation share their messages, which are encoded once."""
        if not isinstance(value, History):
            return _bytes(value)
        text, ends = self._histories.setdefault(id(value.messages), (bytearray(), [0]))
        for message in value.messages[len(ends) - 1 : value.length]:
            text += b"," + _bytes(message)
            ends.append(len(text))
        return b"".join([b"[", memoryview(text)[1 : ends[value.length]], b"]"])


def _question(step: TraceStep, exchange: Wire | None) -> Event:
    if exchange is None:
        return {} if step.arguments is ABSENT else {"body": _stored(step.arguments)}
    request = {"method": exchange.method, "url": exchange.url, "headers": exchange.headers}
    return {"request": request | ({"api": step.api} if step.kind == "model" else {}), "body": exchange.sent}


def _error(message: str, error_type: str | None) -> loose.Document:
    """With bases that every program has, so that a replay can raise it."""
    bases = ["builtins:Exception", "builtins:BaseException"]
    return {
        "$": "error",
        "type": f"builtins:{error_type or 'Error'}",
        "bases": bases,
        "message": message,
        "args": [message],
    }


def _stored(value: Any) -> bytes:
    with suppress(ValueError):  # plain JSON is its own stored form, at any size
        if '"$":' not in (text := encode_json(value)):
            return text.encode()
    return encode_json(Encoder().encode(value)).encode()


def _bytes(value: Any) -> bytes:
    try:
        return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()
    except UnicodeEncodeError:  # half of a surrogate pair
        return json.dumps(value, separators=(",", ":")).encode()
