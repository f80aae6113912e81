"""From each run's good trials in the two arms to a decision."""

from __future__ import annotations

from math import ceil, comb, log
from typing import NamedTuple

from unspool.analysis.intervals import chance_of_so_few, difference_interval
from unspool.model.words import counted

FALSE_ALARMS = 0.05  # the most often that chance alone may block a candidate
_ROUNDING = 1e-9


class Decision(NamedTuple):
    result: str
    summary: str
    control_rate: float | None = None
    candidate_rate: float | None = None
    drop: float | None = None
    interval: list[float] | None = None
    p_value: float | None = None


def can_tell(runs: int, samples: int) -> bool:
    """Whether a candidate that fails every trial, beside a control that fails none, would be blocked."""
    return runs * log(comb(2 * samples, samples)) >= -log(FALSE_ALARMS) - _ROUNDING


def decide_exactly(scores: list[tuple[int, int]], threshold: float) -> Decision:
    """Offline there is no chance to allow for, and a run that does better makes up for none that does worse."""
    if not scores:
        return Decision("inconclusive", "no run could be compared")
    worse = sum(candidate < control for control, candidate in scores)
    rates, drop = [sum(arm) / len(scores) for arm in zip(*scores, strict=True)], worse / len(scores)
    summary = f"the candidate does worse than the control in {worse} of {counted(len(scores), 'run')}"
    return Decision("blocked" if drop > threshold + _ROUNDING else "passed", summary, rates[0], rates[1], drop)


def decide_under_noise(scores: list[tuple[int, int]], samples: int, threshold: float) -> Decision:
    if not scores:
        return Decision("inconclusive", "no run could be compared")
    trials, (control, candidate) = len(scores) * samples, map(sum, zip(*scores, strict=True))
    drop, chance = (control - candidate) / trials, chance_of_so_few(scores, samples)
    interval = list(difference_interval(control, candidate, trials))
    summary = f"{candidate} of the candidate's {counted(trials, 'trial')} were good, and {control} of the control's"
    if drop > threshold + _ROUNDING and chance <= FALSE_ALARMS + _ROUNDING:
        result = "blocked"
    elif not candidate:
        result, summary = "inconclusive", f"{summary}; a candidate that is never good cannot pass"
    elif not can_tell(len(scores), samples):
        result, summary = "inconclusive", f"{summary}; so few trials cannot tell a drop from chance"
    else:
        result = "passed"
        if drop > 0:
            summary += "; the drop is within " + ("what chance gives" if drop > threshold else "the threshold")
        if interval[1] > threshold:
            summary += f"; a true drop of up to {ceil(interval[1] * 100)}% is not ruled out"
    return Decision(result, summary, control / trials, candidate / trials, drop, interval, chance)
