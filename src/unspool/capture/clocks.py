"""Clocks, as the program reads them, and sleeping."""

from __future__ import annotations

import gc
import sys
import time
from collections.abc import Callable
from typing import Any

from unspool.capture.patching import Function, for_another_run, when_imported, wraps
from unspool.engine.project import calling_function, drawing
from unspool.engine.scope import Scope, current
from unspool.engine.waits import Wait

_CLOCKS = ("time", "monotonic", "perf_counter", "process_time", "thread_time")
_DEFAULT_TO_NOW = {"localtime": 0, "gmtime": 0, "ctime": 0, "asctime": 0, "strftime": 1}  # and the argument's place
NEW_SLEEP = 0.01  # seconds that a replay gives to a sleep which was not recorded

_time, _localtime = time.time, time.localtime
_latest: dict[str, float] = {}  # in a replay, what each clock said last
_at_start: dict[str, float] = {}  # and what it would have said as the run began
_skipped = 0.0  # seconds of sleep that were not recorded, and were cut short


def read(scope: Scope, clock: str, real: Callable[[], Any]) -> Any:
    session = scope.session
    if session.script is None:
        return session.read(scope, "clock", f"{calling_function()} {clock}", real)
    family, unit = clock.removesuffix("_ns").replace("0:clock_gettime", "time"), 10**9 if clock.endswith("_ns") else 1

    def carry_on() -> Any:
        """A reading that the recording lacks follows on from the last one. In a live fork, time passes again."""
        if session.script and "imported" in session.script.run.header:  # a trace has no clock, so it is today's
            return real() + (_skipped if unit == 1 else int(_skipped * unit))
        later = _latest.get(family)
        if session.fork and session.fork.is_live:
            is_present = session.fork.plan["now"] and family == "time"
            later = None if is_present or family not in _at_start else _at_start[family] + session.elapsed()
        if later is None:
            return real()
        later = (max(later, _latest[family]) + 1e-6) * unit
        return later if unit == 1 else int(later)

    value = session.read(scope, "clock", f"{calling_function()} {clock}", carry_on)
    _latest[family] = value / unit
    if session.is_replaying:
        _at_start[family] = value / unit - session.elapsed()
    return value


def latest(clock: str) -> float | None:
    return _latest.get(clock)


def pass_time(seconds: float) -> None:
    global _skipped
    _skipped += seconds
    for clock in _latest:
        _latest[clock] += seconds


def install(started: float | None) -> None:
    """`started` is when the run that is being replayed began."""
    _begin(started)
    for_another_run.append(lambda run: _begin(run.began))
    for name in (*_CLOCKS, *(f"{clock}_ns" for clock in _CLOCKS), "clock_gettime", "clock_gettime_ns"):
        if hasattr(time, name):
            wraps(time, name)(_reader(name))
    for name, place in _DEFAULT_TO_NOW.items():
        wraps(time, name)(_at_recorded_time(name, place))
    wraps(time, "sleep")(_sleep)
    # These bound the clock before it was replaced.
    when_imported("threading", lambda module: setattr(module, "_time", time.monotonic))
    when_imported("queue", lambda module: setattr(module, "time", time.monotonic))
    when_imported("datetime", _patch_datetime)


def _begin(started: float | None) -> None:
    _latest.clear()
    _at_start.clear()
    if started:
        _latest["time"] = _at_start["time"] = started


def _reader(name: str) -> Function:
    def seam(real: Function, *args: Any) -> Any:
        if (scope := drawing() if name == "time" else current()) is None:
            return real(*args)
        return read(scope, f"{args[0]}:{name}", lambda: real(*args)) if args else read(scope, name, real)

    return seam


def _at_recorded_time(name: str, place: int) -> Function:
    def seam(real: Function, *args: Any) -> Any:
        is_now = len(args) == place or (name not in ("asctime", "strftime") and args == (None,))
        if not is_now or (scope := current()) is None:
            return real(*args)
        now = read(scope, "time", _time)
        return real(*args[:place], _localtime(now) if name in ("asctime", "strftime") else now)

    return seam


def _sleep(real: Function, seconds: Any) -> None:
    scope = current()
    if scope is None or not isinstance(seconds, int | float) or not seconds >= 0:
        real(seconds)
        return
    wait = Wait(scope, f"{calling_function()} sleep")

    def attempt(timeout: float | None) -> bool:
        if timeout is None:
            scope.session.park()
        real(timeout)
        return False

    if scope.session.is_replaying and not wait.recorded:
        pass_time(seconds)
        seconds = min(seconds, NEW_SLEEP)
    wait.block(attempt, seconds)


def _patch_datetime(module: Any) -> None:
    """The classes stay, since pydantic and others test for them; only their methods are swapped, in place."""
    real_now, real_utcnow, real_today = (
        vars(module.datetime)["now"],
        vars(module.datetime)["utcnow"],
        vars(module.date)["today"],
    )

    def now(cls: Any, tz: Any = None) -> Any:
        scope = drawing()
        return cls.fromtimestamp(read(scope, "time", _time), tz) if scope else real_now.__get__(None, cls)(tz)

    def utcnow(cls: Any) -> Any:
        if (scope := current()) is None:
            return real_utcnow.__get__(None, cls)()
        return cls.fromtimestamp(read(scope, "time", _time), module.UTC).replace(tzinfo=None)

    def today(cls: Any) -> Any:
        scope = drawing()
        return cls.fromtimestamp(read(scope, "time", _time)) if scope else real_today.__get__(None, cls)()

    for cls, method in ((module.datetime, now), (module.datetime, utcnow), (module.date, today)):
        method.__module__, method.__qualname__ = "datetime", f"{cls.__name__}.{method.__name__}"
        gc.get_referents(vars(cls))[0][method.__name__] = classmethod(method)
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
