"""An open run file as a row of frames, each checked against the hash chain and decrypted. Nothing here knows events."""

from __future__ import annotations

import os
import struct
import threading
import zlib
from collections.abc import Container, Iterator
from contextlib import contextmanager
from functools import cached_property
from hashlib import sha256
from typing import Self

from unspool.model.errors import RunFileError, RunLockedError
from unspool.store import frames
from unspool.store.frames import Frame
from unspool.store.keys import keyring
from unspool.store.keys.data_key import DataKey, Envelope, Protection
from unspool.store.writer import Position

_EVERY_KIND = range(frames.KIND_MASK + 1)
_FIRST_BLOCK, _LARGEST_BLOCK = 8 << 10, 1 << 20  # each read is twice the last, so that a header costs one small one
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


class ChainedFile:
    """The file as it stood when it was opened. Many threads may read it at once."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.fspath(path)
        try:
            self._file = _open(self.path, "rb")
        except OSError as error:
            raise RunFileError(f"cannot read {self.path} ({error.strerror}); check the path and its rights") from None
        self._lock = threading.RLock()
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

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Report a failure to make sense of what was read as damage to the file."""
        try:
            yield
        except _MALFORMED as error:
            detail = str(error) if type(error) is ValueError else "it holds a malformed record"
            raise frames.damaged(self.path, detail) from error
        except MemoryError:
            raise RunFileError(f"{self.path} unpacks to more than fits in memory; allow it more") from None

    def plain_frames(self) -> Iterator[Frame]:
        """Checked and decrypted, but not inflated."""
        with self.reading():
            yield from self._frames(_EVERY_KIND)

    def _frames(self, kinds: Container[int], at: Position | None = None) -> Iterator[Frame]:
        """Decrypted. Each is tied to the chain before it, so with the key even a recomputed chain shows."""
        key = self.key
        stored = self._stored_frames(_EVERY_KIND if key else kinds, at or Position())
        return (frame for frame in _decrypted(stored, key) if frame.kind in kinds) if key else stored

    def _stored_frames(self, kinds: Container[int], at: Position) -> Iterator[Frame]:
        """Those of these kinds, with all between them checked too. At the end, `at` is after the last whole one.

        A long run has a frame for each event, so the cost for each frame decides how fast anything is read.
        """
        head, link, unpack, mask = frames.HEAD.size, frames.LINK_SIZE, frames.HEAD.unpack_from, frames.KIND_MASK
        encrypted = frames.ENCRYPTED if self.envelope else 0
        usual = {kind | restart | encrypted for kind in frames.CONTENT for restart in (0, frames.RESTART)}
        offset, chain, block, start, ahead = at.offset, at.chain, b"", 0, _FIRST_BLOCK
        while True:
            length, flags = unpack(block, start) if start + head <= len(block) else (0, 0)
            if length > frames.MAX_FRAME:
                raise ValueError(f"the frame at byte {offset} claims {length} bytes")
            end = start + head + length
            if end + link > len(block):
                had, wanted = len(block) - start, min(head + length + link + ahead, self._size - offset)
                block, start = os.pread(self.fileno(), max(wanted, 0), offset + self._shift), 0
                if len(block) <= had:
                    break
                ahead = min(2 * ahead, _LARGEST_BLOCK)
                continue
            before, chain = chain, sha256(chain + block[start:end]).digest()
            if not block.startswith(chain[:link], end):
                raise ValueError(f"its hash chain breaks at byte {offset}")
            if flags not in usual:
                self._check_unusual(Frame(offset, flags, block[start + head : end], before))
            if flags & mask in kinds:
                yield Frame(offset, flags, block[start + head : end], before)
            offset, start = offset + head + length + link, end + link
            if flags & mask == frames.SEAL:
                if offset != self._size:
                    raise ValueError("something was added after its seal")
                at.offset, at.chain = offset, chain
                return
        # A damaged length makes the frames seem to stop early; the seal at the end gives that away.
        if self._seal_offset is not None:
            raise ValueError("its frames do not lead to its seal")
        at.offset, at.chain = offset, chain

    def _check_unusual(self, frame: Frame) -> None:
        if frame.flags & ~frames.KNOWN_BITS:
            raise RunFileError(f"{self.path} uses a feature of a newer Unspool; upgrade Unspool")
        if frame.kind in frames.CONTENT:
            raise ValueError("part of it is not encrypted" if self.envelope else "its wrapped keys are missing")
        if frame.kind == frames.SEAL:
            _, chain = frames.SEAL_PAYLOAD.unpack(frame.payload)
            if chain != frame.chain or frame.flags != frames.SEAL:
                raise ValueError("its seal does not match its content")

    def _unchecked_frame(self, offset: int, kind: int, otherwise: str) -> Frame:
        with self._lock:
            frame = next(frames.read_frames(self._file, self.path, offset, self._size, self._shift), None)
        if frame is None or frame.kind != kind:
            raise ValueError(otherwise)
        return frame

    @cached_property
    def _seal_offset(self) -> int | None:
        offset = self._size - frames.SEAL_SIZE
        head = os.pread(self.fileno(), frames.HEAD.size, max(offset, 0) + self._shift)
        return offset if offset > 0 and head == frames.HEAD.pack(frames.SEAL_PAYLOAD.size, frames.SEAL) else None

    def _index_frame(self, seal_offset: int) -> Frame:
        astray = "its seal does not lead to its index"
        offset, _ = frames.SEAL_PAYLOAD.unpack(self._unchecked_frame(seal_offset, frames.SEAL, astray).payload)
        return self._unchecked_frame(min(offset, seal_offset), frames.INDEX, astray)

    def _label_frame(self) -> Frame:
        """The one after the index, or else the first frame."""
        offset = len(frames.HEADER) if self._seal_offset is None else self._index_frame(self._seal_offset).end
        return self._unchecked_frame(offset, frames.LABEL, "it has no label")


def _decrypted(stored: Iterator[Frame], key: DataKey) -> Iterator[Frame]:
    for frame in stored:
        if frame.flags & frames.ENCRYPTED:
            frame = frame._replace(payload=key.decrypt(frame.payload, frames.context(frame.chain, frame.flags)))
        yield frame
