"""Kills a function at each of its writes to a store.

The forks come from a process of their own. A test's process has servers' threads, whose locks a fork would wait for.
"""

import itertools
import os
import pickle
import shutil
import signal
import subprocess
import sys
import traceback

_CHANGES = ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.link", "sqlite3.connect")


def crashed_copies(store, command):
    """A copy of the store for each write of `command(store=copy)`, as a kill there leaves it."""
    order = pickle.dumps((store, command))
    done = subprocess.run([sys.executable, "-P", "-B", __file__], input=order, stdout=subprocess.PIPE, check=True)
    return [store.with_name(name) for name in done.stdout.decode().split()]


def _make_copies(store, command):
    os.fsync = lambda _: None  # a kill loses nothing that the kernel has
    command(store=shutil.copytree(store, store.with_name("not-killed")))  # so that no fork has anything to import
    for number in itertools.count(1):
        copy = shutil.copytree(store, store.with_name(f"killed-{number}"))
        if not (child := os.fork()):
            _run_until_write(number, command, copy)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if not status:
            return
        assert status == -signal.SIGKILL
        yield copy


def _run_until_write(number, command, store):
    """The process gets SIGKILL at that write, halfway if it is an `os.write`."""
    writes, write = itertools.count(1), os.write

    def step(last_act=lambda: None):
        if next(writes) == number:
            last_act()
            os.kill(os.getpid(), signal.SIGKILL)

    def audit(event, arguments):
        if event in _CHANGES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            step()

    os.write = lambda file, data: step(lambda: write(file, data[: len(data) // 2])) or write(file, data)
    os.fsync = lambda _: step()
    sys.addaudithook(audit)
    try:
        command(store=store)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


if __name__ == "__main__":
    print(*(copy.name for copy in _make_copies(*pickle.load(sys.stdin.buffer))))  # noqa: S301 - from the test itself
