"""A fork takes only its own thread along, so a checkpoint is made where there is no other."""

from __future__ import annotations

import posix
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from signal import SIGKILL
from time import monotonic, sleep
from typing import Any

from unspool.capture.checkpoints import Inexact
from unspool.capture.checkpoints.loops import Loops
from unspool.engine.session import Session

_PATIENCE = 0.5  # seconds, for threads that were joined or told to end
_lasting: set[str] = set()  # those that did not, and are not waited for again


@contextmanager
def alone(session: Session, loops: Loops, libc: Any) -> Iterator[None]:
    """Inside the block this is the only thread. The judge's, which looks for stalls, starts again after it."""
    judge, workers = session.judge, loops.spare_workers()
    if set(threading.enumerate()) - workers != {threading.current_thread()}:
        raise Inexact("the program has other threads")
    if not (judge and judge.is_watching and threading.current_thread() is threading.main_thread()):
        raise Inexact("the run has not begun, or not in the main thread")
    if _lasting & (others := _others()):
        raise Inexact("a library has threads of its own")
    judge.stop_watching()
    try:
        loops.dismiss_spare_workers()
        if len(others) > len(workers) + 1:
            _tell_of_a_fork(libc)
        deadline = monotonic() + _PATIENCE
        while others := _others():
            if monotonic() > deadline:
                _lasting.update(others)
                raise Inexact("a library has threads of its own")
            sleep(0.0002)
        yield
    finally:
        judge.watch()


def _others() -> set[str]:
    return set(posix.listdir("/proc/self/task")) - {str(threading.get_native_id())}


def _tell_of_a_fork(libc: Any) -> None:
    """Native pools, such as NumPy's, end their threads before any fork and start them again on demand."""
    if (child := libc.fork()) == 0:
        posix._exit(0)
    if child > 0:
        libc.kill(child, SIGKILL)  # it may be waiting to hand the GIL to a thread that it does not have
        posix.waitpid(child, 0)
