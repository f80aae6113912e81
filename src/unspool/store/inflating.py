"""From a run's frames to its bytes and events. Many small frames are inflated and parsed as one."""

from __future__ import annotations

import json
import re
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

from unspool.model.run import Event
from unspool.store import frames
from unspool.store.frames import Frame

# Patterns for the lines that are worth parsing. They pass whatever is not spelt as our writer spells it.
NO_DETAIL = rb'\n(?!\{"type":"(?:outcome|data|wake|reading|output)")(.+)'
NO_DETAIL_OR_ENDS = rb'\n(?!\{"type":"(?:outcome|data|wake|reading|output|end)")(.+)'
NO_DETAIL_BUT_HEADS = rb'\n(?!\{"type":"(?:(?:data|wake|reading|output)"|outcome"(?!.*"head")))(.+)'

_BATCH = 16 << 10  # deflated bytes


class _Stream:
    def __init__(self) -> None:
        self.waiting: list[Frame] = []
        self.size = 0
        self._inflater: Any = None
        self._room = 0

    def take(self) -> tuple[Frame, bytes]:
        batch, self.waiting, self.size = self.waiting, [], 0
        if batch[0].flags & frames.RESTART:
            self._inflater, self._room = zlib.decompressobj(-15), frames.MAX_SEGMENT
        packed = frames.SYNC_MARK.join([*[frame.payload for frame in batch], b""])
        plain: bytes = self._inflater.decompress(packed, self._room + 1)
        self._room -= len(plain)
        if self._room < 0:
            raise ValueError(f"a segment inflates to more than {frames.MAX_SEGMENT >> 20} MiB")
        return batch[0], plain


def inflated(source: Iterable[Frame]) -> Iterator[tuple[Frame, bytes]]:
    """Each stream in order, in pieces that stay within a segment, with the first frame of each.

    All that lies before a damaged frame is given before the error is raised.
    """
    streams = {frames.EVENTS: _Stream(), frames.DATA: _Stream()}
    remaining = iter(source)
    while True:
        try:
            frame = next(remaining)
        except Exception as ending:
            yield from (stream.take() for stream in streams.values() if stream.waiting)
            if isinstance(ending, StopIteration):
                return
            raise
        if stream := streams.get(frame.flags & frames.KIND_MASK):
            if stream.waiting and frame.flags & frames.RESTART:
                yield stream.take()
            stream.waiting.append(frame)
            stream.size += len(frame.payload) + frames.LINK_SIZE
            if stream.size > _BATCH:
                yield stream.take()


def events_in(source: Iterable[Frame], wanted: bytes | None = None) -> Iterator[Event]:
    """`source` has only frames of events."""
    for _, lines in inflated(source):
        yield from parse(lines, wanted)


def parse(lines: bytes, wanted: bytes | None = None) -> list[Event]:
    items = b",".join(re.findall(wanted, b"\n" + lines)) if wanted else lines[:-1].replace(b"\n", b",")
    return list(json.loads(f"[{items.decode()}]"))
