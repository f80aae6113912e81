"""Event loops, asyncio's and uvloop's: lanes for tasks, and the gate for timers and calls from other threads."""

from __future__ import annotations

import sys
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Any

from unspool.capture import clocks
from unspool.capture.patching import Function, caller_frame, direct_caller, when_imported, wraps
from unspool.engine.calls import run_aside
from unspool.engine.loops import LoopGate
from unspool.engine.project import calling_function
from unspool.engine.scope import STRAY_LANE, Scope, current, muted, observing, run_scope, scope_of, within
from unspool.engine.waits import Wait


def install() -> None:
    when_imported("asyncio", _patch_asyncio)
    when_imported("uvloop", lambda uvloop: _patch_loop(uvloop.Loop, sys.modules["asyncio"]))


def asyncio_scope() -> Scope | None:
    """The scope for a call, unless the coroutine runs under another library, such as Trio."""
    asyncio = sys.modules.get("asyncio")
    return observing() if asyncio and asyncio._get_running_loop() else None


async def settle(perform: Callable[[], Awaitable[Any]]) -> Any:
    """Await housekeeping, such as closing connections, that takes more rounds of the loop when they are real."""
    if asyncio_scope() is None or (scope := current()) is None:
        return await perform()
    loop = sys.modules["asyncio"].get_running_loop()
    wait, future = Wait(scope, f"{calling_function()} settle"), loop.create_future()

    def finished(_: object) -> None:
        if not wait.endless:
            wait.post(loop, lambda: future.set_result(None), future.done)

    work = run_aside(loop, perform(), finished)
    await future
    return work.result()


async def pass_gate(key: str) -> None:
    """Take this task's place in the order again, after a wait that no seam saw."""
    if scope := current():
        loop = sys.modules["asyncio"].get_running_loop()
        wait, future = Wait(scope, key), loop.create_future()
        if not wait.endless:
            wait.post(loop, lambda: future.set_result(None), future.done)
        await future


def _patch_asyncio(asyncio: Any) -> None:
    _patch_loop(asyncio.BaseEventLoop, asyncio)

    def as_completed(real: Function, awaitables: Any, **kwargs: Any) -> Any:
        """Start the coroutines in the order given. asyncio would start them in the order of their addresses."""
        if current() and asyncio_scope() and not (asyncio.isfuture(awaitables) or asyncio.iscoroutine(awaitables)):
            awaitables = [asyncio.ensure_future(each) for each in dict.fromkeys(awaitables)]
        return real(awaitables, **kwargs)

    wraps(asyncio, "as_completed")(as_completed)
    asyncio.tasks.as_completed = asyncio.as_completed


def _patch_loop(cls: Any, asyncio: Any) -> None:
    real_call_soon = cls.call_soon

    def call_soon(loop: Any, callback: Any, *args: Any, context: Any = None) -> Any:
        handle = real_call_soon(loop, callback, *args, context=context)
        if scope := scope_of(context):
            LoopGate.of(loop, scope.session.gate).stir()
        return handle

    cls.call_soon = call_soon

    @wraps(cls, "run_forever")
    def run_forever(real: Function, loop: Any) -> None:
        if (scope := run_scope()) and not (loop.is_closed() or loop.is_running()):
            LoopGate.of(loop, scope.session.gate).starting()
        real(loop)
        # What stopped the loop may have passed no gate, as the end of its default executor does.
        if (scope := current()) and scope.lane != STRAY_LANE:
            Wait(scope, f"{calling_function()} loop").rejoin()

    @wraps(cls, "stop")
    def stop(real: Function, loop: Any) -> Any:
        if scope := run_scope():
            LoopGate.of(loop, scope.session.gate).stopping()
        return real(loop)

    @wraps(cls, "time")
    def time(real: Function, loop: Any) -> Any:
        scope = current()
        clock = monotonic if cls is asyncio.BaseEventLoop else lambda: real(loop)
        if scope is None or direct_caller().get("__name__") == "asyncio.base_events":
            return clock()
        return clocks.read(scope, "monotonic", clock)  # one name for both: a service under uvloop replays on asyncio

    @wraps(cls, "shutdown_default_executor")
    async def shutdown_default_executor(real: Function, *args: Any, **kwargs: Any) -> Any:
        with muted():  # whether there is one depends on name look-ups, which a replay does not make
            return await real(*args, **kwargs)

    @wraps(cls, "call_soon_threadsafe")
    def call_soon_threadsafe(real: Function, loop: Any, callback: Any, *args: Any, context: Any = None) -> Any:
        scope = current()
        if scope is None or loop.is_closed():
            return real(loop, callback, *args, context=context)
        frame = caller_frame()
        if asyncio._get_running_loop() is loop or (frame and frame.f_code.co_name == "_asyncgen_finalizer_hook"):
            handle = real(loop, callback, *args, context=context)
            if asyncio._get_running_loop() is loop:
                LoopGate.of(loop, scope.session.gate).stir()
            return handle
        handle = asyncio.Handle(callback, args, loop, context)
        Wait(scope, f"{calling_function()} threadsafe").post(loop, handle._run, handle.cancelled)
        return handle

    _patch_tasks(cls, asyncio)
    _patch_timers(cls, asyncio)


def _patch_tasks(cls: Any, asyncio: Any) -> None:
    class Task(asyncio.Task):  # type: ignore[misc]
        """Sets of tasks, such as those of `asyncio.wait`, would otherwise be in the order of their addresses."""

        def __hash__(self) -> int:
            return self._unspool_hash  # type: ignore[no-any-return]

    @wraps(cls, "create_task")
    def create_task(real: Function, loop: Any, coroutine: Any, **kwargs: Any) -> Any:
        if (scope := current()) is None or loop.is_closed():
            return real(loop, coroutine, **kwargs)
        key = calling_function()
        if key.endswith("__del__"):  # the garbage collector decides when, so it cannot be part of the order
            with muted():
                return real(loop, coroutine, **kwargs)
        session = scope.session
        lane = session.spawn(scope, f"{key} task", lambda: not task.done())
        with within(lane):
            if loop.get_task_factory() is None:
                task = Task.__new__(Task)
                task._unspool_hash = lane.lane
                task.__init__(coroutine, loop=loop, **kwargs)  # type: ignore[misc]
            else:
                task = real(loop, coroutine, **kwargs)
        task._unspool_site = session.site()
        return task


def _patch_timers(cls: Any, asyncio: Any) -> None:
    real_call_later = cls.call_later

    class Timer(asyncio.TimerHandle):  # type: ignore[misc]
        """A timer fires when it passes the gate. One that lost its race in the recording never does in a replay."""

        alarm: Any = None

        def cancel(self) -> None:
            asyncio.Handle.cancel(self)
            if self.alarm:
                self.alarm.cancel()

    def start(scope: Scope, loop: Any, delay: float, when: float, callback: Any, args: Any, context: Any) -> Any:
        is_sleep = callback is asyncio.futures._set_result_unless_cancelled
        wait = Wait(scope, f"{calling_function()} {'sleep' if is_sleep else 'timer'}")
        timer = Timer(when, callback, args, loop, context)

        def arm(seconds: float) -> None:
            if not timer.cancelled():
                with muted():
                    timer.alarm = real_call_later(loop, seconds, wait.post, loop, fire, timer.cancelled)

        def fire() -> None:
            timer.alarm = None  # they hold each other, which would keep the callback's arguments alive
            # An unrecorded timer's callback may ask the replayed clock whether it is due, and else set itself again.
            if scope.session.is_replaying and (told := clocks.latest("monotonic")) and told < when and not is_sleep:
                clocks.pass_time(when - told)
            timer._run()

        def arm_for_the_rest(waited: float) -> None:
            if not (timer.cancelled() or loop.is_closed()):
                with muted():
                    loop.call_soon_threadsafe(arm, delay - waited)

        if wait.turn is not None:
            wait.post(loop, timer._run, timer.cancelled)
        elif wait.outlasts_prefix:
            wait.when_real(arm_for_the_rest)
        elif is_sleep and scope.session.is_replaying and not wait.endless:
            clocks.pass_time(delay)
            arm(min(delay, clocks.NEW_SLEEP))
        elif not wait.endless:
            arm(delay)
        return timer

    def now(loop: Any) -> Any:
        with muted():
            return loop.time()

    @wraps(cls, "call_later")
    def call_later(real: Function, loop: Any, delay: Any, callback: Any, *args: Any, context: Any = None) -> Any:
        if (scope := current()) is None or delay is None or loop.is_closed():
            return real(loop, delay, callback, *args, context=context)
        return start(scope, loop, delay, now(loop) + delay, callback, args, context)

    @wraps(cls, "call_at")
    def call_at(real: Function, loop: Any, when: Any, callback: Any, *args: Any, context: Any = None) -> Any:
        if (scope := current()) is None or when is None or loop.is_closed():
            return real(loop, when, callback, *args, context=context)
        told = clocks.latest("monotonic")
        return start(scope, loop, when - (told or now(loop)), when, callback, args, context)
