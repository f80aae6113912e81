"""Stops the program as each step begins, and does what the supervisor asks until it is told to go on."""

from __future__ import annotations

import errno
import json
import os
import socket
import sys
from _thread import RLock
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from os import _exit
from types import FrameType
from typing import TYPE_CHECKING, Any

from unspool.capture.patching import caller_frame, when_imported
from unspool.capture.rewind import holders, looks, strands
from unspool.capture.rewind.aside import aside
from unspool.capture.rewind.channel import END, START, Channel, Message
from unspool.capture.rewind.holders import Stack
from unspool.engine.calls import Call
from unspool.engine.scope import muted
from unspool.engine.session import Session

if TYPE_CHECKING:
    from unspool.capture.checkpoints.checkpointer import Checkpointer


def install(session: Session, job: dict[str, Any], folder: str) -> None:
    descriptor = job["channel"]
    try:
        is_ours = os.fstat(descriptor).st_ino == job["inode"]
    except OSError:
        is_ours = False
    if not is_ours:
        raise OSError(errno.EBADF, "a wrapper closed the debugger's connection; give the Python command after --")
    os.set_inheritable(descriptor, False)
    strands.install()
    Probe(session, job).install(folder)


class Probe:
    def __init__(self, session: Session, job: dict[str, Any]) -> None:
        assert session.script
        assert session.judge
        self.project = session.project
        self._session, self._script, self._judge, self._job = session, session.script, session.judge, job
        self._channel = Channel(socket.socket(fileno=job["channel"]))
        self._talking = RLock()
        self._counting = RLock()
        self._began_in: dict[int, strands.Strand] = {}
        self._last_stack: Stack = ()
        self._checkpointer: Checkpointer | None = None

    def install(self, folder: str) -> None:
        # The supervisor can take back what was printed only if no wrapper stands in between.
        if self._job["checkpoints"] and os.fstat(1).st_ino == self._job["stdout"]:
            from unspool.capture.checkpoints.checkpointer import Checkpointer

            self._checkpointer = Checkpointer(self._session, folder, self._channel, {})
        self._hide_credentials()
        self._session.before_step = self._before_step
        conclude = self._judge.conclude

        def conclude_and_stop(*args: Any, **kwargs: Any) -> None:
            conclude(*args, **kwargs)
            with muted():
                self._stop({"stop": END, "kept_frames": bool(self._last_stack)}, self._final_stack)

        self._judge.conclude = conclude_and_stop  # type: ignore[method-assign]
        sys.breakpointhook = self._breakpoint
        when_imported("pdb", lambda pdb: setattr(pdb, "set_trace", self._breakpoint))
        steps, routes = self._script.run.steps, self._script.routes
        silent = {"answered": routes.answered, "skipped": routes.skipped}
        greeting = {how: [steps[each].number for each in ids] for how, ids in silent.items()}
        self._stop({"stop": START, "checkpoints": bool(self._checkpointer), **greeting}, tuple)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Time spent here is no stall, and no seam sees what is done."""
        with self._counting:
            self._judge.pauses += 1
        try:
            with muted():
                yield
        finally:
            with self._counting:
                self._session.gate.excuse_holder()
                self._judge.pauses -= 1

    def ask(self, message: Message) -> Message:
        with self.paused(), self._talking:
            self._channel.send(message)
            return self._receive()

    def without_credentials(self, text: str) -> str:
        return self._script.credentials.twin().scrub(text.encode(errors="replace")).decode(errors="replace")

    def _hide_credentials(self) -> None:
        """What the recording never read is still today's, and an expression or a debugger could print it."""
        recorded = {each.key for each in self._script.run.readings if each.source in ("env", "env.listed")}
        credentials = self._script.credentials.twin()
        for name, value in dict(os.environ).items():
            if name not in recorded and (hidden := credentials.variable(name, value)) != value:
                os.environ[name] = hidden

    def _before_step(self, call: Call) -> None:
        enclosing = self._began_in.get(call.parent.id) if call.parent else None
        if call.recorded and call.recorded.children:
            self._began_in[call.id] = strands.here()
        # Holding frames delays the finalizers of their values, so it is done only at the last step, and on request.
        if self._job["to_the_end"] and all(map(self._script.is_incidental, [*self._script.unclaimed.values()])):
            self._last_stack = strands.logical_stack(enclosing)
        message = {"stop": call.number, "astray": self._output_is_astray(call)}
        self._stop(message, lambda: strands.logical_stack(enclosing))

    def _output_is_astray(self, call: Call) -> bool:
        """The judge compares output at the end, which is too late for someone who looks now."""
        astray = self._judge.outputs.astray()
        if astray and not self._job["edited"]:  # a `print` added to look at something is no reason to refuse
            self._judge.diverged(f"the output differs before step {call.number}", differences=astray[0], site=astray[1])
        return astray is not None

    def _final_stack(self) -> Stack:
        """Where an uncaught error arose. Or else the last step's frames as they ended, the last to end first."""
        trace, frames = getattr(sys, "last_traceback", None), []
        while trace:
            frames.append((strands.here(), trace.tb_frame))
            trace = trace.tb_next
        if frames:
            return frames[::-1]
        own = {frame for _, frame in holders.own_frames(self.project, self._last_stack)}
        kept = [pair for pair in reversed(self._last_stack) if pair[1] in own]
        return [*kept, *(pair for pair in self._last_stack if self.project.owner_of(pair[1].f_globals) == "library")]

    def _stop(self, message: Message, find_stack: Callable[[], Stack]) -> None:
        with self.paused(), self._talking:
            with suppress(Exception):
                sys.__stdout__.flush()  # type: ignore[union-attr]
            self._channel.send(message)
            while (request := self._receive())["do"] != "go":
                if request["do"] == "pause" and self._checkpointer:
                    self._checkpointer.pause(request)
                else:
                    self._channel.send_encoded(self._serve(request, find_stack()))

    def _serve(self, request: Message, stack: Stack) -> bytes:
        if request["do"] in ("memory", "values"):
            found = holders.gather(self.project, stack)
            failure = b'{"failed": "the copy of the process in which it was evaluated died"}'
            return aside(lambda: self._look(request, found)) or failure
        frames = [frame for _, frame in holders.own_frames(self.project, stack)]
        if request["do"] == "pdb":
            import_module("unspool.capture.rewind.remote_pdb").look_around(self, frames, request["frame"])
        elif request["do"] == "attach":
            import_module("unspool.capture.rewind.editor").attach(self, request["socket"], request["debugpy"])
        else:
            import_module("unspool.capture.rewind.editor").suspend(frames)
        return b"{}"

    def _look(self, request: Message, found: list[holders.Holder]) -> bytes:
        is_memory = request["do"] == "memory"
        answer = looks.memory(self.project, found) if is_memory else looks.values(self.project, found, request)
        return self._script.credentials.scrub(json.dumps(answer).encode())

    def _breakpoint(self, *_: Any, **__: Any) -> None:
        """The program has no terminal, so the supervisor decides whether to stop, and lends its own."""
        frame: FrameType | None = caller_frame()
        if self._session.active and frame and self.ask({"breakpoint": True})["stop"]:
            with muted():
                debugger = import_module("unspool.capture.rewind.remote_pdb").Stepping(self)
            debugger.set_trace(frame)

    def _receive(self) -> Message:
        if (message := self._channel.receive()) is None:
            _exit(1)
        return message
