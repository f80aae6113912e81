"""Deciding, for each replay of a loop, between a fresh process and a fork of a warm one.

The first replay of a kind is a *scout*: a fresh one that notes its imports. Later ones are forks. A fork's pass
stands. Its failure stands only if a fresh process has confirmed it, or one at the same line and in the same fields.
"""

from __future__ import annotations

import os
import re
import sys
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from subprocess import DEVNULL, PIPE
from typing import Any, NamedTuple

from unspool.capture.warm import PLAN
from unspool.experiments.attempt import attempt
from unspool.experiments.explain import Replayed, verdict_of
from unspool.experiments.program import Program
from unspool.experiments.proxied import is_proxied, verdict_through_proxy
from unspool.experiments.warm.kinds import Kind, kind_of
from unspool.experiments.warm.process import Forked, NotReadyError, WarmProcess
from unspool.model.verdict import Verdict

_ROUNDS = 3  # jobs for each worker, below which nothing is gained: a scout, the start, and then a quick one
_IDLE = 3  # warm processes that are kept for each worker
_PLANS = 3  # that one start tries, each shorter than the last
_MISFITS = 3  # in a row, after which the scout is taken for the odd one
_SAVED = 4  # what a quick replay saves, in starts and misfits

_pool: ContextVar[Pool | None] = ContextVar("unspool_warm", default=None)


class Judged(NamedTuple):
    replayed: Replayed
    verdict: Verdict


@contextmanager
def keeping_warm(jobs: int, workers: int) -> Iterator[None]:
    """In this context, `replay_quietly` may use warm processes. They end with it."""
    is_off = os.environ.get("UNSPOOL_FRESH", "").lower() not in ("", "0", "false", "no")
    pool = None if is_off or sys.platform != "linux" or jobs < _ROUNDS * workers else Pool(workers)
    token = _pool.set(pool)
    try:
        yield
    finally:
        _pool.reset(token)
        if pool:
            pool.close()


def replay_quietly(program: Program, job: dict[str, Any], *, fresh: bool = False) -> Judged:
    """With no input, and its output in the verdict.

    A replay that is repeated to see whether it varies has to be `fresh`, since forks share their objects' addresses.
    """
    pool = None if fresh else _pool.get()
    kind = pool and kind_of(program)
    return pool.replay(kind, program, job) if pool and kind else _in_a_fresh_process(program, job)[0]


def _in_a_fresh_process(program: Program, job: dict[str, Any]) -> tuple[Judged, bytes]:
    """With the plan, if it was a scout."""
    with attempt(program, job, stdin=DEVNULL, stdout=PIPE, stderr=program.stderr or DEVNULL) as started:
        replayed, plan = started.finish(), started.scratch / PLAN
        verdict = verdict_through_proxy(replayed) if is_proxied(program.run) else verdict_of(replayed)
        return Judged(replayed, verdict), plan.read_bytes() if plan.exists() else b""


@dataclass
class _Experience:
    """With one kind. Warm processes that cost more than they save use up their `credit`, and are given up."""

    credit: float
    plan: bytes | None = None
    misfits: int = 0
    confirmed: set[object] = field(default_factory=set)


class Pool:
    """Each thread takes an idle process or starts one. A race over an `_Experience` costs only time."""

    def __init__(self, workers: int) -> None:
        self._workers, self._lock = workers, threading.Lock()
        self._idle: list[tuple[Kind, WarmProcess]] = []
        self._known: dict[Kind, _Experience] = defaultdict(lambda: _Experience(credit=_PLANS * workers + _MISFITS))

    def replay(self, kind: Kind, program: Program, job: dict[str, Any]) -> Judged:
        with self._lock:
            known = self._known[kind]
        if known.credit > 0 and known.plan is None:
            judged, plan = _in_a_fresh_process(program, job | {"warm": "scout"})
            known.plan = plan if known.plan is None else known.plan
            return judged
        if known.credit <= 0 or (forked := self._fork(kind, known, program, job)) is None:
            return _in_a_fresh_process(program, job)[0]
        warm = Judged(forked.replayed, verdict_of(forked.replayed))
        if (failure := _failure(warm)) is None or failure in known.confirmed:
            if program.stderr:
                os.write(program.stderr, forked.stderr)
            return warm
        fresh = _in_a_fresh_process(program, job)[0]
        if _gist(fresh) == _gist(warm):
            known.confirmed.add(failure)
        else:  # for good: a second try for each failure would also flatter a program that fails at random
            known.credit = float("-inf")
        return fresh

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[1].close()

    def _fork(self, kind: Kind, known: _Experience, program: Program, job: dict[str, Any]) -> Forked | None:
        if (process := self._take(kind, known) or self._start(known, program, job)) is None:
            return None
        forked, is_usable = None, False
        try:
            with suppress(OSError):  # it was killed, or the order is too long
                forked, is_usable = process.replay(program, job, program.argv[len(kind.command) :]), True
        finally:
            self._put_back(kind, process) if is_usable else process.close()
        known.credit += _SAVED * (process.replays > 1) if forked else -1
        known.misfits = 0 if forked else known.misfits + 1
        if known.misfits >= _MISFITS:
            known.plan, known.misfits = None, 0
        return forked

    def _start(self, known: _Experience, program: Program, job: dict[str, Any]) -> WarmProcess | None:
        for _ in range(_PLANS):
            if (plan := known.plan) is None:
                return None
            known.credit -= 1
            try:
                return WarmProcess(program, job, plan)
            except NotReadyError as refusal:
                if not plan:
                    break
                known.plan = refusal.plan
        known.credit = float("-inf")
        return None

    def _take(self, kind: Kind, known: _Experience) -> WarmProcess | None:
        with self._lock:
            found = next((each for each in self._idle if each[0] == kind and each[1].plan == known.plan), None)
            if found:
                self._idle.remove(found)
            return found and found[1]

    def _put_back(self, kind: Kind, process: WarmProcess) -> None:
        with self._lock:
            self._idle.append((kind, process))
            oldest = self._idle.pop(0)[1] if len(self._idle) > _IDLE * self._workers else None
        if oldest:
            oldest.close()


def _gist(judged: Judged) -> tuple[Verdict, list[dict[str, Any]]]:
    return replace(judged.verdict, output=""), (judged.replayed.report or {}).get("drifted", [])


def _failure(judged: Judged) -> object:
    """None for a pass. Otherwise what is the same when one edit fails many runs, each at a step of its own."""
    verdict, drifted = _gist(judged)
    if verdict.identical and not drifted:
        return None
    fields = [*(each.field for each in verdict.differences), *(name for each in drifted for name in each["fields"])]
    return verdict.location, frozenset(re.sub(r"\d+", "", text) for text in (verdict.summary, *fields))
