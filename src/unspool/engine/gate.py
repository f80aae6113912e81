"""The gate: outcomes reach the program one at a time.

A thread that passes holds the gate until it comes to rest, that is, until it waits for the next
thing. A recording lets threads through in the order in which they ask; a replay, in the recorded order.
A holder that is blocked where no seam can see it, or that computes for long, is overtaken.
"""

from __future__ import annotations

from _thread import RLock, allocate_lock
from collections import deque
from collections.abc import Callable, Container, Sequence
from threading import get_native_id
from time import monotonic, sleep
from typing import Any

from unspool.engine.liveness import time_at_work, work_done
from unspool.model.run import Turn

_POLL = 0.01
_RARE_POLL = 1.0
_SKIPPED = 2


class Patience:
    """How long the next in line waits for a holder that is blocked, and for one that is at work."""

    OFF = (0.0, 0.0)
    RECORDING = (0.01, 0.5)
    REPLAYING = (0.25, 10.0)
    # A library's first call can take long, and must not be overtaken. The user's own long work is meant to overlap.
    # This is processor time: on a busy machine, a thread may be kept waiting as long between any two lines.
    OWN_WORK = 0.03


class _Waiter:
    """A thread that waits to pass."""

    __slots__ = ("overtook", "signal", "thread")

    def __init__(self) -> None:
        self.thread = get_native_id()
        self.overtook = False
        self.signal = allocate_lock()
        self.signal.acquire()


class Gate:
    """`order` is the recorded order; a *turn* is an index into it. One with no turn passes when it can."""

    def __init__(
        self,
        patience: tuple[float, float],
        is_in_own_code: Callable[[int], bool],
        order: Sequence[Turn] = (),
        *,
        realtime: bool = False,
        shares_loops: bool = False,
    ) -> None:
        """With `shares_loops`, other runs use the same event loops, so a loop never blocks at this gate."""
        self.loops: dict[object, Any] | None = {} if shares_loops else None
        self.passages = 0
        self.skips = 0
        self.reordered = False
        self._patience, self._order, self._realtime = patience, order, realtime
        self._lock = RLock()
        self._holder: int | None = get_native_id()
        self._began = self._held_since = self._mark_since = monotonic()
        self._mark: object = None
        self._unplanned: deque[_Waiter | Callable[[], None]] = deque()
        self._last_in_line: _Waiter | None = None
        self._watched = 0.0
        self._was_overtaken = False
        self._is_due: Callable[[int], bool] = lambda _: True
        self._waived = -1
        self._claims: dict[int, _Waiter | Callable[[], None]] = {}
        self._done = bytearray(len(order))
        self._next = 0
        self._pacing = False
        self._is_live = not order
        self._is_in_own_code, self._own_work = is_in_own_code, 0.0
        self._worked: float | None = None  # the holder's clock at the last look

    @property
    def held_here(self) -> bool:
        return self._holder == get_native_id()

    @property
    def next_turn(self) -> int | None:
        with self._lock:
            while self._next < len(self._done) and self._done[self._next]:
                self._next += 1
            return self._next if self._next < len(self._done) else None

    @property
    def reached(self) -> object:
        """Changes as the run gets on. In a replay, a wait that was not recorded does not count."""
        return self.passages if self._is_live else self.next_turn

    @property
    def has_waiters(self) -> bool:
        return bool(self._claims or self._unplanned)

    @property
    def pacing(self) -> bool:
        return self._pacing

    def rest(self) -> None:
        """Give the gate up, if this thread holds it."""
        if self._holder == get_native_id():
            with self._lock:
                if self._holder == get_native_id():
                    self._holder = None
                    self._advance()

    def enter(self, turn: int | None = None) -> bool:
        """Block until this thread may go on. Returns whether it overtook a holder."""
        if self._lock._is_owned():  # type: ignore[attr-defined]  # a finalizer or signal handler, inside the gate
            return False
        waiter = _Waiter()
        with self._lock:
            if self._holder == waiter.thread:
                self._holder = None
            if not self.has_waiters:  # the holder's time counts from when somebody wants the gate
                self._held_since = monotonic()
            if turn is None or self._is_late(turn):
                self._unplanned.append(waiter)
                self._last_in_line = waiter
            else:
                self._claims[turn] = waiter
            self._advance()
        try:
            self._stand_in_line(waiter)
        except BaseException:
            with self._lock:
                if waiter in self._unplanned:
                    self._unplanned.remove(waiter)
                elif turn is not None and self._claims.get(turn) is waiter:
                    del self._claims[turn]
            raise
        self._pace(turn)
        return waiter.overtook

    def try_enter(self, notify: Callable[[], None]) -> bool | None:
        """As `enter`, for a loop that must not block. None if the gate is held; `notify` is called when it is free."""
        with self._lock:
            if self._holder in (None, get_native_id()) or self._patience is Patience.OFF:
                overtook = self._was_overtaken
                self._hand_to(get_native_id())
                return overtook
            if notify not in self._unplanned:
                if not self.has_waiters:
                    self._held_since = monotonic()
                self._unplanned.append(notify)
            return None

    def hold_until(self, is_due: Callable[[int], bool]) -> None:
        """Let a turn pass only once it is due. Call this again when that may have changed."""
        with self._lock:
            self._is_due = is_due
            self._advance()

    def begin_here(self) -> None:
        """The run begins now, in this thread."""
        self._holder, self._began = get_native_id(), monotonic()

    def lift(self) -> None:
        """The run is over, and threads that it leaves behind go on unhindered."""
        with self._lock:
            self._patience = Patience.OFF
            while self._unplanned and not self._order:
                self._advance()
            if self.loops:
                self.loops = {}

    def claim(self, turn: int, notify: Callable[[], None]) -> bool:
        """For an event loop: `notify` is called when the turn can be taken. False if it has gone by."""
        with self._lock:
            if self._is_late(turn):
                return False
            self._claims[turn] = notify
            self._advance()
            return True

    def take(self, turns: Container[int]) -> int | None:
        """For an event loop at rest: pass, if the gate is free and the next turn is one of these."""
        with self._lock:
            turn = self.next_turn
            if self._holder is not None or turn is None or turn not in turns or not self._may_pass(turn):
                return None
            del self._claims[turn]
            self._done[turn] = True
            self._hand_to(get_native_id())
        self._pace(turn)
        return turn

    def drop(self, turn: int) -> None:
        """Nobody will come for this turn."""
        with self._lock:
            self._done[turn] = True
            self._advance()

    def check_holder(self) -> None:
        """Let the next in line overtake a holder that has used up its time."""
        with self._lock:
            turn, now = self.next_turn, monotonic()
            if self._holder is None or self._pacing or not (self._unplanned or turn in self._claims):
                return
            mark = work_done(self._holder)
            if mark != self._mark:
                self._mark, self._mark_since = mark, now
            blocked, busy = self._patience
            if self._is_live or (turn is not None and turn in self._claims and self._order[turn].overtook):
                blocked, busy = Patience.RECORDING
                before, self._worked = self._worked, time_at_work(self._holder)
                if before is not None and self._is_in_own_code(self._holder):
                    self._own_work += min(self._worked - before, 2 * _POLL)  # more was partly done elsewhere
            if (
                self._own_work >= Patience.OWN_WORK
                or now - self._mark_since >= blocked
                or now - self._held_since >= busy
            ):
                self._holder, self._was_overtaken = None, True
                self._advance(overtaking=True)

    def go_live(self) -> None:
        """From here on, a fork's holders get the time that a recording's would."""
        self._is_live = True

    def excuse_holder(self) -> None:
        """Its time so far does not count: it stands in a debugger."""
        self._held_since = self._mark_since = monotonic()

    def skip_ahead(self) -> bool:
        """The next turn is not coming: go on with the earliest one that somebody waits for."""
        with self._lock:
            turn = self.next_turn
            if turn is not None and turn in self._claims and not self._may_pass(turn):
                self._waived = turn
                self._advance()
                return True
            later = [claimed for claimed in self._claims if claimed != turn]
            if turn is None or not later or isinstance(self._claims.get(turn), _Waiter):
                return False
            if callable(notify := self._claims.get(turn)):  # its loop is blocked by a call with a later turn
                notify()
            for skipped in range(turn, min(later)):
                self._done[skipped] = self._done[skipped] or _SKIPPED
                self._claims.pop(skipped, None)
            self._holder, self.skips = None, self.skips + 1
            self._advance()
            return True

    def has_gone_by(self, turn: int) -> bool:
        return self._done[turn] == _SKIPPED

    def _stand_in_line(self, waiter: _Waiter) -> None:
        """The last in line stays longest, so it watches the holder. If all did, a crowd would cost its square."""
        poll = _POLL
        while not waiter.signal.acquire(timeout=poll if self._is_live else -1):
            if self._unplanned and (now := monotonic()) - self._watched >= _POLL:
                self._watched = now
                self.check_holder()
            poll = _POLL if self._last_in_line is waiter else _RARE_POLL

    def _may_pass(self, turn: int) -> bool:
        return turn == self._waived or self._is_due(turn)

    def _is_late(self, turn: int) -> bool:
        if self._done[turn] and self._order[turn].outcome:
            self.reordered = True
        return bool(self._done[turn])

    def _advance(self, *, overtaking: bool = False) -> None:
        if self._holder is not None and self._patience is not Patience.OFF:
            return
        turn = self.next_turn
        claim = self._claims.get(turn) if turn is not None and self._may_pass(turn) else None
        if isinstance(claim, _Waiter) and turn is not None:
            del self._claims[turn]
            self._done[turn] = True
        elif self._unplanned:
            claim = self._unplanned.popleft()
            if callable(claim):  # a loop, which comes back by itself; those behind it must not depend on that
                claim()
                self._advance(overtaking=overtaking)
                return
        if isinstance(claim, _Waiter):
            claim.overtook = overtaking or self._holder is not None
            self._hand_to(claim.thread)
            claim.signal.release()
        elif claim:
            claim()

    def _hand_to(self, thread: int) -> None:
        self._holder, self._mark, self._own_work, self._was_overtaken = thread, None, 0.0, False
        self._held_since, self._worked = monotonic(), None
        self.passages += 1

    def _pace(self, turn: int | None) -> None:
        if self._realtime and turn is not None:
            self._pacing = True
            try:
                sleep(max(self._began + self._order[turn].at - monotonic(), 0))
            finally:
                self._held_since, self._pacing = monotonic(), False
