"""Reading a run file. Only JSON is parsed and only bytes are inflated: opening a run never runs code."""

from __future__ import annotations

import json
import os
import zlib
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Container, Iterable, Iterator
from functools import cached_property, partial
from itertools import compress, count, islice, starmap, takewhile
from operator import itemgetter, ne
from typing import Any, NamedTuple

from unspool.model.errors import RunFileError
from unspool.model.run import Body, Event, Recording, Step, assemble
from unspool.store import chunks, frames
from unspool.store.chain import ChainedFile
from unspool.store.frames import Frame
from unspool.store.inflating import NO_DETAIL, NO_DETAIL_BUT_HEADS, NO_DETAIL_OR_ENDS, events_in, inflated, parse
from unspool.store.keys import keyring
from unspool.store.writer import Position

_CACHED_SEGMENTS = 128
_MANY_EXTENTS = 32
_SMALL_FILE = 16 << 20
_EVENTS, _DATA = (frames.EVENTS,), (frames.DATA,)


class Integrity(NamedTuple):
    """What the hash chain shows. `torn` counts the bytes after the last whole frame."""

    sealed: bool
    digest: str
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


class RunFile(ChainedFile):
    """A run file as it stood when it was opened.

    `load` and `verify` check the whole chain; `header`, `summary` and `step` seek, and check the part that they read.
    An encrypted one is opened with whatever key is at hand. Reading its steps goes into the access log, if `logged`.
    """

    def __init__(self, path: str | os.PathLike[str], *, logged: bool = True) -> None:
        super().__init__(path)
        self._cache: dict[int, bytes] = {}
        self._whole_log: bytes | None = None
        self._last_gathered: tuple[list[tuple[int, int]], bytes] = [], b""
        self._is_to_log = logged and self.envelope is not None and not keyring.is_held(self.envelope)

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
            event = next(events_in(islice(self._frames(_EVENTS), 1)), None)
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
            yield from self._events()

    def load(self) -> Recording:
        with self.reading():
            return _whole_run(self._events())

    def load_for_replay(self) -> Recording:
        """As `load`, with the chunk log read into memory on the way if it is small."""
        pieces = list[bytes]()

        def events_keeping_data() -> Iterator[Event]:
            for frame, plain in inflated(self._frames(_EVENTS + _DATA)):
                if frame.kind == frames.DATA:
                    pieces.append(plain)
                else:
                    yield from map(self._attach_body, parse(plain))

        with self.reading():
            if self._size > _SMALL_FILE or len(self._index["data"]) > _CACHED_SEGMENTS:
                return self.load()
            run = _whole_run(events_keeping_data())
            self._whole_log = b"".join(pieces)
            return run

    def outline(self) -> Recording:
        """As `load`, but with no outcomes, readings or output."""
        with self.reading():
            return _whole_run(self._events(NO_DETAIL))

    def skim(self) -> Recording:
        """As `outline`, with the heads of responses."""
        with self.reading():
            return _whole_run(self._events(NO_DETAIL_BUT_HEADS))

    def step(self, number: int) -> Step | None:
        """One top-level step with its children, reading only the segments that it spans."""
        return next(iter(self.steps(number, number)), None)

    def steps(self, first: int, last: int) -> list[Step]:
        """Likewise those from `first` to `last`, as far as the run has them."""
        with self.reading():
            first = max(first, 1)
            awaited = set(map(str, range(first, min(last, self._index["steps"]) + 1)))
            if not awaited:
                return []
            family: set[int] = set()
            unfinished: set[int] = set()
            events = []
            for event in self._events_from(first):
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

    def beginnings(self, number: int) -> Iterator[Step]:
        """The steps of any depth that began from a little before this top-level one on, each with only its request."""
        with self.reading():
            for event in self._events_from(number, NO_DETAIL):
                if event["type"] == "begin":
                    yield from assemble([self._attach_body(event)]).steps.values()

    def verify(self) -> Integrity:
        """Check the chain, the seal and, unless it is locked, the index and every body. Raises at the first fault."""
        with self.reading():
            if self.envelope and self._last_label()["key"] != self.envelope.key_id:
                raise ValueError("its wrapped keys are those of another run")
            sealed = self._seal_offset is not None
            if self.locked:
                at = Position()
                deque(self._stored_frames((), at), 0)
                return Integrity(sealed, at.chain.hex(), self._size - at.offset)
            position = self._scan(NO_DETAIL)
            _whole_run(map(_with_body_read, map(self._with_body, events_in(self._frames(_EVENTS)))))
            if self.key and self._last_label() != position.label(self.key.id, sealed=sealed):
                raise ValueError("its label does not match its events")
            if sealed and json.loads(json.dumps(position.index())) != self._index:
                raise ValueError("its index does not match its events")
            return Integrity(sealed, position.chain.hex(), self._size - position.offset)

    def position(self) -> Position:
        """Where a writer carries on."""
        with self.reading():
            position = self._scan(NO_DETAIL)
            if self._seal_offset is not None:
                raise RunFileError(f"{self.path} is sealed; nothing can be added to it")
            position.key, position.shift = self.key, self._shift
            return position

    def chunk_log(self) -> Iterator[bytes]:
        """All stored content, each piece once, in segments."""
        with self.reading():
            for number in range(len(self._index["data"])):
                yield self._segment(number)

    def _events(self, wanted: bytes | None = None) -> Iterator[Event]:
        return map(self._attach_body, events_in(self._frames(_EVENTS), wanted))

    def _events_from(self, number: int, wanted: bytes | None = None) -> Iterator[Event]:
        """From the start of the segment in which this top-level step begins."""
        segments = self._index["events"]
        segment = segments[bisect_left(segments, number, key=lambda each: each[1]) - 1]
        return events_in(self._frames_from(segment, _EVENTS), wanted)

    def _frames_from(self, segment: tuple[int, int, str], kinds: Container[int]) -> Iterator[Frame]:
        position = Position()
        position.offset, position.chain = segment[0], bytes.fromhex(segment[2])
        if position.offset < len(frames.HEADER):
            raise ValueError("its index points outside it")
        return self._frames(kinds, position)

    @cached_property
    def _index(self) -> dict[str, Any]:
        if self._seal_offset is None:
            return self._scan(NO_DETAIL_OR_ENDS).index()
        payload = self._index_frame(self._seal_offset).payload
        payload = (
            self.key.decrypt(payload, frames.context(b"", frames.INDEX | frames.ENCRYPTED)) if self.key else payload
        )
        index = dict(json.loads(zlib.decompressobj(-15).decompress(payload, frames.MAX_SEGMENT)))
        # The chain from the last segment to the seal covers the index itself.
        deque(self._frames_from(max(index["events"][-1:] + index["data"][-1:]), ()), 0)
        return index

    def _last_label(self) -> dict[str, Any]:
        return dict(json.loads(self._label_frame().payload))

    def _scan(self, wanted: bytes) -> Position:
        """Walk the whole file, to the position at its end."""
        at = Position()
        for frame, plain in inflated(self._frames(_EVENTS + _DATA, at)):
            if frame.kind == frames.DATA:
                if frame.flags & frames.RESTART:
                    at.data_segments.append((frame.offset, at.log_size, frame.chain.hex()))
                at.log_size += len(plain)
            else:
                if frame.flags & frames.RESTART:
                    at.event_segments.append((frame.offset, at.steps, frame.chain.hex()))
                for event in parse(plain, wanted):
                    at.note(event)
        return at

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
        if (log := self._whole_log) is not None:
            return b"".join([log[offset : offset + length] for offset, length in extents])
        if len(wanted := list(extents)) < _MANY_EXTENTS:
            return b"".join(starmap(self._extent, wanted))
        # A request begins as the last one did, so that only what is new need be put together.
        known, body = self._last_gathered
        same = next(compress(count(), map(ne, wanted, known)), min(len(wanted), len(known)))
        start = memoryview(body)[: sum(map(itemgetter(1), known[:same]))]
        body = b"".join([start, *starmap(self._extent, wanted[same:])])
        self._last_gathered = wanted, body
        return body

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
            pieces = [
                plain for _, plain in inflated(_one_segment(self._frames_from(self._index["data"][number], _DATA)))
            ]
            if len(self._cache) >= _CACHED_SEGMENTS:
                self._cache.clear()
            segment = self._cache[number] = b"".join(pieces)
        return segment


def _one_segment(source: Iterator[Frame]) -> Iterator[Frame]:
    yield from islice(source, 1)
    yield from takewhile(lambda frame: not frame.flags & frames.RESTART, source)


def _whole_run(events: Iterator[Event]) -> Recording:
    run = assemble(events)
    if "id" not in run.header:
        raise ValueError("it has no first event")
    return run


def _with_body_read(event: Event) -> Event:
    if "body" in event:
        event["body"].read()
    return event
