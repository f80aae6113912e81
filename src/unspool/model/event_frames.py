"""AWS's binary event stream: frames of headers and a payload, each under two checksums."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple
from zlib import crc32

CONTENT_TYPE = "application/vnd.amazon.eventstream"

_PRELUDE, _CHECKSUM = 12, 4
_BYTES, _TEXT = 6, 7  # the types of header value that say their own length
_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


class Frame(NamedTuple):
    """Places in the stream."""

    start: int
    payload_start: int
    payload_end: int

    @property
    def end(self) -> int:
        return self.payload_end + _CHECKSUM


def is_framed(data: bytes, at: int = 0) -> bool:
    return len(data) >= at + _PRELUDE and crc32(data[at : at + 8]) == int.from_bytes(data[at + 8 : at + _PRELUDE])


def may_be_framed(data: bytes) -> bool:
    """Whether it is too short to tell, and starts as the length of a frame does."""
    return len(data) < _PRELUDE and data[:1] == b"\0"


def whole_frames(data: bytes) -> Iterator[Frame]:
    at = 0
    while is_framed(data, at):
        size, headers = struct.unpack_from(">II", data, at)
        if size < _PRELUDE + headers + _CHECKSUM or at + size > len(data):
            return
        yield Frame(at, at + _PRELUDE + headers, at + size - _CHECKSUM)
        at += size


def text_headers(data: bytes, frame: Frame) -> dict[str, str]:
    found, rest = {}, data[frame.start + _PRELUDE : frame.payload_start]
    while rest and len(rest) > rest[0] + 1:
        name, kind, rest = rest[1 : rest[0] + 1], rest[rest[0] + 1], rest[rest[0] + 2 :]
        size = 2 + int.from_bytes(rest[:2]) if kind in (_BYTES, _TEXT) else _SIZES.get(kind, len(rest))
        if kind == _TEXT:
            found[name.decode(errors="replace")] = rest[2:size].decode(errors="replace")
        rest = rest[size:]
    return found


def event_frame(name: str, payload: bytes) -> bytes:
    pairs = {b":event-type": name.encode(), b":content-type": b"application/json", b":message-type": b"event"}
    headers = b"".join(bytes([len(k)]) + k + struct.pack(">BH", _TEXT, len(v)) + v for k, v in pairs.items())
    return _framed(headers, payload)


def with_payload(data: bytes, frame: Frame, payload: bytes) -> bytes:
    """A frame of `data` with its own headers, and this payload."""
    return _framed(data[frame.start + _PRELUDE : frame.payload_start], payload)


def _framed(headers: bytes, payload: bytes) -> bytes:
    sizes = struct.pack(">II", _PRELUDE + len(headers) + len(payload) + _CHECKSUM, len(headers))
    frame = sizes + crc32(sizes).to_bytes(4) + headers + payload
    return frame + crc32(frame).to_bytes(4)


def resealed(original: bytes, changed: bytes) -> bytes:
    """`changed`, which is as long, with new checksums for its frames. One that was wrong stays wrong by as much."""
    if not is_framed(original) or original == changed:
        return changed
    sealed = bytearray(changed)
    for frame in whole_frames(original):
        covered, checksum = slice(frame.start, frame.payload_end), slice(frame.payload_end, frame.end)
        error = int.from_bytes(original[checksum]) ^ crc32(original[covered])
        sealed[checksum] = (crc32(changed[covered]) ^ error).to_bytes(4)
    return bytes(sealed)
