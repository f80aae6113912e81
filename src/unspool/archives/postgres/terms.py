"""All that a run can be searched by, as 64-bit hashes for one GIN index.

A time is a term at each of several coarsenesses, so that a range of times is a short list of terms.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from hashlib import blake2b

from unspool.analysis.lineage.usage import Uses
from unspool.model.ids import id_from, millisecond_of

MAX_WORDS = 5000  # different ones, for each run

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # in these scripts, each character counts as a word
_WORD = re.compile(f"[{_UNSPACED}]|[^\\W_{_UNSPACED}]{{1,64}}")
_SHIFTS = (0, 4, 8, 12, 16, 20, 24)
_TICK_LETTERS, _TICK_BITS = 6, 12  # the first letters of an id change every 2 ** 12 milliseconds
_MINUTE, LAST_MINUTE = 64, (1 << 27) - 1  # up to the year 2242
_DIGEST_START = 7


def hashed(*parts: str) -> int:
    return int.from_bytes(blake2b(json.dumps(parts).encode(), digest_size=8).digest(), signed=True)


class Terms:
    """Each project has terms of its own, and so have its redacted copies under each set of `rules`."""

    def __init__(self, project: str, rules: str = "") -> None:
        self.project, self.is_copy = project, bool(rules)
        self._salt = f"{project} {rules}"

    def one(self, kind: str, text: object) -> int:
        data = f"{self._salt} {kind} {text}".encode(errors="surrogatepass")
        return int.from_bytes(blake2b(data, digest_size=8).digest(), signed=True)

    def each(self, kind: str, texts: Iterable[object]) -> list[int]:
        return [self.one(kind, text) for text in texts]

    def tag(self, key: str, value: str | None) -> int:
        return self.one("tag", json.dumps([key, value]))

    def at(self, kind: str, number: int) -> list[int]:
        return [self.one(kind, (shift, number >> shift)) for shift in _SHIFTS]

    def between(self, kind: str, low: int, high: int) -> list[int]:
        """A run has one of these exactly if its number is from `low` to `high`."""
        found = []
        while low <= high:
            shift = max(each for each in _SHIFTS if low % (1 << each) == 0 and low + (1 << each) - 1 <= high)
            found.append(self.one(kind, (shift, low >> shift)))
            low += 1 << shift
        return found


def words_in(texts: Iterable[str]) -> list[str]:
    """The first `MAX_WORDS` different ones. Text beyond them is not asked for."""
    found: dict[str, None] = {}
    for text in texts:
        for word in _WORD.finditer(text.casefold()):
            found[word[0]] = None
            if len(found) == MAX_WORDS:
                return list(found)
    return list(found)


def tick_of(run_id: str) -> int:
    return millisecond_of(run_id) >> _TICK_BITS


def id_at(time: datetime) -> str:
    """The start of the ids that were given then."""
    return id_from(int(time.timestamp() * 1000), bytes(4))[:_TICK_LETTERS]


def rounded(low: int, high: int) -> int:
    """Lowered by at most half of the range, so that fewer terms cover it."""
    shift = max(each for each in _SHIFTS if not each or 2 << each <= high - low)
    return low >> shift << shift


def minute_of(time: datetime) -> int:
    return min(max(int(time.timestamp() // _MINUTE), 0), LAST_MINUTE)


def marks_of(uses: Uses) -> set[str]:
    return {mark for _, name, version, digest in uses for mark in (name, version, digest[:_DIGEST_START]) if mark}


def marks_asked(wanted: str) -> Iterator[str]:
    """A run that `has_used` it has one of these among its marks."""
    for start in (0, *(found.end() for found in re.finditer("[:@]", wanted))):
        yield from (wanted[start:], wanted[start:][:_DIGEST_START])
