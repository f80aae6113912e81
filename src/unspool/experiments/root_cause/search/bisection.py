"""A binary search that stands noise. It runs nothing: it says where to try next, and is told what came of it.

A fault at place K means that redos from K or earlier are good at a high rate, and later ones at a low rate. Every K
and pair of rates has a probability, as has "no redo is good". Each trial goes where it is expected to tell most. With
no noise that is the middle of what is left, or a strong suspect; with noise, trials repeat around the likeliest K.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from itertools import accumulate
from math import ceil, log2

_SURE = 0.98
_NEVER = 0.002  # no rate is 0 or 1, so that one odd trial can be outweighed
_NO_FAULT = 0.2
_HIGH_RATES, _LOW_RATES = (0.3, 0.6, 0.9, 0.998), (_NEVER, 0.1, 0.3)
# The prior weights of those rates, by whether the model samples.
_HIGH_WEIGHTS = {True: (0.15, 0.2, 0.25, 0.4), False: (0.005, 0.01, 0.015, 0.97)}
_LOW_WEIGHTS = {True: (0.8, 0.13, 0.07), False: (0.985, 0.01, 0.005)}
_GUESSES = 2  # few, so that wrong ones cost a constant


def expected_trials(places: int, *, samples: bool) -> int:
    return ceil(log2(places + 1)) + (12 if samples else 2)


class Bisection:
    """`favoured` gives some places a share of the prior probability, at most a half in all."""

    def __init__(self, places: int, *, samples: bool, favoured: Mapping[int, float] | None = None) -> None:
        self.good, self.bad = Counter[int](), Counter[int]()
        self._places, self._broken = places, Counter[int]()
        self._guess: int | None = None
        self._guesses = _GUESSES
        favoured = favoured or {}
        self._prior = [(1 - sum(favoured.values())) / places + favoured.get(place, 0) for place in range(places)]
        self.assume(samples=samples)

    def assume(self, *, samples: bool) -> None:
        """Weigh all trials so far afresh, for a model that samples or one that does not."""
        self._repeats, self._no_fault = 2 if samples else 1, _NO_FAULT
        self._beliefs = {
            (high, low): [(1 - _NO_FAULT) * high_weight * low_weight * each for each in self._prior]
            for high, high_weight in zip(_HIGH_RATES, _HIGH_WEIGHTS[samples], strict=True)
            for low, low_weight in zip(_LOW_RATES, _LOW_WEIGHTS[samples], strict=True)
            if high > low
        }
        self._normalize()
        for is_good, places in ((True, self.good), (False, self.bad)):
            for place in places.elements():
                self._weigh(place, is_good)

    def observe(self, place: int, *, is_good: bool) -> None:
        (self.good if is_good else self.bad)[place] += 1
        self._weigh(place, is_good)

    def broke(self, place: int, *, was_refused: bool) -> None:
        """A trial that gave no verdict. One that was refused something is likely to be refused again."""
        self._broken[place] += 1 + was_refused

    def guess(self, place: int) -> None:
        """A good trial first departed from the recording here, so the next place may well be bad."""
        if self._guesses and place + 1 < self._places and not any(at <= place + 1 for at in self.bad):
            self._guesses, self._guess = self._guesses - 1, place + 1

    @property
    def found(self) -> int | None:
        """The place at fault, once that is sure and has been seen on both sides."""
        place = self._likely()
        return place if place is not None and self._unconfirmed(place) is None else None

    @property
    def closed(self) -> set[int]:
        """Where trials keep breaking. An earlier fork has more to break on, so untried places before are closed too."""
        closed, is_closed = set(), False
        for place in reversed(range(self._places)):
            verdicts = self.good[place] + self.bad[place]
            is_closed = self._broken[place] >= 2 * (self._repeats + 2 * verdicts) or (is_closed and not verdicts)
            if is_closed:
                closed.add(place)
        return closed

    def next_place(self) -> int | None:
        """None once more trials would tell nothing."""
        closed, guess, self._guess = self.closed, self._guess, None
        if (likely := self._likely()) is not None:
            wanted = self._unconfirmed(likely)
            return None if wanted in closed else wanted
        if not (choices := [place for place in range(self._places) if place not in closed]):
            return None
        if guess in choices:
            return guess
        faults, tried = self._faults(), self.good + self.bad
        if self._no_fault + sum(faults[: choices[0]]) >= _SURE and tried[choices[0]]:
            return None
        if any(sum(faults[start - 1 : end + 1]) >= _SURE for start, end in _stretches(closed) if start):
            return None
        best = max(choices, key=self._gains().__getitem__)
        if best - 1 in closed and not tried[best]:  # the edge of what is closed is found by halving too
            ahead = min((place for place in (*tried, *closed) if place > best), default=self._places)
            return (best + ahead - 1) // 2
        return best

    def trials_needed(self, place: int) -> int:
        """The fewest further trials that could confirm this place, on either side of the fault."""
        return max(self._repeats - max(self.good[place], self.bad[place]), 1)

    def _weigh(self, place: int, is_good: bool) -> None:
        for (high, low), beliefs in self._beliefs.items():
            if_later, if_earlier = (high, low) if is_good else (1 - high, 1 - low)
            beliefs[:] = [each * (if_later if at >= place else if_earlier) for at, each in enumerate(beliefs)]
        self._no_fault *= _NEVER if is_good else 1 - _NEVER
        self._normalize()

    def _likely(self) -> int | None:
        return next((place for place, belief in enumerate(self._faults()) if belief >= _SURE), None)

    def _unconfirmed(self, place: int) -> int | None:
        if self.good[place] < self._repeats:
            return place
        return place + 1 if place + 1 < self._places and self.bad[place + 1] < self._repeats else None

    def _faults(self) -> list[float]:
        return [sum(each) for each in zip(*self._beliefs.values(), strict=True)]

    def _gains(self) -> list[float]:
        """For each place, the information in a trial's verdict: its entropy, less what is mere noise."""
        rates = [self._no_fault * _NEVER] * self._places
        noises = [self._no_fault * _entropy(_NEVER)] * self._places
        for (high, low), beliefs in self._beliefs.items():
            whole, high_noise, low_noise = sum(beliefs), _entropy(high), _entropy(low)
            for place, earlier in enumerate(accumulate(beliefs[:-1], initial=0.0)):
                rates[place] += earlier * low + (whole - earlier) * high
                noises[place] += earlier * low_noise + (whole - earlier) * high_noise
        return [_entropy(rate) - noise for rate, noise in zip(rates, noises, strict=True)]

    def _normalize(self) -> None:
        whole = self._no_fault + sum(map(sum, self._beliefs.values()))
        self._no_fault /= whole
        for beliefs in self._beliefs.values():
            beliefs[:] = [each / whole for each in beliefs]


def _entropy(rate: float) -> float:
    return -rate * log2(rate) - (1 - rate) * log2(1 - rate)


def _stretches(places: set[int]) -> list[tuple[int, int]]:
    starts, ends = (sorted(place for place in places if place + side not in places) for side in (-1, 1))
    return list(zip(starts, ends, strict=True))
