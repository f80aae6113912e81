"""Changes to a text or to bytes, kept as places so that offsets into the original can be moved along."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import AnyStr, Generic, NamedTuple


class Edit(NamedTuple, Generic[AnyStr]):
    start: int
    end: int
    new: AnyStr


def applied(old: AnyStr, edits: Sequence[Edit[AnyStr]]) -> AnyStr:
    """The edits are in order, and do not overlap."""
    pieces: list[AnyStr] = []
    at = 0
    for start, end, new in edits:
        pieces += [old[at:start], new]
        at = end
    pieces.append(old[at:])
    return old[:0].join(pieces)


def shifted(edits: Iterable[Edit[AnyStr]], by: int) -> list[Edit[AnyStr]]:
    return [Edit(start + by, end + by, new) for start, end, new in edits]


def disjoint(edits: Iterable[Edit[str]]) -> list[Edit[str]]:
    """In order. One that lies inside another gives way, and one that sticks out keeps the rest of its place."""
    kept: list[Edit[str]] = []
    for edit in sorted(edits, key=lambda each: (each.start, -each.end)):
        if not kept or edit.start >= kept[-1].end:
            kept.append(edit)
        elif edit.end > kept[-1].end:
            kept.append(edit._replace(start=kept[-1].end))
    return kept


def resized(sizes: Iterable[int], edits: Sequence[Edit[bytes]]) -> list[int]:
    """The sizes of consecutive pieces after the edits. A cut inside an edit stays as far into it as it can."""
    starts = [edit.start for edit in edits]
    growth = list(accumulate((len(new) - end + start for start, end, new in edits), initial=0))

    def moved(offset: int) -> int:
        before = bisect_left(starts, offset)
        if before and offset < (edit := edits[before - 1]).end:
            return edit.start + growth[before - 1] + min(offset - edit.start, len(edit.new))
        return offset + growth[before]

    return [end - start for start, end in pairwise(map(moved, accumulate(sizes, initial=0)))]


def by_piece(pieces: Sequence[str], edits: Iterable[Edit[str]]) -> Iterator[tuple[int, Edit[str]]]:
    """Edits of the joined pieces, as edits of each. A value that spans several goes whole into the first."""
    starts = list(accumulate(map(len, pieces), initial=0))
    for start, end, new in edits:
        first = bisect_right(starts, start) - 1
        for number in range(first, bisect_left(starts, end)):
            base = starts[number]
            if pieces[number]:
                yield number, Edit(max(start - base, 0), min(end, starts[number + 1]) - base, new * (number == first))


def encoded(text: str, edits: Iterable[Edit[str]], encode: Callable[[str], bytes]) -> list[Edit[bytes]]:
    """Edits of a text, as edits of the bytes that it was decoded from."""
    moved, at, offset = [], 0, 0
    for start, end, new in edits:
        first = offset + len(encode(text[at:start]))
        at, offset = end, first + len(encode(text[start:end]))
        moved.append(Edit(first, offset, encode(new)))
    return moved
