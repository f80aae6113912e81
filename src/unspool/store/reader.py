"""Reading a run file. Only JSON is parsed and only bytes are inflated: opening a run never runs code."""

from __future__ import annotations

import json
import os
import struct
import threading
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

from unspool.model.errors import RunFileError, RunLockedError
from unspool.model.run import Body, Event, Recording, Step, assemble
from unspool.store import chunks, frames
from unspool.store.frames import Frame
from unspool.store.keys import keyring
from unspool.store.keys.data_key import DataKey, Envelope, Protection
from unspool.store.writer import Position

_CACHED_SEGMENTS = 128
_SMALL_FILE = 16 << 20
_DETAIL = tuple(b'{"type":"%s"' % kind for kind in (b"outcome", b"data", b"wake", b"reading", b"output"))
_MALFORMED = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    OverflowError,
    RecursionError,
    zlib.error,
    struct.error,
)
_open = open  # the file seam replaces the builtin


class Integrity(NamedTuple):
    """What the hash chain shows. `torn` counts the bytes after the last whole frame."""

    sealed: bool
    digest: str
    frames: int
    torn: int


class Summary(NamedTuple):
    """The `run`, `finish` and `exit` events, and the number of top-level steps."""

    header: Event
    finish: Event | None
    exit: Event | None
    steps: int


class Label(NamedTuple):
    """What can be known of a run without its key. Only a sealed one has a status and a number of steps."""

    id: str
    created: float | None
    parent: str | None
    status: str | None
    steps: int | None


class RunFile:
    """A run file as it stood when it was opened.

    `load` and `verify` check the whole chain; `header`, `summary` and `step` seek, and check the part that they read.
    An encrypted one is opened with whatever key is at hand. Reading its steps goes into the access log, if `logged`.
    """

    def __init__(self, path: str | os.PathLike[str], *, logged: bool = True) -> None:
        self.path = os.fspath(path)
        try:
            self._file = _open(self.path, "rb")
        except OSError as error:
            raise RunFileError(f"cannot read {self.path} ({error.strerror}); check the path and its rights") from None
        self._lock = threading.RLock()
        self._cache: dict[int, bytes] = {}
        self._whole_log: bytes | None = None
        try:
            frames.check_header(self._file, self.path)
            keys = frames.read_keys(self._file, self.path)
            with self.reading():
                self.envelope = None if keys is None else Envelope.parse(keys)
        except RunFileError:
            self._file.close()
            raise
        self._shift = 0 if keys is None else len(frames.pack_keys(keys))
        self._size = os.fstat(self._file.fileno()).st_size - self._shift
        self._is_to_log = logged and self.envelope is not None and not keyring.is_held(self.envelope)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()

    def fileno(self) -> int:
        return self._file.fileno()

    @property
    def protection(self) -> Protection | None:
        """For a copy to inherit."""
        return self.envelope and self.envelope.protection

    @cached_property
    def key(self) -> DataKey | None:
        """None for a run in the clear. Raises RunLockedError."""
        with self.reading():
            return self.envelope and keyring.key_of(self.envelope, self.path)

    @cached_property
    def locked(self) -> bool:
        try:
            return self.key is None and self.envelope is not None
        except RunLockedError:
            return True

    @property
    def label(self) -> Label:
        with self.reading():
            if self.envelope is None:
                at = Position()
                at.summary, at.steps = self._index["summary"], self._index["steps"]
                said = at.label("", sealed=self._seal_offset is not None)
            else:
                said = self._last_label()
            created, parent, status, steps = map(said.get, Label._fields[1:])
            created, steps = created and float(created), steps and int(steps)
            return Label(str(said["id"]), created, parent and str(parent), status and str(status), steps)

    def header(self) -> Event:
        """The `run` event, which is the first."""
        with self.reading():
            event = next(self._events(self._checked_frames()), None)
            if event is None or event["type"] != "run":
                raise ValueError("it has no first event")
            return event

    def summary(self) -> Summary:
        with self.reading():
            known = self._index["summary"]
            return Summary(known["run"], known.get("finish"), known.get("exit"), int(self._index["steps"]))

    def events(self) -> Iterator[Event]:
        """Every event in order, with `body` as a `Body`."""
        with self.reading():
            yield from map(self._attach_body, self._events(self._checked_frames()))

    def plain_frames(self) -> Iterator[Frame]:
        """Checked and decrypted, but not inflated."""
        with self.reading():
            yield from self._checked_frames()

    def load(self) -> Recording:
        with self.reading():
            return _whole_run(self.events())

    def load_for_replay(self) -> Recording:
        """As `load`, with the chunk log read into memory on the way if it is small."""
        pieces, inflater = list[bytes](), _Inflater()

        def keeping_data(source: Iterator[Frame]) -> Iterator[Frame]:
            for frame in source:
                if frame.kind == frames.DATA:
                    pieces.append(inflater.inflate(frame))
                yield frame

        with self.reading():
            if self._size > _SMALL_FILE or len(self._index["data"]) > _CACHED_SEGMENTS:
                return self.load()
            run = _whole_run(map(self._attach_body, self._events(keeping_data(self._checked_frames()))))
            self._whole_log = b"".join(pieces)
            return run

    def outline(self) -> Recording:
        """As `load`, but with no outcomes, readings or output."""
        with self.reading():
            return _whole_run(map(self._attach_body, self._events(self._checked_frames(), _DETAIL)))

    def skim(self) -> Recording:
        """Only the steps, and of their outcomes only the heads of responses."""
        from unspool.store.skim import is_skimmed, skim

        with self.reading():
            quick = skim(self.fileno(), self._size) if self._seal_offset and not self.envelope else None
            return _whole_run(map(self._attach_body, quick) if quick else filter(is_skimmed, self.events()))

    def step(self, number: int) -> Step | None:
        """One top-level step with its children, reading only the segments that it spans."""
        return next(iter(self.steps(number, number)), None)

    def steps(self, first: int, last: int) -> list[Step]:
        """Likewise those from `first` to `last`, as far as the run has them."""
        with self.reading():
            segments, first = self._index["events"], max(first, 1)
            awaited = set(map(str, range(first, min(last, self._index["steps"]) + 1)))
            if not awaited:
                return []
            segment = segments[bisect_left([before for _, before, _ in segments], first) - 1]
            family: set[int] = set()
            unfinished: set[int] = set()
            events = []
            for event in self._events(self._frames_from(segment)):
                if event["type"] == "begin" and (event["number"] in awaited or event.get("parent") in family):
                    awaited.discard(event["number"])
                    family.add(event["step"])
                    unfinished.add(event["step"])
                if event.get("step") in family:
                    events.append(self._attach_body(event))
                    if event["type"] == "end":
                        unfinished.discard(event["step"])
                    if not (unfinished or awaited):
                        break
            return assemble(events).top_level

    def verify(self) -> Integrity:
        """Check the chain, the seal and, unless it is locked, the index and every body. Raises at the first fault."""
        with self.reading():
            if self.envelope and self._last_label()["key"] != self.envelope.key_id:
                raise ValueError("its wrapped keys are those of another run")
            if self.locked:
                at = Position()
                kinds = [frame.kind for frame in self._stored_frames(at)]
                return Integrity(frames.SEAL in kinds[-1:], at.chain.hex(), len(kinds), self._size - at.offset)
            position, count, sealed = self._scan
            _whole_run(map(_with_body_read, map(self._with_body, self._events(self._checked_frames()))))
            if self.key and self._last_label() != position.label(self.key.id, sealed=sealed):
                raise ValueError("its label does not match its events")
            if sealed and json.loads(json.dumps(position.index())) != self._index:
                raise ValueError("its index does not match its events")
            return Integrity(sealed, position.chain.hex(), count, self._size - position.offset)

    def position(self) -> Position:
        """Where a writer carries on."""
        with self.reading():
            position, _, sealed = self._scan
            if sealed:
                raise RunFileError(f"{self.path} is sealed; nothing can be added to it")
            position.key, position.shift = self.key, self._shift
            return position

    def chunk_log(self) -> Iterator[bytes]:
        """All stored content, each piece once, in segments."""
        with self.reading():
            for number in range(len(self._index["data"])):
                yield self._segment(number)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Report a failure to make sense of what was read as damage to the file."""
        try:
            yield
        except _MALFORMED as error:
            detail = str(error) if type(error) is ValueError else "it holds a malformed record"
            raise frames.damaged(self.path, detail) from error

    def _frames(self, offset: int) -> Iterator[Frame]:
        source = frames.read_frames(self._file, self.path, offset, self._size, self._shift)
        while True:
            with self._lock:
                frame = next(source, None)
            if frame is None:
                return
            yield frame

    def _checked_frames(self, position: Position | None = None) -> Iterator[Frame]:
        """Decrypted. Each is tied to the chain before it, so with the key even a recomputed chain shows."""
        position = position or Position()
        return self._decrypted(position, self.key) if self.key else self._stored_frames(position)

    def _decrypted(self, position: Position, key: DataKey) -> Iterator[Frame]:
        before = position.chain
        for frame in self._stored_frames(position):
            is_content = frame.flags & frames.ENCRYPTED
            yield (
                frame._replace(payload=key.decrypt(frame.payload, frames.context(before, frame.flags)))
                if is_content
                else frame
            )
            before = position.chain

    def _stored_frames(self, position: Position) -> Iterator[Frame]:
        encrypted = frames.ENCRYPTED if self.envelope else 0
        for frame in self._frames(position.offset):
            chain = frames.next_link(position.chain, frame.flags, frame.payload)
            if not chain.startswith(frame.link):
                raise ValueError(f"its hash chain breaks at byte {frame.offset}")
            if frame.flags & ~frames.KNOWN_BITS:
                raise RunFileError(f"{self.path} uses a feature of a newer Unspool; upgrade Unspool")
            if frame.kind in frames.CONTENT and frame.flags & frames.ENCRYPTED != encrypted:
                raise ValueError("part of it is not encrypted" if encrypted else "its wrapped keys are missing")
            if frame.kind == frames.SEAL and frames.SEAL_PAYLOAD.unpack(frame.payload)[1] != position.chain:
                raise ValueError("its seal does not match its content")
            position.chain, position.offset = chain, frame.end
            yield frame
            if frame.kind == frames.SEAL:
                if frame.end != self._size:
                    raise ValueError("something was added after its seal")
                return
        # A damaged length makes the frames seem to stop early; the seal at the end gives that away.
        if self._seal_offset is not None:
            raise ValueError("its frames do not lead to its seal")

    def _frames_from(self, segment: tuple[int, int, str]) -> Iterator[Frame]:
        position = Position()
        position.offset, position.chain = segment[0], bytes.fromhex(segment[2])
        if position.offset < len(frames.HEADER):
            raise ValueError("its index points outside it")
        return self._checked_frames(position)

    @cached_property
    def _seal_offset(self) -> int | None:
        offset = self._size - frames.SEAL_SIZE
        with self._lock:
            self._file.seek(max(offset, 0) + self._shift)
            head = self._file.read(frames.HEAD.size)
        return offset if offset > 0 and head == frames.HEAD.pack(frames.SEAL_PAYLOAD.size, frames.SEAL) else None

    @cached_property
    def _index(self) -> dict[str, Any]:
        if self._seal_offset is None:
            return self._scan[0].index()
        payload = self._index_frame(self._seal_offset).payload
        payload = (
            self.key.decrypt(payload, frames.context(b"", frames.INDEX | frames.ENCRYPTED)) if self.key else payload
        )
        index = dict(json.loads(zlib.decompressobj(-15).decompress(payload, frames.MAX_SEGMENT)))
        for _ in self._frames_from(max(index["events"][-1:] + index["data"][-1:])):
            pass  # the chain from the last segment to the seal covers the index itself
        return index

    def _index_frame(self, seal_offset: int) -> Frame:
        offset, _ = frames.SEAL_PAYLOAD.unpack(next(self._frames(seal_offset)).payload)
        frame = next(self._frames(min(offset, seal_offset)), None)
        if frame is None or frame.kind != frames.INDEX:
            raise ValueError("its seal does not lead to its index")
        return frame

    def _last_label(self) -> dict[str, Any]:
        """The one after the index, or else the first frame."""
        offset = len(frames.HEADER) if self._seal_offset is None else self._index_frame(self._seal_offset).end
        frame = next(self._frames(offset), None)
        if frame is None or frame.kind != frames.LABEL:
            raise ValueError("it has no label")
        return dict(json.loads(frame.payload))

    @cached_property
    def _scan(self) -> tuple[Position, int, bool]:
        """Walk the whole file: the position at its end, the number of frames, and whether it is sealed."""
        at, count, sealed = Position(), 0, False
        inflaters = {frames.EVENTS: _Inflater(), frames.DATA: _Inflater()}
        before = at.chain
        for frame in self._checked_frames(at):
            count, sealed = count + 1, frame.kind == frames.SEAL
            if frame.kind == frames.DATA:
                if frame.flags & frames.RESTART:
                    at.data_segments.append((frame.offset, at.log_size, before.hex()))
                at.log_size += len(inflaters[frame.kind].inflate(frame))
            elif frame.kind == frames.EVENTS:
                if frame.flags & frames.RESTART:
                    at.event_segments.append((frame.offset, at.steps, before.hex()))
                for event in _parse(inflaters[frame.kind].inflate(frame)):
                    at.note(event)
            before = at.chain
        return at, count, sealed

    def _events(self, source: Iterator[Frame], leaving_out: tuple[bytes, ...] = ()) -> Iterator[Event]:
        inflater = _Inflater()
        for frame in source:
            if frame.kind == frames.EVENTS:
                yield from _parse(inflater.inflate(frame), leaving_out)

    def _attach_body(self, event: Event) -> Event:
        if self._is_to_log:
            from unspool.store.reveals import log_reveal

            self._is_to_log = False
            log_reveal(self.path)
        return self._with_body(event)

    def _with_body(self, event: Event) -> Event:
        if "body" in event:
            event["body"] = Body(int(event["body"][0]), partial(self._body, event["body"]))
        return event

    def _body(self, reference: list[int]) -> bytes:
        with self.reading():
            return chunks.resolve(reference, self._gather, frames.MAX_BODY)

    def _gather(self, extents: Iterable[tuple[int, int]]) -> bytes:
        if (log := self._whole_log) is None:
            return b"".join([self._extent(offset, length) for offset, length in extents])
        return b"".join([log[offset : offset + length] for offset, length in extents])

    @cached_property
    def _segment_starts(self) -> list[int]:
        return [start for _, start, _ in self._index["data"]]

    def _extent(self, offset: int, length: int) -> bytes:
        number = bisect_right(self._segment_starts, offset) - 1
        start = offset - self._segment_starts[number]
        data = self._segment(number)[start : start + length]
        if len(data) == length:
            return data
        pieces, missing = [data], length - len(data)
        while missing:
            number += 1
            pieces.append(self._segment(number)[:missing])
            missing -= len(pieces[-1])
        return b"".join(pieces)

    def _segment(self, number: int) -> bytes:
        if (segment := self._cache.get(number)) is None:
            inflater, pieces = _Inflater(), list[bytes]()
            for frame in self._frames_from(self._index["data"][number]):
                if frame.kind == frames.DATA:
                    if pieces and frame.flags & frames.RESTART:
                        break
                    pieces.append(inflater.inflate(frame))
            if len(self._cache) >= _CACHED_SEGMENTS:
                self._cache.clear()
            segment = self._cache[number] = b"".join(pieces)
        return segment


class _Inflater:
    def __init__(self) -> None:
        self._stream: Any = None
        self._room = 0

    def inflate(self, frame: Frame) -> bytes:
        if frame.flags & frames.RESTART:
            self._stream, self._room = zlib.decompressobj(-15), frames.MAX_SEGMENT
        plain: bytes = self._stream.decompress(frame.payload + frames.SYNC_MARK, self._room + 1)
        self._room -= len(plain)
        if self._room < 0:
            raise ValueError(f"a segment inflates to more than {frames.MAX_SEGMENT >> 20} MiB")
        return plain


def _whole_run(events: Iterator[Event]) -> Recording:
    run = assemble(events)
    if "id" not in run.header:
        raise ValueError("it has no first event")
    return run


def _with_body_read(event: Event) -> Event:
    if "body" in event:
        event["body"].read()
    return event


def _parse(lines: bytes, leaving_out: tuple[bytes, ...] = ()) -> list[Event]:
    wanted = [line for line in lines[:-1].split(b"\n") if not line.startswith(leaving_out)]
    return list(json.loads("[" + b",".join(wanted).decode() + "]"))
