"""The one way from a recording to its file. Everything passes the credential filter here.

Events wait in memory until `flush`, which the recorder calls as each step begins and ends. A fault
stops the journal and is reported once; it never reaches the program.

An event's fields that change each time, such as `step` and `at`, come last, so that deflate finds long repeats.
"""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import partial
from time import monotonic
from typing import Any, Protocol

from unspool.model.run import Event
from unspool.store.credentials import Credentials
from unspool.store.frames import Frame
from unspool.store.purge import purge
from unspool.store.secret_rules import Secrecy, is_credential
from unspool.store.streams import HeldStream, settled_length, split
from unspool.store.writer import Position, RunWriter, encode_json

_MAX_WAITING = 4096  # events and values; a kilobyte of a body counts as one
_STREAM_AGE = 1.0  # seconds for which an open stream's bytes may be missing from the file
_STREAM_SIZE = 1 << 20
_PROMPT_PURGES = 8  # each reads the file again; later ones wait for the end
_NUMBER_SOURCES = frozenset({"clock", "wait", "spawn", "random"})
_OF_A_STEP = frozenset({"outcome", "data", "end", "wake"})
_PLAIN_FIELDS = frozenset({"type", "step", "channel", "at", "size", "body", "state", "ticket", "overtook", "timed_out"})
_write = os.write


def _warn(error: BaseException) -> None:
    cause = error.strerror if isinstance(error, OSError) else f"{type(error).__name__}: {error}"
    way_out = "make room in the store, or set UNSPOOL_STORE" if isinstance(error, OSError) else "please report this"
    with suppress(OSError):
        _write(2, f"unspool: recording stopped ({cause}) and the program goes on; {way_out}\n".encode())


class Entries(Protocol):
    """What a session writes to: a `Journal`, or something that passes all this on to one later."""

    open: bool

    @property
    def lock(self) -> AbstractContextManager[Any]: ...
    def add(self, event: Event) -> None: ...
    def reading(self, source: str, key: str, lane: int | None, step: int | None, value: Any, **more: Any) -> None: ...
    def output(self, target: str, step: int | None, data: bytes) -> None: ...
    def open_stream(self, step: int, channel: str, *, stored_as: str, coding: str, events: bool) -> object: ...
    def data(self, step: int, channel: str, chunk: bytes) -> None: ...
    def end(self, step: int, at: float, state: str, details: dict[str, Any]) -> None: ...
    def hide(self, name: str, value: str) -> str: ...
    def flush(self, *, final: bool = False) -> None: ...
    def close(self) -> None: ...
    def fail(self, error: BaseException) -> None: ...


class Journal:
    """Thread-safe, and safe to enter again from a finalizer or a signal handler."""

    def __init__(
        self,
        path: str,
        writer: RunWriter,
        credentials: Credentials,
        on_fault: Callable[[BaseException], None] = _warn,
        scratch: str | None = None,
    ) -> None:
        """`scratch` is a folder to use where the file is all that may be written in its own."""
        self._on_fault, self._scratch = on_fault, scratch
        self.lock = threading.RLock()
        self.open = True
        self.writes_each_step = self.purges = True
        self._path, self._writer, self._credentials = path, writer, credentials
        self._events: list[Event] = []
        self._readings: dict[tuple[object, ...], list[Any]] = {}
        self._outputs: dict[str, list[tuple[int | None, bytearray]]] = {}
        self._streams: dict[int, dict[str, HeldStream]] = {}
        self._waiting = 0
        self._hidden = 0  # how many of the waiting events `_hide_in_fields` has seen
        self._streams_checked = 0.0
        self._flushing = False
        self._late: list[bytes] = []
        self._purges = 0

    @property
    def path(self) -> str:
        return self._path

    @property
    def writer(self) -> RunWriter:
        """It is another after a purge."""
        return self._writer

    def move(self, path: str, end: Position, written: list[Frame]) -> None:
        """See `RunWriter.move`."""
        self._path = path
        self._guarded(partial(self._writer.move, end, written))

    @property
    def credentials(self) -> Credentials:
        """Hold the lock to use it."""
        return self._credentials

    def add(self, event: Event) -> None:
        with self.lock:
            self._events.append(event)
            self._grow(1 + (len(event.get("body", b"")) >> 10))

    def reading(self, source: str, key: str, lane: int | None, step: int | None, value: Any, **more: Any) -> None:
        with self.lock:
            if "body" not in more and (values := self._readings.get((source, key, lane, step))):
                values.append(value)
                self._grow(1)
                return
            values = self._readings[source, key, lane, step] = [value]
            if "body" in more or source.startswith("env"):
                del self._readings[source, key, lane, step]
            where = _present({"key": key, "lane": lane, "step": step})
            self.add({"type": "reading", "source": source, **where, "values": values, **more})

    def output(self, target: str, step: int | None, data: bytes) -> None:
        with self.lock:
            pieces = self._outputs.setdefault(target, [])
            if pieces and pieces[-1][0] == step:
                pieces[-1][1].extend(data)
            else:
                pieces.append((step, bytearray(data)))
            self._grow(1 + (len(data) >> 10))

    def open_stream(
        self, step: int, channel: str, *, stored_as: str = "", coding: str = "", events: bool = False
    ) -> HeldStream:
        with self.lock:
            streams = self._streams.setdefault(step, {})
            if channel not in streams:
                streams[channel] = HeldStream(stored_as or channel, monotonic(), coding=coding, events=events)
            return streams[channel]

    def data(self, step: int, channel: str, chunk: bytes) -> None:
        with self.lock:
            if self.open:
                stream = self.open_stream(step, channel)
                stream.feed(chunk)
                if stream.size > _STREAM_SIZE:
                    self._guarded(partial(self._release, step, stream, final=False))
                    self._grow(0)

    def end(self, step: int, at: float, state: str, details: dict[str, Any]) -> None:
        with self.lock:
            for stream in self._streams.pop(step, {}).values():
                self._guarded(partial(self._release, step, stream, final=True))
                details = details | stream.details
            event = {"type": "end", "state": state, "step": step, "at": at}
            self._events.append(event | {"details": details} if details else event)
            if self.writes_each_step:
                self.flush()

    def hide(self, name: str, value: str) -> str:
        """The placeholder for a value that the caller knows to be a credential."""
        with self.lock:
            return self._credentials.variable(name, value)

    def flush(self, *, final: bool = False) -> None:
        with self.lock:
            if not self._flushing:
                self._flushing = True
                try:
                    self._guarded(partial(self._write, final))
                finally:
                    self._flushing = False

    def close(self) -> None:
        with self.lock:
            self.flush(final=True)
            self.open = False
            self._writer.close()

    @property
    def digest(self) -> str:
        return self._writer.digest

    def seal(self) -> None:
        """For a writer that is the file's only one. It leaves it to the system when to sync."""
        self.flush(final=True)
        self._guarded(lambda: self._writer.seal(sync=False))

    def fail(self, error: BaseException) -> None:
        """Stop recording. The file lacks its `finish` event, so the run reads as incomplete."""
        if self.open:
            self.open = False
            self._on_fault(error)

    def _guarded(self, action: Callable[[], object]) -> None:
        try:
            if self.open:
                action()
        except Exception as error:
            self.fail(error)
        if not self.open:
            self._events, self._readings, self._outputs, self._streams = [], {}, {}, {}

    def _grow(self, amount: int) -> None:
        self._waiting += amount
        if self._waiting > _MAX_WAITING:
            self.flush()

    def _release(self, step: int, stream: HeldStream, *, final: bool) -> None:
        self._hide_in_fields()
        for channel, body in stream.take(self._credentials, final=final).items():
            self._events.append({"type": "data", "channel": channel, "step": step, "body": body})
            self._waiting += len(body) >> 10
        stream.since = monotonic()

    def _write(self, final: bool) -> None:
        now = monotonic()
        if final or now - self._streams_checked > _STREAM_AGE:
            self._streams_checked = now
            for step, streams in list(self._streams.items()):
                for stream in streams.values():
                    if stream.size and (final or now - stream.since > _STREAM_AGE):
                        self._release(step, stream, final=final)
        self._hide_in_fields()
        events, self._events, self._readings, self._waiting = self._events, [], {}, 0
        self._hidden = 0
        events += self._take_outputs(final)
        events = self._scrub(events)
        learnt = self._credentials.take_learnt()
        if learnt:  # what one event gave away may stand unmarked in another
            events = self._scrub(events)
        self._writer.write(events)
        self._late = [*self._late[-1000:], *learnt]
        if self._late and self.purges and (final or self._purges < _PROMPT_PURGES):
            late, self._late, self._purges = self._late, [], self._purges + 1
            self._writer = purge(self._path, self._writer, late, self._credentials, self._scratch)

    def _hide_in_fields(self) -> None:
        """Replace what is a credential by its place: headers, URLs, variables and the entries of files."""
        credentials = self._credentials
        events, self._hidden = self._events[self._hidden :], len(self._events)
        for event in filter(_has_text, events):
            for part in ("request", "value"):
                message = event.get(part)
                if isinstance(message, dict) and "headers" in message and event.get("channel", "head") == "head":
                    event[part] = message = message | {"headers": credentials.headers(message["headers"])}
                    if "url" in message:
                        message["url"] = credentials.url(message["url"])
            for holder, field in ((event.get("request", {}), "argv"), (event, "argv"), (event, "command")):
                if field in holder:
                    holder[field] = credentials.command(holder[field])
            if "env" in event.get("request", ()):
                variables = event["request"]["env"].items()
                event["request"]["env"] = {name: credentials.variable(name, value) for name, value in variables}
            if event.get("source") == "global" and isinstance(value := event["values"][0], str):
                # Where it came from was not seen, so whatever looks like a key is taken for one.
                is_key = is_credential(Secrecy.VAGUE, value.encode(errors="replace"))
                event["values"][:] = [
                    credentials.variable("api_key" if is_key else event["key"].rpartition(":")[2], value)
                ]
            elif event.get("source") in ("env", "env.listed"):
                wary = event["source"] == "env.listed"
                event["values"][:] = [v and credentials.variable(event["key"], v, wary=wary) for v in event["values"]]
            elif event["type"] == "patch":
                event["body"] = credentials.patch(event["body"])
            elif "body" in event and event["type"] in ("reading", "source"):
                event["body"] = credentials.file(event.get("key") or event["path"], event["body"])

    def _take_outputs(self, final: bool) -> list[Event]:
        events: list[Event] = []
        outputs, self._outputs = self._outputs, {}
        for target, pieces in outputs.items():
            whole = self._credentials.scrub(b"".join([data for _, data in pieces]))
            room = len(whole) if final else settled_length(whole)
            for (step, _), data in zip(pieces, split(whole, [len(data) for _, data in pieces]), strict=True):
                if data[:room]:
                    events.append({"type": "output", "target": target, "body": data[:room]} | _present({"step": step}))
                if data[room:]:
                    self._outputs.setdefault(target, []).append((step, bytearray(data[room:])))
                room = max(room - len(data), 0)
        return events

    def _scrub(self, events: list[Event]) -> list[Event]:
        bodies = [event.pop("body", None) for event in events]
        if places := [place for place, event in enumerate(events) if _has_text(event)]:
            text = encode_json([events[place] for place in places]).encode()
            if (clean := self._credentials.scrub(text)) != text:
                for place, event in zip(places, json.loads(clean), strict=True):
                    events[place] = event
        for event, body in zip(events, bodies, strict=True):
            if body is not None:
                event["body"] = self._credentials.scrub(body, hide_short=event["type"] in ("begin", "made", "input"))
                if event["type"] == "begin" and event["body"] != body:
                    event["rewritten"] = True
        return events


def _has_text(event: Event) -> bool:
    """Most events have only numbers, and words that are ours or name a function."""
    if event["type"] == "reading":
        return event["source"] not in _NUMBER_SOURCES
    return event["type"] not in _OF_A_STEP or not _PLAIN_FIELDS.issuperset(event)


def _present(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None and value != ""}
