"""A job's budget, which on a cluster also covers what a lost start of that job has spent."""

from __future__ import annotations

import threading
from collections.abc import Callable

from unspool.experiments.forks.budget import Budget
from unspool.experiments.forks.options import RunOptions

Report = Callable[[int, int], tuple[int, int]]  # is given this start's calls and tokens, and returns the others'

_report: Report | None = None
_lost = (0, 0)


def report_to(report: Report) -> None:
    """For the process of a job on a worker."""
    global _report, _lost
    _report, _lost = report, report(0, 0)


def lost_spending() -> tuple[int, int]:
    """The live calls and tokens of this job's earlier starts."""
    return _lost


def budget_for(options: RunOptions) -> Budget:
    return _Metered(options, _report) if _report else Budget(options)


class _Metered(Budget):
    """A call is reported before it is made, so none is unknown whenever the worker dies."""

    def __init__(self, options: RunOptions, report: Report) -> None:
        super().__init__(options)
        self.calls, self.tokens = _lost
        self._report, self._own_calls, self._own_tokens = report, 0, 0
        self._reporting = threading.Lock()

    def begin_call(self, *, is_model: bool) -> None:
        with self._reporting:
            calls, tokens = self._report(self._own_calls + 1, self._own_tokens)
            self.calls, self.tokens = calls + self._own_calls, tokens + self._own_tokens
            super().begin_call(is_model=is_model)
            self._own_calls += 1

    def spend(self, tokens: int) -> None:
        with self._reporting:
            self._own_tokens += tokens
            super().spend(tokens)
            self._report(self._own_calls, self._own_tokens)
