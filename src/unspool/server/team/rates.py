"""A token bucket for each caller. Each copy of the server keeps its own, on its event loop."""

from __future__ import annotations

from time import monotonic

_BURST = 2  # seconds' worth
_MAX_CALLERS = 10_000


class Rates:
    def __init__(self, per_second: float) -> None:
        self.per_second, self._size = per_second, max(per_second * _BURST, 1)
        self._buckets: dict[str, tuple[float, float]] = {}

    def take(self, caller: str) -> bool:
        now = monotonic()
        left, at = self._buckets.pop(caller, (self._size, now))
        left = min(self._size, left + (now - at) * self.per_second)
        self._buckets[caller] = (left - 1 if left >= 1 else left), now
        if len(self._buckets) > _MAX_CALLERS:
            del self._buckets[next(iter(self._buckets))]
        return left >= 1
