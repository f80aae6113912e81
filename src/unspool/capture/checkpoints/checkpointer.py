"""Turning this process into a checkpoint. `experiments/checkpoints.py` is the supervisor's side.

One copy runs at a time, since all share the scratch folder and the kernel's seal.
"""

from __future__ import annotations

import fcntl
import gc
import os
import posix
import select
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from unspool.capture.checkpoints import Inexact
from unspool.capture.checkpoints.descriptors import Descriptors, identity_of
from unspool.capture.checkpoints.loops import Loops
from unspool.capture.checkpoints.scratch import Scratch
from unspool.capture.checkpoints.sources import Sources
from unspool.capture.checkpoints.threads import alone
from unspool.capture.patching import Function, when_imported, wraps
from unspool.capture.rewind.channel import Channel, Message
from unspool.engine.session import Session

_TIMERS = (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF)


class Checkpointer:
    """Make it before the program starts. `ours` are Unspool's own descriptors, by the names that orders use."""

    def __init__(self, session: Session, folder: str, channel: Channel, ours: Mapping[str, int]) -> None:
        self._session, self._folder, self._channel = session, os.path.realpath(folder), channel
        self._ours = {"stdin": 0, "stdout": 1, "stderr": 2, "channel": channel.socket.fileno(), **ours}
        self._identities = self._identify()
        self._loops, self._sources = Loops(session.project), Sources(self._folder)
        self._first_pid = self._pid = posix.getpid()
        self._is_seeded = False
        wraps(os, "getpid")(self._getpid)
        wraps(os, "kill")(self._kill)
        when_imported("random", self._watch_seeding)

    def pause(self, order: Message, check: Callable[[], object] = lambda: None) -> Message | None:
        """Returns in each copy, with the order that made it. Or with None in this process, if no copy would be exact.

        Call it muted. `check` may raise `Inexact`; by then no other thread runs.
        """
        gate = self._session.gate
        was_held = gate.held_here
        with ExitStack() as stack:
            try:
                self._libc = _libc()
                stack.enter_context(alone(self._session, self._loops, self._libc))
                _hold_still(stack)
                check()
                self._check_streams_and_signals()
                ours = [*self._ours.values(), *order["descriptors"].values()]
                descriptors = Descriptors(self._folder, ours, self._loops.selectors())
                scratch = Scratch(self._folder, descriptors.in_scratch)
                copy = self._copy(order, descriptors)
            except (Inexact, OSError):
                self._decline(order)
                return None
            if copy:
                order = self._serve(copy, order, descriptors, scratch)
            if was_held:
                gate.begin_here()
            gate.excuse_holder()
            return order

    def _check_streams_and_signals(self) -> None:
        if self._identify() != self._identities:
            raise Inexact("a standard stream is redirected")
        if any(signal.getitimer(each)[0] for each in _TIMERS):
            raise Inexact("an alarm is set")
        if signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:
            raise Inexact("a copy's exit status would be lost")

    def _serve(self, copy: int | None, first: Message, descriptors: Descriptors, scratch: Scratch) -> Message:
        """Returns only in later copies. Whatever happens, this process must not run the program a second time."""
        with _or_exit():
            if "stdout" in first["descriptors"]:  # whoever reads what this process printed has to see its end
                posix.dup2(2, 1)
            while copy != 0:
                if copy:
                    self._channel.send({"pid": copy})
                    self._channel.send({"status": posix.waitstatus_to_exitcode(posix.waitpid(copy, 0)[1])})
                order = self._channel.receive() or posix._exit(0)
                try:
                    self._sources.check()
                    scratch.restore()
                    copy = self._copy(order, descriptors)
                except (Inexact, OSError):
                    self._decline(order)
                    copy = None
            self._draw_afresh()
            return order

    def _copy(self, order: Message, descriptors: Descriptors) -> int:
        """The copy's id, or 0 in the copy. If it raises, there is none."""
        with ExitStack() as stack:
            fresh = stack.enter_context(descriptors.anew())
            if (copy := int(self._libc.fork())) < 0:
                raise Inexact("there is no room for another process")
            with _or_exit():
                if copy == 0:
                    self._settle_in(order, fresh)
                _close(order["descriptors"])
                stack.close()
        return copy

    def _settle_in(self, order: Message, fresh: Mapping[int, int]) -> None:
        given = order["descriptors"]
        if "lifeline" not in self._ours:
            self._ours["lifeline"] = posix.dup(given["lifeline"])
        for number, new in {**fresh, **{self._ours[name]: new for name, new in given.items()}}.items():
            posix.dup2(new, number, posix.get_inheritable(number))
        self._identities, self._pid = self._identify(), posix.getpid()
        threading.main_thread()._set_native_id()  # type: ignore[attr-defined]
        _tie(self._ours["lifeline"], with_its_children=order["apart"])

    def _decline(self, order: Message) -> None:
        _close(order["descriptors"])
        self._channel.send({"pid": None})

    def _identify(self) -> dict[str, object]:
        return {name: identity_of(number) for name, number in self._ours.items()}

    def _getpid(self, real: Function) -> Any:
        """Libraries that see a new id drop their state: `tempfile`, for one, would draw other names."""
        return self._first_pid if (pid := real()) == self._pid else pid

    def _kill(self, real: Function, pid: int, number: int) -> Any:
        return real(self._pid if pid == self._first_pid and posix.getpid() == self._pid else pid, number)

    def _watch_seeding(self, random: Any) -> None:
        def note(real: Function, *args: Any, **kwargs: Any) -> Any:
            self._is_seeded = True
            return real(*args, **kwargs)

        for owner, name in ((random, "seed"), (random, "setstate"), (random._inst, "setstate")):
            wraps(owner, name)(note)

    def _draw_afresh(self) -> None:
        """Beyond the record, each new process has other random numbers, unless the program has seeded them."""
        if "random" in sys.modules and not self._is_seeded:
            sys.modules["_random"].Random.seed(sys.modules["random"]._inst)


def _libc() -> Any:
    """For its `fork`. That of `os` reseeds `random`, forgets the running loop, and calls every library's hook."""
    try:
        import ctypes
    except ImportError:
        raise Inexact("this Python has no ctypes") from None
    return ctypes.PyDLL(None)


@contextmanager
def _or_exit() -> Iterator[None]:
    try:
        yield
    except BaseException:
        posix._exit(1)


def _hold_still(stack: ExitStack) -> None:
    """No finalizer and no signal handler runs in a checkpoint, and Ctrl-C is not meant for it."""
    if gc.isenabled():
        gc.disable()
        stack.callback(gc.enable)
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, blocked)
    if (asyncio := sys.modules.get("asyncio")) and (loop := asyncio._get_running_loop()):
        stack.callback(asyncio._set_running_loop, loop)  # 3.11 keeps it with the id of the process


def _tie(lifeline: int, *, with_its_children: bool) -> None:
    """The kernel kills this process when the supervisor closes the pipe's other end, or dies."""
    if with_its_children:
        posix.setsid()
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -posix.getpid() if with_its_children else posix.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    is_cut = select.poll()
    is_cut.register(lifeline, select.POLLIN)
    if is_cut.poll(0):
        posix._exit(1)


def _close(descriptors: Mapping[str, int]) -> None:
    for number in descriptors.values():
        posix.close(number)
