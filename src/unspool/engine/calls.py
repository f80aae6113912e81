"""A step in progress. A seam takes the step's outcomes from it one by one, each with a way to perform it.

A call with a recorded step answers from that step. One without performs, and the journal gets the outcome.
"""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Awaitable, Callable
from contextvars import copy_context
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from unspool.engine.loops import LoopGate
from unspool.engine.scope import Scope, current, muted
from unspool.model.restore import NotRestorableError, restore
from unspool.model.run import Outcome, Site, Step
from unspool.model.values import Encoder
from unspool.store.writer import encode_json

if TYPE_CHECKING:
    from unspool.engine.forks.uplink import Line
    from unspool.engine.playback import Playback

_MAX_INLINE = 200  # bytes of JSON; a longer value goes to the chunk log, where it meets its copy in the next prompt


class Call:
    def __init__(self, scope: Scope, step: int, kind: str, name: str, number: str, site: Site | None) -> None:
        self.session, self.parent, self.lane = scope.session, scope.call, scope.lane
        self.id, self.kind, self.name, self.number, self.site = step, kind, name, number, site
        self.playback: Playback | None = None
        self.route = "live"  # for a tool, whether and how its body runs
        self.source: Step | None = None  # in a fork, the parent's step whose readings it takes
        self.line: Line | None = None  # in a fork, the way by which its request goes out
        self.details: dict[str, Any] = {}
        self.children = 0
        self.waiting = 0
        self.begun: deque[Callable[[], bool]] = deque()  # of each lane and step begun inside it: whether it goes on
        self.ended = False
        self._undelivered: dict[str, Any] = {}

    @property
    def recorded(self) -> Step | None:
        return self.playback.step if self.playback else None

    def encloses(self, other: Call | None) -> bool:
        while other is not None and other is not self:
            other = other.parent
        return other is self

    def touch(self) -> None:
        """A tool that uses a step begun outside it, such as an open shell, has to run in a replay too."""
        scope = current()
        if scope and scope.call and not scope.call.encloses(self):
            scope.call.details["untracked_state"] = [f"step {self.number}, which began outside it"]

    def take(self, channel: str, perform: Callable[[], Any]) -> Any:
        """The next outcome on a channel: bytes or a value, or else an error is raised."""
        gate = self.session.gate
        self.touch()
        with muted():
            if self.playback:
                outcome, turn = self.playback.next(channel)
                if outcome is None or outcome.cancelled:
                    self.session.park()
                self.copy(outcome, overtook=not outcome.immediate and gate.enter(turn))
                return self.hand_out(outcome)
            gate.rest()
            self.waiting += 1
            try:
                value = perform()
            except BaseException as error:
                self.note(channel, None, error, overtook=gate.enter())
                raise
            finally:
                self.waiting -= 1
            self.note(channel, value, None, overtook=gate.enter())
            return value

    async def take_async(
        self, channel: str, perform: Callable[[], Awaitable[Any]], discard: Callable[[], object] | None = None
    ) -> Any:
        """As `take`. `discard` is called if the value arrives after the program has stopped waiting for it.

        The real work runs in a task of its own. The program's task waits on a bare future, as it will in a
        replay, so a cancellation reaches it just as quickly in both.
        """
        asyncio = sys.modules["asyncio"]
        loop = asyncio.get_running_loop()
        self.touch()
        if self.playback:
            return await self._replay_async(loop, channel)
        future = loop.create_future()

        def deliver(work: Any, overtook: bool) -> None:
            if not future.done():
                self.note(channel, *work.result(), overtook=overtook)
                future.set_result(None)

        def arrived(work: Any) -> None:
            if future.done():
                return
            if work.cancelled():  # by a program that cancels all tasks
                future.cancel()
            else:
                LoopGate.of(loop, self.session.gate).post(partial(deliver, work))

        with muted():
            work = run_aside(loop, _attempt(perform, self._undelivered.pop(channel, None)), arrived)
        self.waiting += 1
        try:
            await future
        except asyncio.CancelledError:
            if future.cancelled():
                self.note_cancelled(channel)
                self._give_up(channel, work, discard)
            raise
        finally:
            self.waiting -= 1
        value, error = work.result()
        if error:
            try:
                raise error
            finally:  # its traceback holds this frame, and a cycle would keep all the callers' variables alive
                del error, work
        return value

    def note(
        self, channel: str, value: Any, error: BaseException | None, encoder: Encoder | None = None, **flags: bool
    ) -> None:
        """Put an outcome in the journal."""
        session = self.session
        if not flags.get("immediate"):
            session.last_passed = self
        if not session.journal:
            return
        event: dict[str, Any] = {"type": "outcome", "channel": channel}
        for name, flag in flags.items():
            if flag:
                event[name] = True
        if error is not None:
            event["error"] = (encoder or session.encoder()).encode(error)
        elif type(value) is bytes and channel != "result":
            event["size"] = len(value)
            session.journal.data(self.id, channel, value)
        else:
            stored = (encoder or session.encoder()).encode(value)
            text = "" if channel == "head" else encode_json(stored)
            event |= {"value": stored} if len(text) <= _MAX_INLINE else {"body": text.encode()}
        event["step"], event["at"] = self.id, session.elapsed()
        session.journal.add(event)

    def copy(self, outcome: Outcome, *, overtook: bool = False) -> None:
        """Put a stored outcome in a fork's journal."""
        if fork := self.session.fork:
            with muted():
                fork.copier.outcome(self, outcome, overtook=overtook)

    def leave_output(self) -> None:
        """Print what this tool or command printed in the recording."""
        session = self.session
        with muted():
            if session.fork:
                session.fork.copier.outputs(self)
            elif session.judge:
                session.judge.outputs.catch_up(lambda step: step == self.id)

    def note_cancelled(self, channel: str) -> None:
        if journal := self.session.journal:
            at = self.session.elapsed()
            journal.add({"type": "outcome", "step": self.id, "channel": channel, "at": at, "cancelled": True})

    def end(self, state: str = "ok") -> None:
        if not self.ended:
            self.ended = True
            self.session.ended(self, state)

    def _give_up(self, channel: str, work: Any, discard: Callable[[], object] | None) -> None:
        with muted():
            work.cancel()
            if discard:
                work.add_done_callback(lambda _: discard())
            else:
                self._undelivered[channel] = work

    def hand_out(self, outcome: Outcome) -> Any:
        """Return a recorded value, or raise a recorded error."""
        assert self.playback
        self.session.last_passed = self
        self.playback.delivered(outcome)
        if outcome.size is not None:
            return self.playback.chunk(outcome)
        try:
            if outcome.error is not None:
                raise restore(outcome.error)
            return restore(outcome.value)
        except NotRestorableError as missing:
            self._cannot_restore(str(missing))

    def _cannot_restore(self, name: str) -> NoReturn:
        assert self.session.judge
        self.session.judge.not_captured(
            f"step {self.number} gave a value of class {name}, which the program has not loaded",
            "Import that class before the call, or replay with --recorded-code.",
            step=self.number,
            site=self.site,
        )

    async def _replay_async(self, loop: Any, channel: str) -> Any:
        assert self.playback
        cancelled_error = sys.modules["asyncio"].CancelledError
        with muted():
            outcome, turn = self.playback.next(channel)
        if outcome is not None and outcome.immediate:
            self.copy(outcome)
            return self.hand_out(outcome)
        passed: list[bool] = []
        future, is_wanted = loop.create_future(), True

        def deliver(overtook: bool) -> None:
            passed.append(True)
            if is_wanted and outcome:
                self.copy(outcome, overtook=overtook)
            if not future.done():
                future.set_result(None)

        is_coming = outcome is not None and not outcome.cancelled
        if is_coming:
            LoopGate.of(loop, self.session.gate).post(deliver, turn)
        while not passed:
            try:
                await future
            except cancelled_error:
                if outcome is not None and outcome.cancelled:
                    self.playback.delivered(outcome)
                if not (is_coming and self.playback.step.details.get("outlived_cancel")):
                    if not passed:
                        is_wanted = False
                        self.note_cancelled(channel)
                    raise
                future = loop.create_future()
        assert outcome is not None
        return self.hand_out(outcome)


def run_aside(loop: Any, coroutine: Any, then: Callable[[Any], None] | None = None) -> Any:
    """Run real I/O in a task that no seam sees."""
    with muted():
        task = sys.modules["asyncio"].Task(coroutine, loop=loop, name="unspool", context=copy_context())
        task._log_destroy_pending = False
        _aside.add(task)
        task.add_done_callback(_aside.discard)
        task.add_done_callback(lambda _: coroutine.close())  # it may have been cancelled before its first step
        if then:
            task.add_done_callback(then)
        return task


_aside: set[Any] = set()  # the loop holds its tasks only weakly


async def _attempt(perform: Callable[[], Awaitable[Any]], earlier: Any) -> tuple[Any, BaseException | None]:
    if earlier is not None:
        await sys.modules["asyncio"].wait([earlier])
        if not earlier.cancelled():
            return earlier.result()  # type: ignore[no-any-return]
    try:
        return await perform(), None
    except Exception as error:
        return None, error
