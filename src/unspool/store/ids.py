"""Runs' ids, which sort by time, and those that a folder holds."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator
from heapq import nlargest
from itertools import islice

from unspool.model.ids import RUN_ID, id_from

SUFFIX = ".spool"
SURE_PREFIX = 6  # no name is this much of an id by chance, so the runs' names need not be read

_FIRST_FEW = 256  # more than a usual listing shows

_last_millisecond = 0


def new_id() -> str:
    global _last_millisecond
    _last_millisecond = max(_last_millisecond + 1, time.time_ns() // 1_000_000)
    return id_from(_last_millisecond, os.urandom(4))


def newest_first(ids: Iterable[str]) -> list[str]:
    """Files copied in under other names come last."""
    return sorted(sorted(ids, reverse=True), key=_is_made_here, reverse=True)


def exceed(files: Iterable[str], count: int) -> bool:
    """Whether more than `count` of these are runs."""
    return next(islice(_ids_of(files), count, None), None) is not None


class Ids:
    """The runs in a folder, newest first, from one reading of it.

    That reading is never cached, so it cannot be stale. Sorting a large store costs several times as much, and is
    left until somebody goes beyond the first few.
    """

    def __init__(self, folder: os.PathLike[str]) -> None:
        try:
            self._files = os.listdir(folder)
        except FileNotFoundError:
            self._files = []

    def __iter__(self) -> Iterator[str]:
        first = list(filter(_is_made_here, _ids_of(nlargest(_FIRST_FEW, self._files))))
        yield from first
        yield from newest_first(_ids_of(self._files))[len(first) :]

    def __bool__(self) -> bool:
        return self.exceeds(0)

    def exceeds(self, count: int) -> bool:
        return exceed(self._files, count)

    @property
    def at_most(self) -> int:
        """A bound on their number, which costs nothing."""
        return len(self._files)

    def beginning_with(self, prefix: str) -> list[str]:
        files = [name for name in self._files if name.startswith(prefix)]
        return newest_first(each for each in _ids_of(files) if each.startswith(prefix))

    def other_than(self, files: Iterable[str] = ()) -> set[str]:
        """All but those with these names of files."""
        rest = set(self._files)
        rest.difference_update(files)
        return set(_ids_of(rest))


def _ids_of(files: Iterable[str]) -> Iterator[str]:
    return (name[: -len(SUFFIX)] for name in files if name.endswith(SUFFIX) and not name.startswith("."))


def _is_made_here(run_id: str) -> bool:
    return bool(RUN_ID.fullmatch(run_id))
