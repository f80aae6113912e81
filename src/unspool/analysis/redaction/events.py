"""A run's events after a scanner's edits. Whatever is not known to be bookkeeping is scanned, in any type of event."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from hashlib import sha256
from typing import Any

from unspool.analysis.redaction.channels import Channels, with_length
from unspool.analysis.redaction.decoding.scanner import Scanner
from unspool.analysis.redaction.edits import applied
from unspool.analysis.redaction.statements import by_column
from unspool.formats import loose
from unspool.model.run import Body, Event
from unspool.model.values import plain

_BOOKKEEPING = frozenset(
    {"type", "step", "number", "parent", "kind", "lane", "at", "origin", "source", "channel", "size", "state"}
    | {"ticket", "status", "sha256", "id", "created", "stamp", "unspool", "redacted", "python", "platform"}
    | {"packages", "timezone", "hash_seed", "began", "exit_call", "items"}
)
_OF_NOBODY = ("clock", "wait", "spawn", "random", "uuid", "thread")  # readings
_KEY_SIZED = re.compile(r"(?:[0-9a-f]{2}){16,256}")  # fewer bytes are drawn for a choice, and more as data
_KEPT_INSIDE = {"fork": ("parent", "at", "kind"), "request": ("method", "api", "client"), "git": ("commit",)}


def redacted_events(events: Sequence[Event], scanner: Scanner) -> list[Event]:
    """Bodies are `Body`, before and after."""
    copies = [_with_fields_redacted(event, scanner) for event in events]
    channels = Channels(scanner)
    for event in copies:
        inner = loose.table(event.get("event")) if event["type"] == "start-up" else event
        channels.add(event, inner)
        if scanner.finder.reads_documents:
            _read_statement(event, inner, scanner)
        if "body" in event and inner.get("type") not in ("data", "output"):
            _redact_body(event, inner, scanner)
    gone = channels.redact()
    return [event for event in copies if id(event) not in gone]


def _with_fields_redacted(event: Event, scanner: Scanner) -> Event:
    is_of_nobody = event.get("type") == "reading" and str(event.get("source")).startswith(_OF_NOBODY)
    copy = dict(event)
    for name, value in event.items():
        if name == "event" and isinstance(value, dict):
            copy[name] = _with_fields_redacted(value, scanner)
        elif not (name == "body" or name in _BOOKKEEPING or is_of_nobody):
            copy[name] = _value(value, scanner)
            if copy[name] is not value and isinstance(value, dict):
                copy[name] |= {key: value[key] for key in _KEPT_INSIDE.get(name, ()) if key in value}
    if event.get("sensitive"):
        copy["values"] = [_drawn(value, scanner) for value in event["values"]]
    if event.get("type") == "reading" and not is_of_nobody:  # a variable's name is a field's
        scanner.finder.read_document({str(event.get("key")): event["values"]})
    return copy


def _read_statement(event: Event, inner: Event, scanner: Scanner) -> None:
    request = loose.table(inner.get("request"))
    if statement := loose.word(request.get("statement")):
        parameters = plain(loose.parse_json(event["body"].read())) if "body" in event else None
        for record in by_column(statement, parameters, many=bool(request.get("many"))):
            scanner.finder.read_document(record)


def _drawn(value: Any, scanner: Scanner) -> Any:
    if not (isinstance(value, str) and _KEY_SIZED.fullmatch(value)):
        return value
    scanner.finder.read_drawn(bytes.fromhex(value))
    return applied(value, scanner.finder.known_in(value))


def _value(value: Any, scanner: Scanner) -> Any:
    if isinstance(value, str):
        return applied(value, scanner.text(value))
    if value is None or isinstance(value, bool):
        return value
    is_alone = not isinstance(value, dict | list)
    text = json.dumps([value] if is_alone else value)
    if not (edits := scanner.text(text)):
        return value
    redacted = json.loads(applied(text, edits))
    return redacted[0] if is_alone else redacted


def _redact_body(event: Event, inner: Event, scanner: Scanner) -> None:
    """The new body is made when it is written: all of a long run's requests would not fit in memory."""
    old: Body = event["body"]
    if not (edits := scanner.data(old.read())):
        return
    size = old.size + sum(len(new) - end + start for start, end, new in edits)
    event["body"] = Body(size, lambda: applied(old.read(), edits))
    if "request" in inner:
        inner["request"] = with_length(inner["request"], old.size, size)
    if inner.get("type") == "input":
        event["body"] = _input_with_length(old, event["body"])
    if inner.get("type") == "source":  # the old one would confirm a guess
        inner["sha256"] = sha256(event["body"].read()).hexdigest()
    if inner.get("type") == "reading":
        inner["values"] = [
            each | {"size": size} if loose.table(each).get("size") == old.size else each for each in inner["values"]
        ]


def _input_with_length(old: Body, new: Body) -> Body:
    """A service reads as much of a request as its Content-Length says."""
    before, after = (loose.table(loose.parse_json(each.read())) for each in (old, new))
    if not {"method", "url", "headers", "body"} <= after.keys():
        return new
    data = json.dumps(with_length(after, _size(before.get("body")), _size(after["body"]))).encode()
    return Body(len(data), lambda: data)


def _size(stored: Any) -> int:
    return len(stored.encode(errors="replace") if isinstance(stored, str) else loose.table(stored).get("value", ""))
