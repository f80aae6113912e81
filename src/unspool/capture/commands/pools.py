"""`ProcessPoolExecutor` and `multiprocessing.Pool`. The pools run unseen, and a replay starts no worker."""

from __future__ import annotations

import os
import posix
import threading
from _thread import start_new_thread
from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from itertools import islice
from time import sleep
from typing import Any

from unspool.capture.commands.jobs import Job, courier_of
from unspool.capture.patching import Function, wraps
from unspool.engine.project import calling_function
from unspool.engine.scope import Scope, current, muted, observing, process_scope
from unspool.engine.waits import Wait

_AHEAD = 256  # jobs that `imap` hands out beyond those that are done; its input may have no end


def _unseen(real: Function, *args: Any, **kwargs: Any) -> Any:
    if current() is None:
        return real(*args, **kwargs)
    with muted():
        return real(*args, **kwargs)


def _as_one_wait(scope: Scope, action: Callable[[], object]) -> None:
    wait = Wait(scope, f"{calling_function()} pool")
    with muted():
        scope.session.gate.rest()
        action()
    wait.block(lambda _: True, None)


def _end_with(parent: int) -> None:
    """A replay or a fork can end on the spot, and an executor's workers would wait for it for ever."""
    with muted():
        while os.getppid() == parent:
            sleep(0.2)
        os._exit(1)


def patch_executor(module: Any) -> None:
    executor, futures = module.ProcessPoolExecutor, module._base
    import_module("concurrent.futures.thread")  # its seam puts futures in order
    supervised: set[int] = set()  # this process, if it is a replay or a fork

    @wraps(executor, "__init__")
    def init(real: Function, *args: Any, **kwargs: Any) -> None:
        if (scope := observing()) and scope.session.script:
            with muted():
                supervised.add(posix.getpid())  # the copy of a checkpoint has another than `os` says
        _unseen(real, *args, **kwargs)

    @wraps(module, "_process_worker")
    def work(real: Function, *args: Any) -> None:
        if (parent := os.getppid()) in supervised:
            start_new_thread(_end_with, (parent,))
        real(*args)

    @wraps(executor, "submit")
    def submit(real: Function, pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (scope := current()) is None:
            return real(pool, function, *args, **kwargs)
        future, inner = futures.Future(), list[Any]()

        def settle(succeeded: bool, value: Any) -> None:
            del future.running, future.cancel  # they refer to it, and would keep its result in memory
            if not succeeded and type(value) is futures.CancelledError:
                future.cancel()
                future.set_running_or_notify_cancel()
            else:
                (future.set_result if succeeded else future.set_exception)(value)

        def done(real_future: Any) -> None:
            error = futures.CancelledError() if real_future.cancelled() else real_future.exception()
            job.arrived(error is None, real_future.result() if error is None else error)

        def really() -> None:
            inner.append(real(pool, function, *args, **kwargs))
            inner[0].add_done_callback(done)

        def ask(method: str) -> bool:
            """Only the real pool knows whether a worker has taken the job."""

            def look() -> bool:
                with muted():
                    return bool(inner and getattr(inner[0], method)())

            now = current()
            return bool(now.session.read(now, "command", f"{calling_function()} {method}", look) if now else look())

        is_a_map = isinstance(function, partial) and function.func is module._process_chunk
        arguments = {"items": args[0]} if is_a_map else {"args": args, "kwargs": kwargs}
        job = Job(scope, pool, function.args[0] if is_a_map else function, arguments, settle)
        future._unspool_hash = job.scope.lane
        future.running = lambda: not future.done() and ask("running")
        future.cancel = lambda: (future.done() or ask("cancel")) and futures.Future.cancel(future)
        job.start(really)
        return future

    @wraps(executor, "shutdown")
    def shutdown(real: Function, pool: Any, wait: bool = True, **kwargs: Any) -> None:
        if (scope := current()) is None or not wait:
            _unseen(real, pool, wait, **kwargs)
            return

        def finish() -> None:
            real(pool, wait, **kwargs)
            courier_of(scope.session).wait_for(lambda job: job.owner is pool)

        _as_one_wait(scope, finish)

    def see_jobs_out() -> None:
        """As Python does for the real futures, whose callbacks run before it ends."""
        if scope := process_scope():
            courier_of(scope.session).wait_for(lambda job: isinstance(job.owner, executor))

    threading._register_atexit(see_jobs_out)  # type: ignore[attr-defined]


def patch_pool(module: Any) -> None:
    pool_class = module.Pool

    def scope_for(pool: Any) -> Scope | None:
        return None if isinstance(pool, module.ThreadPool) else current()

    @wraps(pool_class, "__init__")
    def init(real: Function, pool: Any, *args: Any, **kwargs: Any) -> None:
        if isinstance(pool, module.ThreadPool) or (scope := observing()) is None:
            real(pool, *args, **kwargs)
            return
        if scope.session.script:
            pool._repopulate_pool = lambda: None  # until a job is real
        with muted():
            real(pool, *args, **kwargs)

    def hire(pool: Any) -> None:
        if vars(pool).pop("_repopulate_pool", None):
            with muted():
                pool._repopulate_pool()

    def start(scope: Scope, pool: Any, function: Any, arguments: Any, callbacks: Any, submit: Function) -> Any:
        """The program gets a result of the pool's own class, which keeps the pool alive and `join` waiting."""
        pool._check_running()
        with muted():
            result = module.ApplyResult(pool, *callbacks)
        job = Job(scope, pool, function, arguments, lambda *outcome: result._set(0, outcome))

        def really() -> None:
            hire(pool)
            submit(partial(job.arrived, True), partial(job.arrived, False))

        job.start(really)
        return result

    @wraps(pool_class, "apply_async")
    def apply_async(
        real: Function,
        pool: Any,
        func: Any,
        args: Any = (),
        kwds: Any = None,
        callback: Any = None,
        error_callback: Any = None,
    ) -> Any:
        submit = partial(real, pool, func, args, kwds or {})
        if (scope := scope_for(pool)) is None:
            hire(pool)
            return submit(callback, error_callback)
        return start(scope, pool, func, {"args": args, "kwargs": kwds or {}}, (callback, error_callback), submit)

    @wraps(pool_class, "_map_async")
    def map_async(real: Function, pool: Any, func: Any, items: Any, mapper: Any, size: Any = None, *then: Any) -> Any:
        """A whole map is one step, since how it is cut into chunks depends on the machine."""
        if (scope := scope_for(pool)) is None:
            hire(pool)
            return real(pool, func, items, mapper, size, *then)
        if not (items := list(items)) or (size is not None and size <= 0):  # these are ready at once
            return real(pool, func, items, mapper, size or 0, *then)
        submit = partial(real, pool, func, items, mapper, size)
        return start(scope, pool, func, {"items": items}, then or (None, None), submit)

    def feed(pool: Any, results: Any, func: Any, items: Iterable[Any], size: int) -> None:
        """As the pool's own thread would, but in a lane: taking the next item runs the program's code."""
        room, count = threading.Semaphore(_AHEAD), 0

        def settle(place: int, *outcome: Any) -> None:
            results._set(place, outcome)
            room.release()

        def submit(work: tuple[Any, ...], arrived: Function) -> None:
            hire(pool)
            real_result = module.ApplyResult(pool, partial(arrived, True), partial(arrived, False))
            pool._taskqueue.put(([(real_result._job, 0, *work, {})], None))  # a closed pool still takes it

        try:
            rest = iter(items)
            while (chunk := tuple(islice(rest, size))) and room.acquire() and pool._state != module.TERMINATE:
                work = (func, chunk) if size == 1 else (module.mapstar, ((func, chunk),))
                if (scope := current()) is None:  # the run is over
                    submit(work, partial(settle, count))
                else:
                    job = Job(scope, pool, func, {"items": chunk}, partial(settle, count))
                    job.start(partial(submit, work, job.arrived))
                count += 1
        except Exception as error:
            results._set(count, (False, error))
            count += 1
        results._set_length(count)

    def imap(real: Function, pool: Any, func: Any, iterable: Any, chunksize: int = 1, **more: Any) -> Any:
        if scope_for(pool) is None or chunksize < 1 or more:
            hire(pool)
            return real(pool, func, iterable, chunksize, **more)
        pool._check_running()
        results = (module.IMapIterator if real.__name__ == "imap" else module.IMapUnorderedIterator)(pool)
        threading.Thread(target=feed, args=(pool, results, func, iterable, chunksize), daemon=True).start()
        return results if chunksize == 1 else (item for chunk in results for item in chunk)

    wraps(pool_class, "imap")(imap)
    wraps(pool_class, "imap_unordered")(imap)

    @wraps(pool_class, "join")
    def join(real: Function, pool: Any) -> None:
        if (scope := scope_for(pool)) is None or pool._state == module.RUN:
            real(pool)
        else:
            _as_one_wait(scope, partial(real, pool))

    @wraps(pool_class, "terminate")
    def terminate(real: Function, pool: Any) -> None:
        real(pool)
        if scope := scope_for(pool):
            for job in courier_of(scope.session).jobs():
                if job.owner is pool:
                    job.abandon()

    # This also runs when a pool is collected, and at exit.
    end_pool = pool_class._terminate_pool.__func__
    pool_class._terminate_pool = classmethod(
        lambda cls, *args: end_pool(cls, *args) if issubclass(cls, module.ThreadPool) else _unseen(end_pool, cls, *args)
    )
