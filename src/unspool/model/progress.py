"""How long work says how far it is, without knowing whether anybody is looking."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sized
from contextvars import ContextVar
from typing import TypeVar

_Item = TypeVar("_Item")

listener: ContextVar[Callable[[str], object] | None] = ContextVar("listener", default=None)


def counting(items: Iterable[_Item], what: str) -> Iterator[_Item]:
    """The items, each announced as in "redacting run 3 of 40", where `what` is "redacting run"."""
    tell, total = listener.get(), f" of {len(items):,}" if isinstance(items, Sized) else ""
    for number, item in enumerate(items, 1):
        if tell:
            tell(f"{what} {number:,}{total}")
        yield item
