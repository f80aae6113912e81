"""What asyncio's event loops hold outside memory: a selector, a socket pair to wake it, and worker threads."""

from __future__ import annotations

import threading
from contextvars import Context
from functools import partial
from inspect import isfunction, unwrap
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from unspool.capture.checkpoints import Inexact
from unspool.capture.patching import Function, when_imported, wraps
from unspool.engine.project import Project


class Selector(NamedTuple):
    """A loop's epoll, and the two ends of the pair that wakes it."""

    epoll: int
    outlet: int
    inlet: int


class Loops:
    def __init__(self, project: Project) -> None:
        self._project = project
        # For each loop, the errands that its default executor may be busy with. None once it has had other work.
        self._errands: WeakKeyDictionary[Any, list[Any] | None] = WeakKeyDictionary()
        when_imported("asyncio", self._patch)

    def selectors(self) -> list[Selector]:
        found = []
        for loop in [each for each in self._errands if not each.is_closed()]:
            selector, outlet = loop._selector, loop._ssock.fileno()
            if type(selector).__name__ != "EpollSelector" or list(selector.get_map()) != [outlet]:
                raise Inexact("an event loop waits for a descriptor")
            if not all(timer.cancelled() for timer in loop._scheduled):
                raise Inexact("a timer that the record lacks would run out during the pause")
            found.append(Selector(selector.fileno(), outlet, loop._csock.fileno()))
        return found

    def spare_workers(self) -> set[threading.Thread]:
        """Those that are idle and hold nothing of the program's. The asynchronous SDKs leave one behind."""
        return {thread for loop in self._with_spare_workers() for thread in loop._default_executor._threads}

    def dismiss_spare_workers(self) -> None:
        """A loop makes another executor when it needs one."""
        for loop in self._with_spare_workers():
            loop._default_executor.shutdown()
            loop._default_executor = None

    def _with_spare_workers(self) -> list[Any]:
        return [
            loop
            for loop, errands in self._errands.items()
            if errands is not None
            and getattr(loop._default_executor, "_thread_name_prefix", None) == "asyncio"
            and not _unfinished(errands)
        ]

    def _patch(self, asyncio: Any) -> None:
        @wraps(asyncio.selector_events.BaseSelectorEventLoop, "_make_self_pipe")
        def open_loop(real: Function, loop: Any) -> None:
            real(loop)
            self._errands[loop] = []

        @wraps(asyncio.BaseEventLoop, "run_in_executor")
        def run_in_executor(real: Function, loop: Any, executor: Any, func: Any, *args: Any) -> Any:
            future = real(loop, executor, func, *args)
            if executor is None and (errands := self._errands.get(loop)) is not None:
                self._errands[loop] = [*_unfinished(errands), future] if self._is_errand(func, args) else None
            return future

    def _is_errand(self, func: Any, args: tuple[Any, ...]) -> bool:
        """A library's function that is given nothing, as `asyncio.to_thread` passes it on."""
        if args or type(func) is not partial or func.keywords or len(func.args) != 1:
            return False
        if type(getattr(func.func, "__self__", None)) is not Context:
            return False
        work = func.args[0]
        if type(work) is partial and not (work.args or work.keywords):
            work = work.func
        work = unwrap(work)  # such as a cache
        return isfunction(work) and not work.__closure__ and self._project.owner_of(work.__globals__) == "library"


def _unfinished(errands: list[Any]) -> list[Any]:
    """One that was cancelled may still run."""
    return [future for future in errands if future.cancelled() or not future.done()]
