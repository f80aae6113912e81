"""The outer layer of a run file: a header, then frames linked in a SHA-256 chain.

The chain covers the bytes as stored, so it can be checked without inflating or decrypting anything.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from hashlib import sha256
from os import SEEK_CUR, SEEK_END
from typing import BinaryIO, NamedTuple

from unspool.model.errors import RunDamagedError, RunFileError, RunUnbegunError

MAGIC = b"\x89SPOOL\r\n"
VERSION = 1
HEADER = MAGIC + struct.pack(">H", VERSION)

EVENTS, DATA, INDEX, SEAL, KEYS, LABEL = 1, 2, 3, 4, 5, 6
KIND_MASK = 0x0F
RESTART = 0x10  # the frame begins a new deflate stream, and so a segment
ENCRYPTED = 0x20
KNOWN_BITS = KIND_MASK | RESTART | ENCRYPTED
CONTENT = (EVENTS, DATA, INDEX)  # the kinds that are encrypted

HEAD = struct.Struct(">IB")  # payload length; kind and flags
LINK_SIZE = 4  # enough to find where damage begins; the seal holds the whole digest
SEAL_PAYLOAD = struct.Struct(">Q32s")  # the index frame's offset; the chain up to the seal
SEAL_SIZE = HEAD.size + SEAL_PAYLOAD.size + LINK_SIZE
SYNC_MARK = b"\x00\x00\xff\xff"  # ends every flushed deflate block, so it is not stored

MAX_KEYS = 1 << 16
MAX_FRAME = 64 << 20
MAX_SEGMENT = 128 << 20  # inflated
MAX_BODY = 256 << 20


class Frame(NamedTuple):
    offset: int
    flags: int
    payload: bytes
    chain: bytes = b""  # before it, where that was checked

    @property
    def kind(self) -> int:
        return self.flags & KIND_MASK

    @property
    def end(self) -> int:
        return self.offset + HEAD.size + len(self.payload) + LINK_SIZE


def first_link() -> bytes:
    return sha256(HEADER).digest()


def pack(chain: bytes, flags: int, payload: bytes) -> tuple[bytes, bytes]:
    """The frame's bytes, and the chain after it."""
    framed = HEAD.pack(len(payload), flags) + payload
    chain = sha256(chain + framed).digest()
    return framed + chain[:LINK_SIZE], chain


def context(chain: bytes, flags: int) -> bytes:
    """What a frame's encryption ties it to. The index is read before any chain is known."""
    return (b"" if flags & KIND_MASK == INDEX else chain) + bytes([flags])


def pack_keys(payload: bytes) -> bytes:
    """The frame of wrapped keys. It is outside the chain and its offsets, so that a rotation changes no digest."""
    return pack(b"", KEYS, payload)[0]


def read_keys(file: BinaryIO, name: object) -> bytes | None:
    """The payload of that frame, which follows the header if the run is encrypted."""
    file.seek(len(HEADER))
    head = file.read(HEAD.size)
    if head[4:] != bytes([KEYS]):
        return None
    rest = file.read(min(HEAD.unpack(head)[0], MAX_KEYS) + LINK_SIZE)
    if pack_keys(rest[:-LINK_SIZE]) != head + rest:
        raise damaged(name, "its wrapped keys were changed or cut off")
    return rest[:-LINK_SIZE]


def damaged(name: object, detail: str) -> RunDamagedError:
    return RunDamagedError(f"{name} is damaged ({detail}); restore it from a copy, or delete it")


def check_header(file: BinaryIO, name: object) -> None:
    file.seek(0)
    header = file.read(len(HEADER))
    if len(header) < len(HEADER) or not header.startswith(MAGIC):
        if MAGIC.startswith(header[: len(MAGIC)]):
            raise _unbegun(name)
        if sum(ours == theirs for ours, theirs in zip(MAGIC, header, strict=False)) >= len(MAGIC) - 2:
            raise damaged(name, "its first bytes were changed")
        raise RunFileError(f"{name} is not an Unspool run file; give a .spool file, or a run from `unspool runs`")
    version = int.from_bytes(header[len(MAGIC) :], "big")
    if version > VERSION:
        raise RunFileError(
            f"{name} is in run format {version}, and this Unspool reads up to {VERSION}; upgrade Unspool"
        )
    if version < 1:
        raise damaged(name, "its format version is 0")
    _check_begun(file, name)


def _check_begun(file: BinaryIO, name: object) -> None:
    """Other damage is left to the chain."""
    while len(head := file.read(HEAD.size)) == HEAD.size:
        length, flags = HEAD.unpack(head)
        if length > MAX_FRAME or flags & KIND_MASK not in (KEYS, LABEL, DATA, EVENTS):
            return
        file.seek(length + LINK_SIZE - 1, SEEK_CUR)
        if file.read(1) and flags & KIND_MASK == EVENTS:
            return
    file.seek(max(file.seek(0, SEEK_END) - SEAL_SIZE, 0))
    if file.read(HEAD.size) != HEAD.pack(SEAL_PAYLOAD.size, SEAL):
        raise _unbegun(name)


def _unbegun(name: object) -> RunUnbegunError:
    return RunUnbegunError(
        f"{name} ends before its first event (its recorder was stopped, or the file is damaged);"
        " restore it from a copy, or delete it"
    )


def read_frames(file: BinaryIO, name: object, offset: int, end: int, shift: int = 0) -> Iterator[Frame]:
    """The whole frames between `offset` and `end`, which lie `shift` bytes further on, with their chain unchecked."""
    while offset + HEAD.size <= end:
        file.seek(offset + shift)
        head = file.read(HEAD.size)
        if len(head) < HEAD.size:
            return
        length, flags = HEAD.unpack(head)
        if length > MAX_FRAME:
            raise damaged(name, f"the frame at byte {offset} claims {length} bytes")
        rest = file.read(min(length + LINK_SIZE, end - offset - HEAD.size))
        if len(rest) < length + LINK_SIZE:
            return
        frame = Frame(offset, flags, rest[:length])
        yield frame
        offset = frame.end
