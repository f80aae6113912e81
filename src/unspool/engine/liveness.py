"""Telling a thread that is slow from one that is blocked. Linux says which; elsewhere only time does."""

from __future__ import annotations

from os import O_RDONLY, close, listdir, open, read
from sys import platform
from threading import get_native_id
from time import clock_gettime, monotonic, process_time, thread_time


def _read(path: str) -> bytes:
    descriptor = open(path, O_RDONLY)
    try:
        return read(descriptor, 1024)
    finally:
        close(descriptor)


def _is_runnable(thread: int | str) -> bool:
    return _read(f"/proc/self/task/{thread}/stat").rpartition(b")")[2][1:2] in (b"R", b"D")


def work_done(thread: int) -> object:
    """A mark that stays equal only while the thread is blocked. A wait for the GIL wakes every few milliseconds."""
    try:
        if _is_runnable(thread):
            return object()
        try:
            return _read(f"/proc/self/task/{thread}/schedstat")
        except FileNotFoundError:
            return _read(f"/proc/self/task/{thread}/status")[-80:]
    except OSError:
        return process_time() // 0.005


def time_at_work(thread: int) -> float:
    """A clock that stands still while the thread waits for a processor, or for anything else."""
    try:
        return clock_gettime(~thread << 3 | 6) if platform == "linux" else monotonic()  # as pthread_getcpuclockid
    except OSError:  # it has ended
        return 0.0


class Idleness:
    """Whether the rest of the process has done anything since the last look. Use it from one thread."""

    def __init__(self) -> None:
        self._used = 0.0

    def look(self) -> bool:
        before, self._used = self._used, process_time() - thread_time()
        if self._used - before > 0.002:
            return False
        try:
            return not any(_is_runnable(each) for each in listdir("/proc/self/task") if int(each) != get_native_id())
        except OSError:
            return True
