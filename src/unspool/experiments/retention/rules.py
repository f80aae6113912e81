"""The retention rules, and the tier that they give a run. Nothing here knows where runs are kept."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from unspool.model.durations import seconds_in
from unspool.model.errors import UnspoolError
from unspool.store.settings import checked_table

MARKS = ("failed", "escalated", "flagged", "incident")

_AGES = {"full": str, "redacted": str}


class Tier(IntEnum):
    GONE = 0
    REDACTED = 1
    FULL = 2


@dataclass(frozen=True, kw_only=True)
class Facts:
    """`age` is in seconds, and `marks` are those of `MARKS` that apply."""

    age: float
    marks: Collection[str] = ()
    tags: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Rule:
    """Up to what age a run is kept in `full`, and up to what age `redacted`. A `tag` with no value fits any."""

    name: str
    full: float
    redacted: float
    tag: tuple[str, str | None] | None = None

    def fits(self, facts: Facts) -> bool:
        if self.tag is None:
            return self.name in facts.marks
        key, value = self.tag
        return key in facts.tags and value in (None, facts.tags[key])

    def tier_at(self, age: float) -> Tier:
        return Tier.FULL if age < self.full else Tier.REDACTED if age < self.redacted else Tier.GONE


@dataclass(frozen=True)
class Rules:
    """`default` is for a run that no `special` rule fits."""

    default: Rule
    special: list[Rule]

    @classmethod
    def from_table(cls, given: Mapping[str, Any]) -> Rules:
        table = checked_table("retention", given, _AGES | dict.fromkeys((*MARKS, "tags"), dict))
        if missing := [name for name in _AGES if name not in table]:
            raise UnspoolError(
                f'[retention] lacks `{missing[0]}`; give both ages, such as full = "30d" and redacted = "1y" '
                "(equal ones delete a run with no redacted copy)"
            )
        default = _rule("retention", "default", {name: table[name] for name in _AGES}, None)
        special = [_rule(f"retention.{mark}", mark, table[mark], default) for mark in MARKS if mark in table]
        for text, ages in table.get("tags", {}).items():
            key, equals, value = text.partition("=")
            if not key or key != key.strip() or value != value.strip():
                raise UnspoolError(
                    f'{text!r} under [retention.tags] is not a tag; write "KEY" or "KEY=VALUE", with no spaces'
                )
            tag = key, value if equals else None
            special.append(_rule(f'retention.tags."{text}"', f"tag {key}", ages, default, tag))
        return cls(default, special)

    @property
    def shortest(self) -> float:
        """A run below this age stays as it is, whatever else is true of it."""
        return min(rule.full for rule in (self.default, *self.special))

    def judge(self, facts: Facts) -> tuple[Tier, Rule]:
        """Of the rules that fit, the one that keeps the most."""
        fitting = [rule for rule in self.special if rule.fits(facts)] or [self.default]
        rule = max(fitting, key=lambda rule: (rule.tier_at(facts.age), rule.redacted, rule.full))
        return rule.tier_at(facts.age), rule


def raised_by_needs(tiers: Mapping[str, Tier], needs: Mapping[str, Iterable[str]]) -> dict[str, tuple[Tier, str]]:
    """The runs that must stay in a higher tier than their own, each with that tier and the run that needs it."""
    raised: dict[str, tuple[Tier, str]] = {}
    for tier in (Tier.FULL, Tier.REDACTED):
        for run in (staying := [run for run in tiers if tiers[run] == tier]):
            for needed in needs.get(run, ()):
                if tiers.get(needed, tier) < tier and needed not in raised:
                    raised[needed] = tier, run
                    staying.append(needed)
    return raised


def _rule(
    place: str, name: str, given: object, default: Rule | None, tag: tuple[str, str | None] | None = None
) -> Rule:
    ages = {key: _seconds(place, key, text) for key, text in checked_table(place, given, _AGES).items()}
    if ages.get("redacted", math.inf) < ages.get("full", 0):
        raise UnspoolError(f"[{place}] has `redacted` shorter than `full`; both count from a run's start, so raise it")
    if default:
        ages.setdefault("full", min(default.full, ages.get("redacted", math.inf)))
        ages.setdefault("redacted", max(default.redacted, ages["full"]))
    return Rule(name=name, full=ages["full"], redacted=ages["redacted"], tag=tag)


def _seconds(place: str, key: str, text: str) -> float:
    if text == "forever":
        return math.inf
    if (seconds := seconds_in(text)) is not None:
        return seconds
    raise UnspoolError(f'{key} = {text!r} under [{place}] is not an age; write "12h", "30d", "6w", "1y" or "forever"')
