"""A fork takes only its own thread along, so a checkpoint is made where there is no other."""

from __future__ import annotations

import posix
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic, sleep

from unspool.capture.checkpoints import Inexact
from unspool.capture.checkpoints.loops import Loops
from unspool.engine.session import Session

_PATIENCE = 2.0  # seconds, for threads that were told to end


@contextmanager
def alone(session: Session, loops: Loops, fork: Callable[[], int]) -> Iterator[None]:
    """Inside the block this is the only thread. The judge's, which looks for stalls, starts again after it."""
    judge, workers = session.judge, loops.spare_workers()
    if set(threading.enumerate()) - workers != {threading.current_thread()}:
        raise Inexact("the program has other threads")
    if not (judge and judge.is_watching and threading.current_thread() is threading.main_thread()):
        raise Inexact("the run has not begun, or not in the main thread")
    others, deadline = _count() - len(workers) - 2, monotonic() + _PATIENCE
    judge.stop_watching()
    try:
        loops.dismiss_spare_workers()
        while _count() > others + 1 and monotonic() < deadline:
            sleep(0.0002)
        if others and len(sys._current_frames()) == 1:
            _tell_of_a_fork(fork)
        if _count() > 1:
            raise Inexact("a library has threads of its own")
        yield
    finally:
        judge.watch()


def _count() -> int:
    return len(posix.listdir("/proc/self/task"))


def _tell_of_a_fork(fork: Callable[[], int]) -> None:
    """Native pools, such as NumPy's, end their threads before any fork and start them again on demand."""
    if (child := fork()) == 0:
        posix._exit(0)
    if child > 0:
        posix.waitpid(child, 0)
