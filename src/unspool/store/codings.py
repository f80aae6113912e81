"""HTTP content codings. A compressed body is decoded before it is stored, to look for credentials."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, cast

from unspool.store.frames import MAX_BODY

Decoder = Callable[[bytes], bytes]

_OPTIONAL = {"br": ("brotli", "brotlicffi"), "zstd": ("compression.zstd", "backports.zstd", "zstandard")}


def is_standard(coding: str) -> bool:
    """Whether every Python can decode it."""
    return coding in ("gzip", "x-gzip", "deflate")


def is_bounded(coding: str) -> bool:
    """Whether each decoder in a list such as `gzip, deflate` stops at a limit. Only the standard ones do."""
    return all(is_standard(name.strip()) for name in coding.split(","))


def decode(coding: str, chunks: list[bytes]) -> list[bytes] | None:
    """What each chunk decodes to, or None if there is no decoder here or the body is not as labelled."""
    for name in reversed([part.strip() for part in coding.split(",")]):
        decoder = _decoder(name, b"".join(chunks[:2]))
        if decoder is None:
            return None
        try:
            chunks = [decoder(chunk) for chunk in chunks]
        except Exception:  # each library has its own error
            return None
    return chunks


def gzip(chunks: list[bytes]) -> list[bytes]:
    """A gzip stream that gives back the same pieces."""
    stream = zlib.compressobj(wbits=31)
    packed = [stream.compress(chunk) + stream.flush(zlib.Z_SYNC_FLUSH) for chunk in chunks]
    return [*packed[:-1], b"".join([*packed[-1:], stream.flush()])]


def _decoder(coding: str, start: bytes) -> Decoder | None:
    if coding == "identity":
        return bytes
    if is_standard(coding):
        has_header = start[:1] == b"\x1f" or (start[:1] and start[0] & 0x0F == 8)
        return _Members(partial(zlib.decompressobj, 47 if has_header else -15))
    for name in _OPTIONAL.get(coding, ()):
        try:
            library = import_module(name)
        except ImportError:
            continue
        if coding == "br":
            return cast(Decoder, library.Decompressor().process)
        if name == "zstandard":
            return cast(Decoder, library.ZstdDecompressor().decompressobj(read_across_frames=True).decompress)
        return _Members(library.ZstdDecompressor)
    return None


class _Members:
    """Decodes gzip members or zstd frames, of which a body may have several."""

    def __init__(self, new_stream: Callable[[], Any]) -> None:
        self._new_stream, self._room = new_stream, MAX_BODY
        self._stream = new_stream()

    def __call__(self, chunk: bytes) -> bytes:
        plain = b""
        while chunk:
            if self._stream.eof:
                self._stream = self._new_stream()
            plain += self._stream.decompress(chunk, self._room - len(plain) + 1)
            chunk = self._stream.unused_data
            if len(plain) > self._room:
                raise ValueError("the body decodes to more than can be stored")
        self._room -= len(plain)
        return plain
