"""Base64 and hex inside a text."""

from __future__ import annotations

import base64
import binascii
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from unspool.analysis.redaction.decoding import binary
from unspool.analysis.redaction.edits import Edit, applied

if TYPE_CHECKING:
    from unspool.analysis.redaction.decoding.scanner import Scanner

_RUN = re.compile(
    r"(?<![\w+/-])(?:(?:(?:[A-Za-z0-9+/]{76}|[A-Za-z0-9+/]{64})\r?\n){1,}+(?:[A-Za-z0-9+/]++={0,2}(?=[\r\n\"']|\Z))?"
    r"|[\w+/-]{8,}+={0,2})",
    re.ASCII,
)
_PART = re.compile(r"[A-Za-z0-9+]{12,}={0,2}")
_HEX = re.compile(r"(?:[0-9a-fA-F]{2}){8,}")
_MIXED = re.compile(r"[a-z0-9][A-Z]|[A-Z]{2}[a-z0-9]")  # as no word is
_SHORTEST_BLOB = 128  # bytes; ids and hashes are shorter, and are left as they are


def edits(scanner: Scanner, text: str, *, blanking: bool) -> Iterator[Edit[str]]:
    for run in _RUN.finditer(text):
        written = run[0].rstrip()
        if (new := _redacted(scanner, written, blanking)) is not None:
            if new != written:
                yield Edit(run.start(), run.start() + len(written), new)
            continue
        for part in _PART.finditer(text, *run.span()):  # in a path, or after a prefix
            if part[0] != written and (new := _redacted(scanner, part[0], blanking)) not in (None, part[0]):
                yield Edit(*part.span(), new or "")


def _redacted(scanner: Scanner, written: str, blanking: bool) -> str | None:
    """None if it does not seem to encode anything."""
    if not written.strip("A="):  # it was blanked before
        return written
    if _HEX.fullmatch(written):
        new = _content(scanner, bytes.fromhex(written), blanking and not written.isdigit())
        return None if new is None else new.hex().upper() if written.isupper() else new.hex()
    if not _MIXED.search(written):
        return None
    lines = written.split()
    digits = "".join(lines).rstrip("=")
    try:
        data = base64.urlsafe_b64decode(digits + "==")
    except binascii.Error:
        return None
    if (new := _content(scanner, data, blanking)) is None or new == data:
        return None if new is None else written
    is_for_urls = "-" in digits or "_" in digits or (digits.startswith("eyJ") and len(written) % 4 != 0)
    again = (base64.urlsafe_b64encode if is_for_urls else base64.b64encode)(new).decode()
    again = again.rstrip("=") if len(digits) % 4 and not written.endswith("=") else again
    if len(lines) == 1:
        return again
    line_end, width = "\r\n" if "\r" in written else "\n", len(lines[0])
    return line_end.join(again[at : at + width] for at in range(0, len(again), width))


def _content(scanner: Scanner, data: bytes, blanking: bool) -> bytes | None:
    is_a_blob = len(data) >= _SHORTEST_BLOB or binary.has_signature(data)
    if binary.is_clean_text(data) or (is_a_blob and blanking):
        return applied(data, scanner.data(data))
    if not is_a_blob and re.search(rb"[ -~]{12}", data):  # such as a cursor, with an address among its bytes
        text = data.decode("latin-1")
        if found := scanner.finder.in_text(text):
            return applied(text, found).encode("latin-1")
    return None
