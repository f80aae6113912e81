"""Run files whose hash chain is right, and whose events are not what a recorder writes."""

import json
from contextlib import suppress
from functools import partial
from unittest import mock

import unspool
from builders import chat_answer, chat_stream, recording
from support.fuzzing import spoiled_json
from support.web import PNG, data_url, image_message
from unspool.store import writer
from unspool.store.reader import RunFile

_FIELDS = [
    "parent",
    "step",
    "lane",
    "error",
    "size",
    "site",
    "details",
    "origin",
    "source",
    "fork",
    "entry",
    "imported",
]
_LIKELY = [
    1,
    2,
    3,
    "live",
    ["a.py", 1, "f"],
    {"parent": "0" * 14, "at": "1"},
    {"role": "retrieval"},
    {"lacks": ["end"]},
]


def run_of_everything(store):
    """A run with every kind of event."""
    with recording(store, name="bug", tags={"user": "zoe"}, root="/app", cwd=".") as run:
        run.add("conditions", python="3.11.9", packages={"openai": "2"}, git={"commit": "a" * 40}, settings={})
        run.add("source", path="agent.py", sha256="0" * 64, body=b"print(1)\n")
        run.add("patch", body=b"diff --git a/agent.py b/agent.py\n")
        run.add("start-up", event={"type": "reading", "source": "env", "key": "MODE", "values": ["a"]})
        run.add("input", body=b'{"question": "Where?"}')
        run.support_agent()
        run.ask({"messages": [image_message(data_url(PNG))]}, chat_stream("It is ", "a dot."))
        run.retrieve("search", "lamp", [{"id": "d1", "text": "Lamps cost $48.", "score": 0.9}])
        with run.tool("refund", {"sum": 48}, error={"$": "error", "type": "builtins:KeyError", "message": "48"}):
            run.add("wake", ticket=1, at=run.at, timed_out=True)
        run.add("made", step=run.model(chat_answer("Sorry.")), name="large", body=b"{}")
        run.add("reading", source="clock", key="agent:main time", lane=0, values=[1.5])
        run.annotate("plan", "next", text="Refund.")
        run.flag("fast", True)
        run.add("escape", what="a socket", advice="Use a tool.", site=["agent.py", 3, "main"])
        run.add("result", body=b'"Sorry."')
    return run


def contents(path):
    with RunFile(path) as file:
        return [event | {"body": event["body"].read()} if "body" in event else event for event in file.events()]


def write_misleading(path, original, chance):
    """Several changes at once. One that keeps the run from loading would hide the rest, so few of those stay."""
    events = contents(original)
    events[0]["id"], is_sealed = path.stem, chance.random() < 0.8
    for _ in range(chance.choice([2, 5, 10])):
        with suppress(LookupError, TypeError, AttributeError):  # the writer itself needs a few fields
            _write(path, changed := _changed(events, chance), is_sealed)
            if _loads(path) or chance.random() < 0.1:
                events = changed
    _write(path, events, is_sealed)


def _changed(events, chance):
    events = list(events)
    event = dict(events[at := chance.randrange(len(events)) * (chance.random() < 0.9)])  # the header more often
    body = {"body": event.pop("body")} if "body" in event else {}
    match chance.randrange(8):
        case 0:
            events.insert(chance.randint(at, len(events)), event | body)
        case 1:
            event["type"] = "unknown"
        case 2 | 3 if body.get("body", b"").startswith((b"{", b"[")):
            with suppress(ValueError):
                body["body"] = json.dumps(spoiled_json(json.loads(body["body"]), chance)).encode()
        case 4:
            event[chance.choice(_FIELDS)] = spoiled_json([chance.choice(_LIKELY), 0], chance)[0]
        case _:
            event = spoiled_json(event, chance)
    events[at] = event | body
    return events


def _write(path, events, is_sealed):
    path.unlink(missing_ok=True)
    out = writer.RunWriter.create(str(path))
    try:
        with mock.patch.object(writer, "encode_json", partial(json.dumps, separators=(",", ":"))):  # it allows NaN
            out.write(events)
            if is_sealed:
                out.seal(sync=False)
    finally:
        out.close()


def _loads(path):
    with suppress(unspool.UnspoolError):
        return bool(unspool.load(path, store=path.parent))
    return False
