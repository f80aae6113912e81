"""Sending a spool's runs from a thread, for as long as a recorder lives."""

from __future__ import annotations

import os
import re
from _queue import Empty, SimpleQueue
from _thread import allocate_lock, start_new_thread
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from time import monotonic, sleep
from typing import Any

from unspool.model.errors import UnspoolError
from unspool.store.folder import Store
from unspool.store.remote.outbox import Outbox, Round

LIMIT_VARIABLE = "UNSPOOL_SPOOL_MB"

_USUAL_LIMIT_MB = 1000
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 30.0  # seconds between tries
_LOOK_EVERY = 10.0  # seconds, for the runs of processes that were killed
_MEASURE_EVERY = 5.0


def pauses() -> Iterator[float]:
    """Doubling, with jitter, so that a server that comes back is not met by all its recorders at once."""
    pause = _FIRST_PAUSE
    while True:
        yield pause * (0.5 + os.urandom(1)[0] / 510)  # `random` is the agent's
        pause = min(2 * pause, _LONGEST_PAUSE)


def spool_limit() -> int:
    text = os.environ.get(LIMIT_VARIABLE) or str(_USUAL_LIMIT_MB)
    if not re.fullmatch(r"\d{0,9}\.?\d{1,9}", text) or not float(text):
        raise UnspoolError(f"{LIMIT_VARIABLE} cannot be {text!r}; make it a number of megabytes above 0")
    return int(float(text) * 1e6)


class Uploader:
    """`warn` hears of each trouble once, until a round goes well. The thread does all its work inside `around`."""

    def __init__(
        self,
        store: Store,
        limit: int,
        warn: Callable[[str], object],
        around: Callable[[], AbstractContextManager[Any]] = nullcontext,
    ) -> None:
        self.uploaded = self.refused = 0
        self.trouble: str | None = None
        self._outbox, self._limit, self._warn, self._around = Outbox(store), limit, warn, around
        self._size, self._measured = 0, -_MEASURE_EVERY
        self._told: set[type] = set()
        self._own: set[str] = set()  # this process's runs that are not known to have left the outbox
        self._calls: SimpleQueue[Any] = SimpleQueue()
        self._is_called = False
        start_new_thread(self._work, ())

    def take(self, run_id: str) -> None:
        """A run of this process has ended."""
        self._own.add(run_id)
        with suppress(OSError):
            self._size += self._outbox.store.path_of(run_id).stat().st_size
        if not self._is_called:
            self._is_called = True
            self._calls.put(None)

    def check_room(self) -> None:
        """What waits is never dropped, so at the limit it is new runs that are not kept."""
        if self._size >= self._limit:
            raise UnspoolError(
                f"the spool is at its limit of {self._limit / 1e6:g} MB; see `unspool upload`, or set {LIMIT_VARIABLE}"
            )

    @property
    def waiting(self) -> int:
        return len(self._own)

    def flush(self, timeout: float) -> bool:
        """Whether this process's runs have left the outbox. It tries at once, and does not sit out an outage."""
        deadline = monotonic() + timeout
        while self._own:
            (done := allocate_lock()).acquire()
            self._calls.put(done)
            if not done.acquire(timeout=max(deadline - monotonic(), 0)) or self.trouble:
                break
            if self._own:  # another process is sending them
                sleep(0.02)
        return not self._own

    def _work(self) -> None:
        with self._around():
            backoff, flushers = pauses(), list[Any]()
            while True:
                self._is_called = False
                try:
                    self._round()
                except Exception as error:  # the thread must go on whatever happens
                    self._report(Round(trouble=UnspoolError(f"{type(error).__name__}: {error}")))
                for flusher in flushers:
                    flusher.release()
                backoff = backoff if self.trouble or self._own else pauses()
                flushers = self._rest(next(backoff) if self.trouble or self._own else _LOOK_EVERY)

    def _round(self) -> None:
        self._report(done := self._outbox.send(each=self._sent))
        self._own -= set(self._own) - set(self._outbox.marked())
        self._measure(at_once=bool(done.sent) and not done.trouble)

    def _measure(self, *, at_once: bool = False) -> None:
        if at_once or monotonic() - self._measured >= _MEASURE_EVERY:
            self._size, self._measured = self._outbox.size(), monotonic()

    def _sent(self, run_id: str) -> None:
        self.uploaded += 1
        self._own.discard(run_id)
        self._measure()  # a backlog takes long, and there is room again before its end

    def _report(self, done: Round) -> None:
        self.trouble = str(done.trouble) if done.trouble else None
        self.refused += len(done.refused)
        for run_id, reason in done.refused.items():
            self._warn(f"run {run_id} was refused, and is kept in the spool: {reason}")
        if not done.trouble:
            self._told.clear()
        elif type(done.trouble) not in self._told:
            self._told.add(type(done.trouble))
            self._warn(f"runs wait in the spool: {done.trouble}")

    def _rest(self, seconds: float) -> list[Any]:
        """A flush ends it, and so does a new run unless the server is in trouble. Returns the locks of flushes."""
        deadline, calls = monotonic() + seconds, list[Any]()
        with suppress(Empty):
            while not (any(calls) or (calls and not self.trouble)):
                calls.append(self._calls.get(timeout=max(deadline - monotonic(), 0)))
            while True:
                calls.append(self._calls.get_nowait())
        return list(filter(None, calls))
