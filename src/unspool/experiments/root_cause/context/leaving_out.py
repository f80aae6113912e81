"""Which pieces matter: leave out half of them at a time, and go on only into a half that moves the answer."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from itertools import islice
from math import ceil, log2
from typing import NamedTuple

from unspool.experiments.root_cause.context.distance import Answer, chance, change, spread
from unspool.experiments.root_cause.context.passages import passages_of
from unspool.formats.loose import Document
from unspool.formats.pieces import LEFT_OUT, slots_of

# Unchanged requests, trials before a group is dropped, and trials to be sure, by whether the answers vary.
# Four against three are the fewest for which chance can fall below 5%.
_USUAL, _SCREENING, _SURE = {False: 4, True: 8}, {False: 1, True: 2}, {False: 3, True: 4}
_BY_CHANCE = 0.05
_FEW = 3  # so many are tried one by one


class Unit(NamedTuple):
    """A slot of the request, or one passage of it."""

    slot: int
    passage: int | None = None


class Effect(NamedTuple):
    units: list[Unit]
    change: float
    chance: float
    answers: list[Answer]


def expected_calls(pieces: int) -> int:
    """If three pieces matter, and the answers vary."""
    groups = min(2 * pieces, 6 * ceil(log2(pieces + 1)))
    return _USUAL[True] + groups * _SCREENING[True] + min(pieces, 3) * _SURE[True]


def without(api: str, request: Document, gone: Sequence[Unit]) -> Document:
    request = deepcopy(request)
    slots = slots_of(api, request)
    for slot in {unit.slot for unit in gone}:
        passages = {unit.passage for unit in gone if unit.slot == slot and unit.passage is not None}
        slots[slot].put(passages_of(slots[slot].text)[1](passages) if passages else LEFT_OUT)
    return request


class LeavingOut:
    """`ask` sends the request once without each of some groups. They are independent, so it may send them at once.

    If it raises, what was found until then stays in `effects` and `without_effect`.
    """

    def __init__(self, texts: list[str], ask: Callable[[list[list[Unit]]], Iterator[Answer]]) -> None:
        self.usual: list[Answer] = []
        self.effects: list[Effect] = []
        self.without_effect: list[Unit] = []
        self._texts, self._ask = texts, ask

    def measure(self) -> None:
        while (lacking := _USUAL[self._varies] - len(self.usual)) > 0:
            for answer in self._ask([[]] * lacking):
                self.usual.append(answer)
        self._narrow([Unit(slot) for slot in range(len(self._texts))], self.effects, self.without_effect)
        for whole in sorted((each for each in self.effects if len(each.units) == 1), key=lambda each: -each.change):
            slot, inside = whole.units[0].slot, list[Effect]()
            if (count := len(passages_of(self._texts[slot])[0])) > 1:
                self._narrow([Unit(slot, passage) for passage in range(count)], inside, [])
            if any(each.change >= whole.change / 2 for each in inside):  # else the passages do not account for it
                self.effects.remove(whole)
            self.effects += inside

    @property
    def _varies(self) -> bool:
        return spread(self.usual) > 0

    def _narrow(self, units: list[Unit], effects: list[Effect], others: list[Unit]) -> None:
        middle = len(units) // 2
        groups = [[unit] for unit in units] if len(units) <= _FEW else [units[middle:], units[:middle]]
        times = _SCREENING[self._varies]
        screened = self._ask([group for group in groups for _ in range(times)])
        for group in groups:
            answers, known = list(islice(screened, times)), len(effects)
            if change(self.usual, answers) <= 0:
                others += group
                continue
            if len(group) > 1:
                self._narrow(group, effects, others)
            if len(effects) > known:
                continue
            # Either one piece, or several of which each can stand in for the rest.
            answers += self._ask([group] * (_SURE[self._varies] - len(answers)))
            effect = Effect(group, change(self.usual, answers), chance(self.usual, answers), answers)
            others[:] = [unit for unit in others if unit not in group]
            if effect.change > 0 and effect.chance <= _BY_CHANCE:
                effects.append(effect)
            else:
                others += group
