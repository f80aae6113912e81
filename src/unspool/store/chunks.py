"""The chunk log: each body is cut at points that depend on its content, and only unseen chunks are stored.

An agent resends its history on every call, so this is what keeps storage in step with what is new.
How bodies are cut is not part of the format: a reader only follows extents.
"""

from __future__ import annotations

import struct
from bisect import bisect_right
from collections.abc import Callable, Iterable
from hashlib import sha256
from typing import NamedTuple

from unspool.model.prefixes import RecentTexts, common_suffix

# Bytes map to three pseudo-random symbols, and a chunk ends at a fixed run of five: one place in 243.
# `bytes.translate` and `bytes.find` then do the work of a rolling hash at C speed.
_SYMBOLS = bytes(sha256(bytes([byte])).digest()[0] % 3 for byte in range(256))
_ANCHOR = bytes([0, 1, 2, 2, 1])
_MIN_CHUNK, _MAX_CHUNK = 64, 4096
_MAX_KNOWN = 100_000  # chunks in each of two generations: about 30 MB of content in 15 MB of memory
_MAX_INLINE = 40  # extents; a longer list is itself stored as a body
_EXTENT_SIZE = 16
_LIST_ANCHORS = bytes(byte % 13 for byte in range(256))  # a list's chunk ends where an offset's last byte gives 0
_MIN_LIST_CHUNK, _MAX_LIST_CHUNK = 6, 64  # extents


class _Cut(NamedTuple):
    body: bytes
    ends: list[int]  # of each chunk, in the body
    extents: list[int]  # offset, length, offset, length, ... in the log
    extent_ends: list[int]  # of each extent, in the body


class ChunkLog:
    """Turns bodies into references, and collects the bytes that have to be appended to the log."""

    def __init__(self, size: int = 0) -> None:
        self.size = size
        self._fresh: list[bytes] = []
        self._known: dict[bytes, int] = {}
        self._older: dict[bytes, int] = {}
        self._recent = RecentTexts[_Cut]()

    def put(self, body: bytes) -> list[int]:
        """A reference to `body`: its size, the depth of indirection, then extents."""
        depth, extents = 0, self._extents(body)
        while len(extents) > 2 * _MAX_INLINE:
            depth, extents = depth + 1, self._list_extents(struct.pack(f">{len(extents)}Q", *extents))
        return [len(body), depth, *extents]

    def take_fresh(self) -> bytes:
        fresh, self._fresh = self._fresh, []
        return b"".join(fresh)

    def _extents(self, body: bytes) -> list[int]:
        cut, new_until = self._resume(body)
        base = position = cut.ends[-1] if cut.ends else 0
        symbols = body[base:].translate(_SYMBOLS)
        while position < len(body):
            found = symbols.find(_ANCHOR, position - base + _MIN_CHUNK, position - base + _MAX_CHUNK)
            end = base + found if found >= 0 else min(position + _MAX_CHUNK, len(body))
            if position < new_until < end:  # the next body will add to it there, and can then take this chunk over
                end = new_until
            offset = self._place(body[position:end])
            if cut.extents and cut.extents[-2] + cut.extents[-1] == offset:
                cut.extents[-1] += end - position
                cut.extent_ends[-1] = end
            else:
                cut.extents.extend((offset, end - position))
                cut.extent_ends.append(end)
            cut.ends.append(end)
            position = end
        self._recent.keep(body, cut)
        return cut.extents

    def _list_extents(self, packed: bytes) -> list[int]:
        """A list is mostly zero bytes, in which the anchor of a text is too rare. It is cut between its extents."""
        symbols = packed[7::_EXTENT_SIZE].translate(_LIST_ANCHORS)
        extents: list[int] = []
        start = 0
        while start < len(symbols):
            found = symbols.find(0, start + _MIN_LIST_CHUNK, start + _MAX_LIST_CHUNK)
            end = found if found >= 0 else start + _MAX_LIST_CHUNK
            chunk = packed[start * _EXTENT_SIZE : end * _EXTENT_SIZE]
            extents += self._place(chunk), len(chunk)
            start = end
        return extents

    def _resume(self, body: bytes) -> tuple[_Cut, int]:
        """Take over the cuts of a recent body as far as it begins like this one, which saves hashing it again.

        With them comes the place from which the two end alike.
        """
        shared, like = self._recent.take(body)
        ends = like.ends[: bisect_right(like.ends, shared)] if like else []
        if not (like and ends):
            return _Cut(body, [], [], []), 0
        whole = bisect_right(like.extent_ends, ends[-1] - 1)
        extents = like.extents[: 2 * whole + 2]
        extents[-1] -= like.extent_ends[whole] - ends[-1]
        new_until = len(body) - common_suffix(memoryview(body)[shared:], like.body)
        return _Cut(body, ends, extents, [*like.extent_ends[:whole], ends[-1]]), new_until

    def _place(self, chunk: bytes) -> int:
        digest = sha256(chunk).digest()
        offset = self._known.get(digest)
        if offset is None:
            offset = self._older.get(digest)
            if offset is None:
                offset = self.size
                self.size += len(chunk)
                self._fresh.append(chunk)
            if len(self._known) >= _MAX_KNOWN:
                self._older, self._known = self._known, {}
            self._known[digest] = offset
        return offset


def resolve(reference: list[int], gather: Callable[[Iterable[tuple[int, int]]], bytes], limit: int) -> bytes:
    """The body behind a reference. Raises ValueError if the reference makes no sense."""
    size, depth, *extents = reference
    if not 0 <= depth <= 16:
        raise ValueError("a body is nested too deeply")
    while True:
        lengths = extents[1::2]
        if min(extents, default=0) < 0 or sum(lengths) > limit:
            raise ValueError("a body is larger than the format allows")
        body = gather(zip(extents[::2], lengths, strict=True))
        if depth == 0:
            break
        depth, extents = depth - 1, list(struct.unpack(f">{len(body) // 8}Q", body))
    if len(body) != size:
        raise ValueError("a body is not of the size stated")
    return body
