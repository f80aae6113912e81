"""The places in a run at which a rewind can stop, and how a step's number or a time names one."""

from __future__ import annotations

import re
from datetime import date, datetime, time, timedelta

from unspool.capture.rewind.channel import END
from unspool.engine.scope import MAIN_LANE
from unspool.model.errors import UnspoolError
from unspool.model.run import Recording, Step

When = float | str | timedelta | datetime | time

BEFORE = "0"  # the moment at which the first step begins, seen without that step
_NUMBER = r"\d+(?:\.\d*)?|\.\d+"
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_SLACK = 1.0  # seconds; people give times to the second, and runs begin in between


def index_of(place: str) -> int | str:
    return int(place) if place.isdecimal() else place


class Places:
    """A place is a step's number, `BEFORE` or `END`."""

    def __init__(self, run: Recording) -> None:
        self._run = run
        self.steps = {step.number: step for step in sorted(run.steps.values(), key=_order)}
        self.top_level = [number for number, step in self.steps.items() if step.parent is None]

    def named(self, step: int | str) -> str:
        place = str(step).strip()
        if place in (BEFORE, END) or place in self.steps:
            return place
        if not re.fullmatch(r"-?\d+(\.\d+)*", place):
            raise UnspoolError(f"{step!r} is not a step's number; give one such as 12, 12.1 for one inside it, or end")
        run_id, top = self._run.header["id"], place.partition(".")[0]
        way_out = f"see `unspool show {run_id} --step {top}`" if top in self.steps else None
        extent = f"give a step from 0 to {len(self.top_level)}, or end" if self.top_level else "give 0 or end"
        raise UnspoolError(f"run {run_id} has no step {place}; {way_out or extent}")

    def at(self, when: When) -> str:
        """The last top-level step that had begun by then."""
        run = self._run
        began = datetime.fromtimestamp(run.conditions.get("began") or run.header["created"]).astimezone()
        ends = [event["at"] for event in (run.finish, run.exit) if event and "at" in event]
        length = max([*ends, *(step.ended or step.started for step in self.steps.values())], default=0)
        parsed = _parsed(when) if isinstance(when, str) else when
        seconds, earliest = _seconds_into(began, parsed), -_SLACK if isinstance(parsed, (datetime, time)) else 0
        if not earliest <= seconds <= length + _SLACK:
            raise UnspoolError(
                f"{when} is outside the run, which began at {began:%Y-%m-%d %H:%M:%S %z} and took {length:.1f} s;"
                " give a time within it" + f", or --step {when} for that step" * (str(when) in self.steps)
            )
        if run.finish and seconds >= run.finish["at"]:
            return END
        begun = [number for number in self.top_level if self.steps[number].started <= seconds]
        return begun[-1] if begun else BEFORE

    def route(self, *, nested: bool) -> list[str]:
        return [BEFORE, *(self.steps if nested else self.top_level), END]

    def previous(self, place: str) -> str | None:
        """The step before it at its own level, or else the one that it is inside."""
        if place == END:
            return self.top_level[-1] if self.top_level else None
        outer, _, last = place.rpartition(".")
        return f"{outer}.{int(last) - 1}".lstrip(".") if int(last) > 1 else outer or None

    def rank(self, place: str) -> tuple[float, ...]:
        return (float("inf"),) if place == END else tuple(map(int, place.split(".")))

    def enclosing(self, place: str) -> list[Step]:
        parts = place.split(".")
        return [self.steps[".".join(parts[:length])] for length in range(1, len(parts))]

    def model_call(self, place: str) -> Step | None:
        """This step if it is a model call, or else the latest before it, by the same agent where that can be told."""
        step = self.steps.get(place)
        calls = [each for each in self._run.steps.values() if each.kind == "model"] if place != BEFORE else []
        calls = [each for each in calls if step is None or each.id <= step.id]
        levels = {None, *(each.id for each in self.enclosing(place))}
        own_lane = [each for each in calls if step and each.lane == step.lane != MAIN_LANE and each.parent in levels]
        return next(reversed(own_lane or [each for each in calls if each.parent in levels] or calls), None)


def _order(step: Step) -> list[int]:
    return [int(part) for part in step.number.split(".")]


def _parsed(text: str) -> float | datetime | time:
    text = text.strip()
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if re.fullmatch(rf"(({_NUMBER}) ?(ms|[smhd]) ?)+", text):
        return sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(rf"({_NUMBER}) ?(ms|[smhd])", text))
    try:
        if re.match(r"\d\d?:", text):
            return time.fromisoformat(text if text[2] == ":" else f"0{text}")
        return datetime.fromisoformat(text)
    except (ValueError, IndexError):
        raise UnspoolError(
            f"{text!r} is not a time; give one into the run (90, 1m30s), a time of day (14:03:07) or an ISO time"
        ) from None


def _seconds_into(began: datetime, when: object) -> float:
    """Times with no zone are local, as `show` prints them."""
    if isinstance(when, time):
        today: date = began.astimezone(when.tzinfo).date()
        seconds = _seconds_into(began, datetime.combine(today, when))
        return seconds if seconds >= -_SLACK else _seconds_into(began, datetime.combine(today + timedelta(1), when))
    if isinstance(when, datetime):
        try:
            return when.timestamp() - began.timestamp()
        except (OverflowError, ValueError):  # the ends of the calendar
            return float("inf")
    if isinstance(when, timedelta):
        return when.total_seconds()
    if isinstance(when, (int, float)):
        return when
    raise UnspoolError(f"{when!r} is not a time; give seconds into the run, a timedelta, a datetime or a time")
