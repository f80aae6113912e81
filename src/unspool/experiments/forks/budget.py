"""The cap on live work. Branches that run side by side share one."""

from __future__ import annotations

import threading

from unspool.experiments.forks.options import RunOptions, Stop
from unspool.model.errors import UnspoolError

BYTES_PER_TOKEN = 4  # for a provider that reports no usage


class Budget:
    def __init__(self, options: RunOptions) -> None:
        self._max_calls, self._max_tokens = options.get("max_calls"), options.get("max_tokens")
        for flag, limit in (("--max-calls", self._max_calls), ("--max-tokens", self._max_tokens)):
            if limit is not None and (not isinstance(limit, int) or limit < 0):
                raise UnspoolError(f"{flag} cannot be {limit}; give 0 or more")
        self.calls = self.tokens = 0
        self._lock = threading.Lock()

    @property
    def counts_tokens(self) -> bool:
        return self._max_tokens is not None

    def begin_call(self, *, is_model: bool) -> None:
        """A call's tokens are known only afterwards, so the last one may pass the cap."""
        with self._lock:
            if self._max_calls is not None and self.calls >= self._max_calls:
                raise Stop(f"it has made as many live calls as it may ({self._max_calls})", "Raise --max-calls.")
            if is_model and self._max_tokens is not None and self.tokens >= self._max_tokens:
                summary = f"it has used {self.tokens:,} live tokens, and may use {self._max_tokens:,}"
                raise Stop(summary, "Raise --max-tokens.")
            self.calls += 1

    def close(self) -> None:
        """The user has given up, so the branches that still run get no further call."""
        self._max_calls = 0

    def spend(self, tokens: int) -> None:
        with self._lock:
            self.tokens += tokens
