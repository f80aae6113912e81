"""Many texts looked for at once, in time that does not grow with their number: Aho and Corasick's automaton."""

from __future__ import annotations

import re
from collections.abc import Iterator

from unspool.analysis.redaction.detectors import UNSPACED

WORD = re.compile(rf"[^\W0-9_{UNSPACED}]+|[0-9]+|[{UNSPACED}]")
_TOKEN = re.compile(rf"{WORD.pattern}|.", re.DOTALL)


class Lexicon:
    """It steps by words and not by letters, so no text is found in the middle of a word or a number."""

    def __init__(self) -> None:
        self._next: dict[tuple[int, str], int] = {}  # state 0 is the start
        self._levels: list[list[tuple[int, str]]] = []  # the keys of `_next`, by their distance from the start
        self._texts: dict[int, str] = {}
        self._first_words: set[str] = set()
        self._fallback: dict[int, int] = {}  # the state of the longest ending
        self._shorter: dict[int, int] = {}  # and of the longest that is a whole text

    def add(self, text: str) -> None:
        """It has at least one word."""
        state = 0
        for level, token in enumerate(_TOKEN.findall(text)):
            if (state, token) not in self._next:
                self._next[state, token] = len(self._next) + 1
                self._levels += [[]] if level == len(self._levels) else []
                self._levels[level].append((state, token))
            state = self._next[state, token]
        self._texts[state], self._fallback = text, {}
        self._first_words.add(next(WORD.finditer(text))[0])

    def find(self, text: str) -> Iterator[tuple[int, Iterator[str]]]:
        """Each offset at which some end, with those that do, longest first."""
        if not self._texts or self._first_words.isdisjoint(WORD.findall(text)):
            return
        if not self._fallback:
            self._link()
        state = end = 0
        for token in _TOKEN.findall(text):
            state, end = self._after(state, token), end + len(token)
            if state and (state in self._texts or self._shorter[state]):
                yield end, self._ending_at(state)

    def _after(self, state: int, token: str) -> int:
        while state and (state, token) not in self._next:
            state = self._fallback[state]
        return self._next.get((state, token), 0)

    def _ending_at(self, state: int) -> Iterator[str]:
        while state:
            if state in self._texts:
                yield self._texts[state]
            state = self._shorter[state]

    def _link(self) -> None:
        for level in self._levels:
            for before, token in level:
                state = self._next[before, token]
                fallback = self._fallback[state] = before and self._after(self._fallback[before], token)
                self._shorter[state] = fallback if fallback in self._texts else self._shorter.get(fallback, 0)
