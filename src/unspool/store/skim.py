"""A sealed run's steps in one tight pass. A long run has a frame for each event, so the cost for each frame decides."""

from __future__ import annotations

import json
import os
import re
import zlib
from hashlib import sha256

from unspool.model.run import Event
from unspool.store import frames

_BLOCK = 1 << 20
_WANTED = re.compile(rb'\n(\{"type":"(?:run"|begin"|end"|outcome"[^\n]*?"channel":"head").*)')


def is_skimmed(event: Event) -> bool:
    return event["type"] in ("run", "begin", "end") or (event["type"] == "outcome" and event["channel"] == "head")


def skim(descriptor: int, size: int) -> list[Event] | None:
    """The events that `is_skimmed`, with the whole chain checked. None for a file that is at all unusual."""
    events, segment = list[Event](), list[bytes]()
    chain, offset, block, at = frames.first_link(), len(frames.HEADER), b"", 0
    head, link, unpack = frames.HEAD.size, frames.LINK_SIZE, frames.HEAD.unpack_from
    while offset + head <= size:
        if at + head > len(block):
            block, at = os.pread(descriptor, _BLOCK, offset), 0
        length, flags = unpack(block, at)
        if length > frames.MAX_FRAME or flags & ~(frames.KIND_MASK | frames.RESTART):
            return None
        if at + head + length + link > len(block):
            block, at = os.pread(descriptor, head + length + link + _BLOCK, offset), 0
        end, before = at + head + length, chain
        chain = sha256(chain + block[at:end]).digest()
        if chain[:link] != block[end : end + link]:
            return None
        kind, offset = flags & frames.KIND_MASK, offset + head + length + link
        if kind == frames.SEAL or flags == frames.EVENTS | frames.RESTART:
            if (found := _events_in(segment)) is None:
                return None
            events += found
            segment = []
        if kind == frames.EVENTS:
            segment.append(block[at + head : end])
        elif kind == frames.SEAL:
            return events if offset == size and block[at:end].endswith(before) else None
        at = end + link
    return None


def _events_in(segment: list[bytes]) -> list[Event] | None:
    inflater = zlib.decompressobj(-15)
    lines = b"\n" + inflater.decompress(frames.SYNC_MARK.join([*segment, b""]), frames.MAX_SEGMENT)
    if inflater.unconsumed_tail or lines.count(b'\n{"type":"') != lines.count(b"\n") - 1:  # another writer's spelling
        return None
    return list(json.loads(b"[" + b",".join(_WANTED.findall(lines)) + b"]"))
