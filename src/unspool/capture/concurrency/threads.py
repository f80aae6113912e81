"""Threads and thread pools. Each thread and each job has a lane, and passes the gate before it starts."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from unspool.capture.patching import Function, when_imported, wraps
from unspool.engine.project import calling_function
from unspool.engine.scope import STRAY_LANE, Scope, current, enter_thread, is_a_service, muted
from unspool.engine.waits import Wait

_is_alive = threading.Thread.is_alive
_pool = threading.local()


def install() -> None:
    wraps(threading.Thread, "start")(_start)
    wraps(threading.Thread, "join")(_join)
    wraps(threading.Thread, "is_alive")(_alive)
    wraps(threading, "_shutdown")(_as_one_wait("shutdown"))
    wraps(threading.Event, "set")(_handing_over)
    when_imported("queue", lambda queue: wraps(queue.Queue, "put")(_handing_over))
    when_imported("concurrent.futures.thread", _patch_pools)


def run_in_lane(scope: Scope | None, run: Callable[[], Any]) -> Any:
    if scope is None and is_a_service():  # a service's own thread
        return run()
    with enter_thread(scope):
        if scope is None or not scope.session.active:
            return run()
        try:
            Wait(scope, " start").block(lambda _: True, None)
            return run()
        finally:
            scope.session.gate.rest()


def _start(real: Function, thread: Any) -> None:
    if (scope := current()) is None and is_a_service():
        real(thread)
        return
    if not getattr(_pool, "is_growing", False) and "_started" in vars(thread) and not thread._started.is_set():
        lane = scope and scope.session.spawn(scope, f"{calling_function()} thread", lambda: _is_alive(thread))
        run, own = thread.run, vars(thread).get("run")

        def start_in_lane() -> None:
            del thread.run
            if own:
                thread.run = own
            run_in_lane(lane, run)

        thread.run = start_in_lane
    with muted():
        real(thread)


def _join(real: Function, thread: Any, timeout: float | None = None) -> None:
    if (scope := current()) is None:
        real(thread, timeout)
        return

    def attempt(limit: float | None) -> bool:
        real(thread, limit)
        return not _is_alive(thread)

    Wait(scope, f"{calling_function()} join").block(attempt, timeout)


def _alive(real: Function, thread: Any) -> Any:
    """A thread lingers for a moment after it has given up the gate, so the answer is a reading."""
    scope = current()
    return scope.session.read(scope, "thread", calling_function(), lambda: real(thread)) if scope else real(thread)


def _handing_over(real: Function, *args: Any, **kwargs: Any) -> Any:
    if (scope := current()) and scope.lane != STRAY_LANE:
        Wait(scope, f"{calling_function()} hand-over").rejoin()
    return real(*args, **kwargs)


def _as_one_wait(name: str) -> Function:
    """For code that joins a pool's workers, whose number varies from run to run."""

    def seam(real: Function, *args: Any, **kwargs: Any) -> None:
        if (scope := current()) is None:
            real(*args, **kwargs)
            return
        wait = Wait(scope, f"{calling_function()} {name}")
        with muted():
            scope.session.gate.rest()
            real(*args, **kwargs)
        wait.block(lambda _: True, None)

    return seam


def _patch_pools(module: Any) -> None:
    @wraps(module._WorkItem, "__init__")
    def submit(real: Function, job: Any, future: Any, *args: Any, **kwargs: Any) -> None:
        real(job, future, *args, **kwargs)
        scope = current()
        job.unspool_scope = scope and scope.session.spawn(scope, f"{calling_function()} job", lambda: not future.done())
        if job.unspool_scope:
            future._unspool_hash = job.unspool_scope.lane

    @wraps(module._WorkItem, "run")
    def run(real: Function, job: Any, *args: Any) -> Any:
        try:
            return run_in_lane(getattr(job, "unspool_scope", None), lambda: real(job, *args))
        finally:
            job.future = None  # it holds any error, whose traceback leads to this frame

    @wraps(module.ThreadPoolExecutor, "_adjust_thread_count")
    def grow(real: Function, pool: Any) -> None:
        _pool.is_growing = True
        try:
            with muted():
                real(pool)
        finally:
            _pool.is_growing = False

    join_workers = _as_one_wait("pool")

    @wraps(module.ThreadPoolExecutor, "shutdown")
    def shutdown(real: Function, pool: Any, wait: bool = True, **kwargs: Any) -> None:
        real(pool, False, **kwargs)
        if wait:
            join_workers(real, pool, True)

    wraps(module._base.Future, "set_result")(_handing_over)
    wraps(module._base.Future, "set_exception")(_handing_over)
    # `wait` and `as_completed` go through sets of futures, whose order would otherwise follow their addresses.
    module._base.Future.__hash__ = lambda future: vars(future).get("_unspool_hash") or object.__hash__(future)
