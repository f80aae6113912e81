"""Bytes: a text in some encoding, a form with several parts, AWS's frames, or something that cannot be read."""

from __future__ import annotations

import base64
import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from unspool.analysis.redaction.decoding import documents, sqlite
from unspool.analysis.redaction.edits import Edit, applied, encoded, resized, shifted
from unspool.model import event_frames
from unspool.store.streams import split

if TYPE_CHECKING:
    from unspool.analysis.redaction.decoding.scanner import Scanner

_SIGNATURE = re.compile(
    rb"(?P<image>\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP)|(?P<audio>RIFF....WAVE|ID3[\2-\4]|OggS\0|fLaC[\0\x80])"
    rb"|(?P<document>%PDF-)|(?P<archive>\x1f\x8b\x08|PK\x03\x04|\x28\xb5\x2f\xfd|BZh\d1AY|\xfd7zXZ)"
    rb"|(?P<database>SQLite format 3\0)",
    re.DOTALL,
)
_TEXT_BYTES = bytes([*range(7, 14), 27, *range(32, 127), *range(128, 256)])
_BOUNDARY = re.compile(rb"(--[!-~]{1,80})\r\n(?=(?i:content-))")
_WRAPPED = re.compile(rb'"bytes"\s*:\s*"((?:[A-Za-z0-9+/]{4})*+(?:[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?)"')
_WIDE = {codecs.BOM_UTF32_LE: "utf-32-le", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


def has_signature(data: bytes) -> bool:
    return _SIGNATURE.match(data) is not None


def is_clean_text(data: bytes) -> bool:
    with suppress(UnicodeDecodeError):
        return bool(data.decode()) and not data.translate(None, _TEXT_BYTES)
    return False


def edits(scanner: Scanner, data: bytes) -> list[Edit[bytes]]:
    if event_frames.is_framed(data):
        return list(_in_frames(scanner, data))
    if data.startswith(sqlite.MAGIC) and (database := sqlite.rebuilt(scanner, data)) is not None:
        return [Edit(0, len(data), database)]
    if boundary := _BOUNDARY.match(data):
        return list(_in_parts(scanner, data, boundary[1]))
    return _in_content(scanner, data)


def _in_content(scanner: Scanner, data: bytes) -> list[Edit[bytes]]:
    if (encoding := _encoding_of(data)) is None:
        return _blanked(scanner, data)
    text = data.decode(encoding, "surrogateescape")
    return encoded(text, scanner.text(text), lambda piece: piece.encode(encoding, "surrogateescape"))


def _encoding_of(data: bytes) -> str | None:
    for mark, encoding in _WIDE.items():
        if data.startswith(mark):
            with suppress(UnicodeDecodeError):
                return data.decode(encoding) and encoding
    controls = len(data.translate(None, _TEXT_BYTES))
    if has_signature(data) or controls > len(data) / 20:
        return None
    if not (invalid := data.decode(errors="replace").count("\ufffd") - data.count("\ufffd".encode())):
        return "utf-8"
    if controls > len(data) / 200 or invalid > 3 + len(data) / 4:
        return None
    return "latin-1" if data.decode(errors="ignore").isascii() else "utf-8"


def _blanked(scanner: Scanner, data: bytes) -> list[Edit[bytes]]:
    """Zeros of the same length, which a program can pass along, also as base64."""
    if scanner.finder.keeps_binary or not data.strip(b"\0"):
        return []
    signature = _SIGNATURE.match(data)
    scanner.finder.note_dropped((signature and signature.lastgroup) or "binary", data)
    return [Edit(0, len(data), bytes(len(data)))]


def _in_parts(scanner: Scanner, data: bytes, boundary: bytes) -> Iterator[Edit[bytes]]:
    at = len(boundary)
    for part in data[at:].split(b"\r\n" + boundary):
        head, gap, content = part.partition(b"\r\n\r\n")
        yield from shifted(_in_content(scanner, head), at)
        if scanner.finder.reads_documents and (name := re.search(rb'; name="([^"]+)"\Z', head)):
            scanner.finder.read_document({name[1].decode("latin-1"): content[:1000].decode(errors="replace")})
        yield from shifted(_in_content(scanner, content), at + len(head) + len(gap))
        at += len(part) + 2 + len(boundary)


def _in_frames(scanner: Scanner, data: bytes) -> Iterator[Edit[bytes]]:
    frames = list(event_frames.whole_frames(data))
    payloads = [data[frame.payload_start : frame.payload_end] for frame in frames]
    wrappers = [_WRAPPED.search(payload) for payload in payloads]
    events = [
        base64.b64decode(wrapper[1]) if wrapper else payload
        for payload, wrapper in zip(payloads, wrappers, strict=True)
    ]
    for frame, payload, wrapper, old, new in zip(
        frames, payloads, wrappers, events, _events(scanner, events), strict=True
    ):
        if new != old:
            new_payload = applied(payload, [Edit(*wrapper.span(1), base64.b64encode(new))]) if wrapper else new
            yield Edit(frame.start, frame.end, event_frames.with_payload(data, frame, new_payload))
    end = frames[-1].end if frames else 0
    yield from shifted(_blanked(scanner, data[end:]), end)  # a frame that was cut short


def _events(scanner: Scanner, events: list[bytes]) -> list[bytes]:
    if not all(is_clean_text(event) or not event for event in events):
        return [applied(event, _in_content(scanner, event)) for event in events]
    texts = [event.decode() for event in events]
    whole = "".join(texts)
    found = encoded(whole, documents.in_events(scanner, texts), str.encode)
    return split(applied(b"".join(events), found), resized(map(len, events), found))
