"""The zip around a packet's parts.

`zipfile` passes over bytes before, between and after the entries, and over a directory that disagrees with them,
so two tools could see two packets in one file. This reader accounts for every byte.
"""

from __future__ import annotations

import stat
import struct
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from unspool.experiments.audit.findings import Change, Finding

ENTRY_MARK = b"PK\x03\x04"
MAX_SIZE = 512 << 20

_MAX_ENTRIES = 64
# Packets are written uncompressed. One that was zipped again may unpack to this much, or to so many times its size.
_FREE_ROOM, _MAX_RATIO = 16 << 20, 100

_DIRECTORY_MARK, _END_MARK, _DESCRIPTOR_MARK = b"PK\x01\x02", b"PK\x05\x06", b"PK\x07\x08"
_HEAD = struct.Struct("<5H3IH")  # what an entry and its line in the directory both say
_LINE = struct.Struct("<4H2I")  # sizes of the extra field and the comment; disk; two kinds of attributes; offset
_SUMS = struct.Struct("<3I")
_END = struct.Struct("<4H2IH")
_SHORT = struct.Struct("<H")
_STORED, _DEFLATED = 0, 8
_SUMS_FOLLOW = 0x08
_HARMLESS_FLAGS = 0x06 | _SUMS_FOLLOW | 0x800  # how hard it was compressed; names in UTF-8
_HARMLESS_EXTRAS = (0x000A, 0x5455, 0x5855, 0x7855, 0x7875)  # times and owners; others can rename an entry
_VERSION, _MADE_ON_UNIX, _FIRST_DAY, _FOLDER = 20, 3 << 8, 0x21, 0x10


class _Head(NamedTuple):
    version: int
    flags: int
    method: int
    time: int
    date: int
    crc: int
    packed_size: int
    size: int
    name_size: int


@dataclass
class Unzipped:
    """`entries` are those that could be read, in order. If the file `is_cut`, there may have been more."""

    entries: list[tuple[str, bytes]] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    is_cut: bool = False
    is_unreadable: bool = False
    is_repacked: bool = False


def pack(parts: Iterable[tuple[str, bytes]]) -> bytes:
    """The same parts always give the same bytes."""
    entries, lines, offset = list[bytes](), list[bytes](), 0
    for name, content in parts:
        title, size = name.encode("latin-1"), len(content)
        head = _HEAD.pack(_VERSION, 0, _STORED, 0, _FIRST_DAY, zlib.crc32(content), size, size, len(title))
        rest = _LINE.pack(0, 0, 0, 0, (stat.S_IFREG | 0o600) << 16, offset)
        lines.append(_DIRECTORY_MARK + _SHORT.pack(_MADE_ON_UNIX | _VERSION) + head + rest + title)
        entries += [ENTRY_MARK + head + _SHORT.pack(0) + title, content]
        offset += len(entries[-2]) + size
    end = _END.pack(0, 0, len(lines), len(lines), sum(map(len, lines)), offset, 0)
    return b"".join([*entries, *lines, _END_MARK, end])


def unpack(data: bytes) -> Unzipped:
    reader = _Reader(data)
    unzipped = reader.unzipped
    try:
        reader.read()
    except EOFError:
        unzipped.is_cut = True
        reader.find("cut off", f"the packet is cut off {reader.where}")
    except (ValueError, zlib.error) as error:
        unzipped.is_unreadable = True
        reader.find("changed", f"the packet cannot be read {reader.where}: {error}")
    if not unzipped.findings and data != (written := pack(unzipped.entries)):
        # A tool that zips anew leaves its mark on every entry.
        unzipped.is_repacked = len(data) != len(written) or _differ_in(data, written, len(unzipped.entries))
        if not unzipped.is_repacked:
            reader.find("changed", "the zip's directory was changed")
    return unzipped


def _differ_in(one: bytes, other: bytes, count: int) -> bool:
    """Whether so many bytes differ. Each difference shows in the directory, which is at the end."""
    tail = _MAX_ENTRIES * 1024
    return sum(a != b for a, b in zip(one[-tail:], other[-tail:], strict=True)) >= count


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.unzipped = Unzipped()
        self.where = "at its start"
        self._data, self._at = data, 0
        self._room = min(MAX_SIZE, max(_FREE_ROOM, _MAX_RATIO * len(data)))
        self._seen: list[tuple[_Head, str, int]] = []

    def find(self, change: Change, text: str, part: str | None = None) -> None:
        self.unzipped.findings.append(Finding(change, text, part))

    def read(self) -> None:
        self._at = start = max(self._data.find(ENTRY_MARK), 0)
        if start:
            self.find("added", f"the packet begins with {start:,} bytes that are no part of it")
        while self._data.startswith(ENTRY_MARK, self._at):
            if len(self._seen) == _MAX_ENTRIES:
                raise ValueError(f"it has more than {_MAX_ENTRIES} parts")
            self._entry()
        directory = self._at
        for head, name, offset in self._seen:
            self._line(head, name, (offset, offset - start))
        self._expect(_END_MARK)
        count, size = len(self._seen), self._at - len(_END_MARK) - directory
        *said, comment = _END.unpack(self._take(_END.size))
        if said not in ([0, 0, count, count, size, place] for place in (directory, directory - start)):
            self.find("changed", "the end of the zip's directory was changed")
        if rest := len(self._data) - self._at:
            self.find("added", f"the packet ends with {rest:,} bytes that are no part of it")
        elif comment:
            self.find("changed", "the end of the zip's directory was changed")

    def _entry(self) -> None:
        offset = self._at
        self._expect(ENTRY_MARK)
        head = _Head(*_HEAD.unpack(self._take(_HEAD.size)))
        (extra_size,) = _SHORT.unpack(self._take(_SHORT.size))
        name = self._take(head.name_size).decode("latin-1")[:200]
        self.where = f"in {name}"
        is_plain = _is_harmless(self._take(extra_size)) and not head.flags & ~_HARMLESS_FLAGS
        begin = self._at
        content = self._content(head)
        sums = zlib.crc32(content), self._at - begin, len(content)
        said = head.crc, head.packed_size, head.size
        if head.flags & _SUMS_FOLLOW:
            self._at += len(_DESCRIPTOR_MARK) * self._data.startswith(_DESCRIPTOR_MARK, self._at)
            said = _SUMS.unpack(self._take(_SUMS.size))
        if said != sums:
            self.find("changed", f"{name} does not fit the zip's checksum", name)
        if not is_plain:
            self.find("changed", f"the zip's record of {name} has fields that no packet has", name)
        self._seen.append((head._replace(crc=said[0], packed_size=said[1], size=said[2]), name, offset))
        self.unzipped.entries.append((name, content))
        self.where = f"after {name}"

    def _content(self, head: _Head) -> bytes:
        if head.method == _STORED:
            return self._take(head.packed_size)
        if head.method != _DEFLATED:
            raise ValueError("it is packed in an unknown way")
        stream = zlib.decompressobj(-15)
        content = b"" if head.size > self._room else stream.decompress(self._data[self._at :], self._room + 1)
        if max(head.size, len(content)) > self._room:
            raise ValueError(f"it unpacks to more than the {self._room >> 20} MiB that a packet of this size may")
        if not stream.eof:
            raise EOFError
        self._room -= len(content)
        self._at = len(self._data) - len(stream.unused_data)
        return content

    def _line(self, head: _Head, name: str, offsets: tuple[int, int]) -> None:
        self._expect(_DIRECTORY_MARK)
        self.where = "in the zip's directory"
        self._take(_SHORT.size)
        said = _Head(*_HEAD.unpack(self._take(_HEAD.size)))
        extra_size, comment_size, disk, _, attributes, offset = _LINE.unpack(self._take(_LINE.size))
        title, extra = self._take(said.name_size).decode("latin-1")[:200], self._take(extra_size)
        self._take(comment_size)
        is_a_file = stat.S_IFMT(attributes >> 16) in (0, stat.S_IFREG) and not attributes & _FOLDER
        is_plain = is_a_file and _is_harmless(extra) and not comment_size and not disk
        if (said, title) != (head, name) or offset not in offsets or not is_plain:
            self.find("changed", f"the zip's directory does not fit {name}", name)

    def _expect(self, mark: bytes) -> None:
        if self._take(len(mark)) != mark:
            raise ValueError(f"byte {self._at - len(mark):,} begins nothing that belongs there")

    def _take(self, size: int) -> bytes:
        if self._at + size > len(self._data):
            raise EOFError
        self._at += size
        return self._data[self._at - size : self._at]


def _is_harmless(extra: bytes) -> bool:
    while len(extra) >= 4:
        kind, size = struct.unpack_from("<2H", extra)
        if kind not in _HARMLESS_EXTRAS or size > min(32, len(extra) - 4) or len(extra) > 128:
            return False
        extra = extra[4 + size :]
    return not extra
