"""Run files that never reach the disk: those inside a packet, and the clear copy of an encrypted run."""

from __future__ import annotations

import io
import os
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from unspool.model.errors import RunFileError
from unspool.store import frames
from unspool.store.reader import RunFile


@contextmanager
def memory_file(data: bytes) -> Iterator[str]:
    """A path to these bytes. Where the system has no files in memory, it is that of a file with no name."""
    with open(os.memfd_create("run"), "w+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile() as file:
        file.write(data)
        file.flush()
        yield f"/dev/fd/{file.fileno()}"


@contextmanager
def opened(data: bytes) -> Iterator[RunFile]:
    with memory_file(data) as path, RunFile(path, logged=False) as file, file.reading():
        yield file


def inflates_within(data: bytes, room: int) -> bool:
    """Whether a run's frames do, as far as they can be read. Nothing is parsed or kept."""
    streams = {}
    with suppress(RunFileError, zlib.error, KeyError):
        for frame in frames.read_frames(io.BytesIO(data), "", len(frames.HEADER), len(data)):
            if frame.kind in (frames.EVENTS, frames.DATA) and not frame.flags & frames.ENCRYPTED:
                if frame.flags & frames.RESTART:
                    streams[frame.kind] = zlib.decompressobj(-15)
                room -= len(streams[frame.kind].decompress(frame.payload + frames.SYNC_MARK, room + 1))
                if room < 0:
                    return False
    return True
