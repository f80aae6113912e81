"""Lengths of time as people write them in settings and options, such as `30min` or `1.5d`."""

from __future__ import annotations

import re

# No "m": months taken for minutes would empty a store.
_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86400, "w": 7 * 86400, "y": 365.25 * 86400}
_WRITTEN = re.compile(rf"(\d+(?:\.\d+)?) ?({'|'.join(_SECONDS)})")


def seconds_in(text: str) -> float | None:
    """None if it is no length of time."""
    found = _WRITTEN.fullmatch(text)
    return float(found[1]) * _SECONDS[found[2]] if found else None
