"""Appending events to a run file. Credentials are dealt with before this point, in `journal`."""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Iterable
from typing import Any

from unspool.model.run import Event, status_of
from unspool.store import frames
from unspool.store.chunks import ChunkLog
from unspool.store.keys import keyring
from unspool.store.keys.data_key import DataKey, Envelope, Protection

# A reader inflates from the start of a segment, so this bounds the cost of a seek.
_SEGMENT_SIZE = 256 << 10

# The events that describe a run as a whole. The index repeats them, so that listing a run reads nothing else.
SUMMARY_EVENTS = ("run", "finish", "exit")

_read_file, _unlink = open, os.unlink  # the file seam replaces both

encode_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class Position:
    """What a writer must know to carry on where a file ends. `RunFile.position` recovers it."""

    def __init__(self) -> None:
        self.offset = len(frames.HEADER)
        self.chain = frames.first_link()
        self.key: DataKey | None = None
        self.shift = 0  # the size of the frame of keys
        self.log_size = 0
        self.steps = 0
        # The chain up to each segment lets a reader that seeks check what it reads.
        self.event_segments: list[tuple[int, int, str]] = []  # file offset; top-level steps begun before it; chain
        self.data_segments: list[tuple[int, int, str]] = []  # file offset; offset in the chunk log; chain
        self.summary: dict[str, Event] = {}
        self._tools: dict[int, str] = {}
        self.gaps: dict[str, None] = {}  # what the user should hear of at once, since a replay will lack it

    def note(self, event: Event) -> None:
        if event["type"] == "begin" and event.get("kind") == "tool":
            self._tools[event["step"]] = event["name"]
        if event["type"] == "begin" and "parent" not in event:
            self.steps += 1
        elif event["type"] == "escape" and "step" not in event:
            self.gaps[event["what"]] = None
        elif event["type"] == "end" and (tool := self._tools.pop(event["step"], None)):
            if types := event.get("details", {}).get("unstorable"):
                self.gaps[f"the {', '.join(types)} in the result of {tool}, so a replay runs that tool again"] = None
        elif event["type"] in SUMMARY_EVENTS:
            self.summary[event["type"]] = event

    def index(self) -> dict[str, Any]:
        return {"events": self.event_segments, "data": self.data_segments, "steps": self.steps, "summary": self.summary}

    def label(self, key_id: str, *, sealed: bool) -> dict[str, Any]:
        """All that an encrypted run says in the clear."""
        header = self.summary.get("run", {})
        label = {"key": key_id, "id": header.get("id"), "created": header.get("created")}
        label["parent"] = header.get("fork", {}).get("parent")
        status = status_of(self.summary.get("finish"), self.summary.get("exit"))
        return label | {"status": status, "steps": self.steps} if sealed else label


class _Stream:
    """One of the two deflate streams, flushed at each frame and restarted at each segment."""

    def __init__(self, kind: int) -> None:
        self._kind = kind
        self._deflater: Any = None
        self._room = 0

    def compress(self, plain: bytes) -> tuple[int, bytes]:
        flags = self._kind
        if self._room <= 0:
            self._deflater, self._room = zlib.compressobj(6, zlib.DEFLATED, -15), _SEGMENT_SIZE
            flags |= frames.RESTART
        self._room -= len(plain)
        packed = self._deflater.compress(plain) + self._deflater.flush(zlib.Z_SYNC_FLUSH)
        return flags, packed[: -len(frames.SYNC_MARK)]


class Prepared:
    """Events that many files begin with, compressed once. None of them may be of a step or of the summary."""

    def __init__(self, events: Iterable[Event]) -> None:
        log = ChunkLog()
        lines = [
            encode_json(event | {"body": log.put(event["body"])} if "body" in event else event) for event in events
        ]
        fresh, self.log_size = log.take_fresh(), log.size
        self.data = [
            (start, _Stream(frames.DATA).compress(fresh[start : start + _SEGMENT_SIZE]))
            for start in range(0, len(fresh), _SEGMENT_SIZE)
        ]
        self.events = _Stream(frames.EVENTS).compress("\n".join([*lines, ""]).encode())


class RunWriter:
    """Each `write` reaches the operating system before it returns, so a killed process loses none of it."""

    def __init__(self, descriptor: int, position: Position) -> None:
        self._descriptor = descriptor
        self._position = position
        self._log = ChunkLog(position.log_size)
        self._events, self._data = _Stream(frames.EVENTS), _Stream(frames.DATA)
        self._out: list[bytes] = []

    @classmethod
    def create(cls, path: str, protection: Protection | Envelope | None = None) -> RunWriter:
        """A protection gets a fresh key. An envelope's key is one that the keyring holds."""
        position, start = Position(), frames.HEADER
        if isinstance(protection, Protection):
            position.key = DataKey()
            start += frames.pack_keys(position.key.wrapped_for(protection).encode())
        elif protection:
            position.key = keyring.key_of(protection)
            start += frames.pack_keys(protection.encode())
        position.shift = len(start) - len(frames.HEADER)
        writer = cls(_open(path, os.O_CREAT | os.O_EXCL), position)
        writer._out.append(start)
        return writer

    @property
    def digest(self) -> str:
        """The chain so far."""
        return self._position.chain.hex()

    def begin_with(self, header: Event, prepared: Prepared) -> None:
        """For a file that holds nothing yet. It reaches the operating system with the next write."""
        at = self._position
        self._introduce(header)
        self._add_events(*_Stream(frames.EVENTS).compress(f"{encode_json(header)}\n".encode()))
        for start, frame in prepared.data:
            at.log_size = start
            self._add_data(*frame)
        self._add_events(*prepared.events)
        at.log_size = self._log.size = prepared.log_size

    @classmethod
    def reopen(cls, path: str, position: Position) -> RunWriter:
        """Carry on after the last whole frame."""
        descriptor = _open(path, 0)
        os.ftruncate(descriptor, position.offset + position.shift)
        return cls(descriptor, position)

    def write(self, events: Iterable[Event]) -> None:
        """Append events. An event's `body`, if it has one, is bytes."""
        batch: list[Event] = []
        lines: list[str] = []
        size = 0
        for event in events:
            if "body" in event:
                if len(event["body"]) > frames.MAX_BODY:
                    raise ValueError(f"a body is over the limit of {frames.MAX_BODY >> 20} MiB")
                event = {**event, "body": self._log.put(event["body"])}
            batch.append(event)
            lines.append(encode_json(event))
            size += len(lines[-1])
            if size > _SEGMENT_SIZE or self._log.size - self._position.log_size > _SEGMENT_SIZE:
                self._write_batch(batch, lines)
                batch, lines, size = [], [], 0
        self._write_batch(batch, lines)

    def seal(self, *, sync: bool = True) -> None:
        """End the file with its index and the digest of all that it holds."""
        at = self._position
        index_offset = at.offset
        self._add(frames.INDEX, zlib.compress(encode_json(at.index()).encode(), wbits=-15))
        self._add_label(sealed=True)
        self._add(frames.SEAL, frames.SEAL_PAYLOAD.pack(index_offset, at.chain))
        self._flush()
        if sync:
            os.fsync(self._descriptor)

    def take_the_place_of(self, other: RunWriter, path: str) -> None:
        """Copy this writer's file, which is at `path`, over the other's, and go on there."""
        with _read_file(path, "rb") as file:
            self._out = [file.read()]
        self._descriptor, other._descriptor = other._descriptor, self._descriptor
        os.ftruncate(self._descriptor, 0)
        self._flush()
        _unlink(path)

    def fileno(self) -> int:
        return self._descriptor

    def move(self, end: Position, written: Iterable[frames.Frame]) -> None:
        """The descriptor now leads to another file, whose chunk log is as long as the first's was. Write all again.

        The index is not moved, so sealing is left to a writer that reopens the file.
        """
        at = self._position
        at.offset, at.chain, at.key, at.shift = end.offset, end.chain, end.key, end.shift
        for frame in written:
            self._add(frame.flags & ~frames.ENCRYPTED, frame.payload)
        self._events = _Stream(frames.EVENTS)  # a new segment, so that what follows can be read by itself
        self._flush()

    def close(self) -> None:
        if self._descriptor >= 0:
            descriptor, self._descriptor = self._descriptor, -1
            os.close(descriptor)

    def _write_batch(self, events: list[Event], lines: list[str]) -> None:
        # Data goes first, so that no event on disk refers to bytes that are not.
        at, fresh = self._position, self._log.take_fresh()
        if events and at.offset == len(frames.HEADER):
            self._introduce(events[0])
        for start in range(0, len(fresh), _SEGMENT_SIZE):
            piece = fresh[start : start + _SEGMENT_SIZE]
            self._add_data(*self._data.compress(piece))
            at.log_size += len(piece)
        if lines:
            self._add_events(*self._events.compress("\n".join([*lines, ""]).encode()))
        for event in events:
            at.note(event)
        self._flush()

    def _introduce(self, first: Event) -> None:
        if first["type"] == "run":
            self._position.note(first)
        self._add_label(sealed=False)

    def _add_label(self, *, sealed: bool) -> None:
        if key := self._position.key:
            self._add(frames.LABEL, encode_json(self._position.label(key.id, sealed=sealed)).encode())

    def _add_data(self, flags: int, payload: bytes) -> None:
        at = self._position
        if flags & frames.RESTART:
            at.data_segments.append((at.offset, at.log_size, at.chain.hex()))
        self._add(flags, payload)

    def _add_events(self, flags: int, payload: bytes) -> None:
        at = self._position
        if flags & frames.RESTART:
            at.event_segments.append((at.offset, at.steps, at.chain.hex()))
        self._add(flags, payload)

    def _add(self, flags: int, payload: bytes) -> None:
        if (key := self._position.key) and flags & frames.KIND_MASK in frames.CONTENT:
            flags |= frames.ENCRYPTED
            payload = key.encrypt(payload, frames.context(self._position.chain, flags))
        if len(payload) > frames.MAX_FRAME:
            raise ValueError(f"an event is over the limit of {frames.MAX_FRAME >> 20} MiB")
        frame, self._position.chain = frames.pack(self._position.chain, flags, payload)
        self._position.offset += len(frame)
        self._out.append(frame)

    def _flush(self) -> None:
        rest = memoryview(b"".join(self._out))
        self._out.clear()
        while rest:
            rest = rest[os.write(self._descriptor, rest) :]


def _open(path: str, flags: int) -> int:
    return os.open(path, os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0) | flags, 0o600)
