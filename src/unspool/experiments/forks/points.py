"""Checkpoints at the steps where forks went live, so that another fork from the same step replays nothing."""

from __future__ import annotations

import json
import os
import socket
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from unspool.capture.rewind.channel import Channel, Message
from unspool.engine.forks.policy import ONLY_BEYOND_THE_CUT
from unspool.experiments import proxied
from unspool.experiments.attempt import Attempt, printed
from unspool.experiments.checkpoints import Copy, finish
from unspool.experiments.explain import Replayed
from unspool.store.keys.keyring import handing_over
from unspool.store.reader import RunFile
from unspool.store.writer import Position

if TYPE_CHECKING:
    from unspool.experiments.forks.plan import Plan

Job = dict[str, Any]
Start = Callable[..., AbstractContextManager[Attempt]]  # is given the job, and then descriptors to pass on

_KEPT = 4  # a search returns to the steps on either side of its guess
_PER_BRANCH = (*ONLY_BEYOND_THE_CUT, "branch", "uplink")


class ForkPoints:
    """For forks of one run, one at a time, with its output captured and no input."""

    def __init__(self) -> None:
        self.tokens: dict[int, int] = {}  # of each model call in a prefix, by its id, so that it is parsed once
        self._points: dict[str, _Point] = {}  # the one used last comes last

    def close(self) -> None:
        while self._points:
            self._points.popitem()[1].close()

    @staticmethod
    def can_serve(plan: Plan) -> bool:
        """Not if the prefix may act, or if more than the program's own process has a part in it."""
        is_recorded_here = not ("imported" in plan.run.header or proxied.is_proxied(plan.run))
        may_act = plan.acts or bool(plan.cut.reopened and plan.routing.sandboxes)
        return sys.platform == "linux" and is_recorded_here and not may_act

    def run(self, plan: Plan, job: Job, surroundings: object, start: Start) -> Replayed:
        """Run a branch's program to its end: from a checkpoint if there is one, and else leaving one."""
        with RunFile(job["fork"]["branch"]) as file:
            position = file.position()
        key = _prefix_of(plan, job, surroundings, position)
        point = self._points.pop(key, None) or _Point()
        try:
            if not point.go_on(job, position):
                point.close()
                point = _Point()
                point.begin(job, position, start)
            ended = point.finish(plan)
        except BaseException:
            point.close()
            raise
        if point.is_paused and not ended.refused:  # the seal's list would hold the refusal against later copies too
            self._points[key] = point
        else:
            point.close()
        if len(self._points) > _KEPT:
            self._points.pop(next(iter(self._points))).close()
        return ended


def _prefix_of(plan: Plan, job: Job, surroundings: object, position: Position) -> str:
    """All that bears on the way up to the cut. Forks for which it is equal can share a checkpoint."""
    program, fork = plan.program, {name: value for name, value in job["fork"].items() if name not in _PER_BRANCH}
    launch = [program.path, program.root, program.argv, program.environment, program.settings, program.edited]
    return json.dumps([job | {"fork": fork}, surroundings, launch, plan.is_quiet, position.log_size], default=str)


class _Point:
    """A program that pauses at its cut if it can. It stands in for whichever process runs the branch."""

    def __init__(self) -> None:
        self.is_paused = False
        self._resources, self._of_the_branch = ExitStack(), ExitStack()
        self._prefix: bytes | None = None  # what it printed up to the cut
        self._output: bytes | None = None

    def close(self) -> None:
        with self._resources:
            self._of_the_branch.close()

    def begin(self, job: Job, position: Position, start: Start) -> None:
        """The order for the first copy is waiting when the program gets to the cut."""
        ours, theirs = map(self._resources.enter_context, socket.socketpair())
        self._channel = Channel(ours)
        self._order({}, {})
        checkpoint = {"channel": theirs.fileno(), "start": position.offset}
        self._attempt = self._resources.enter_context(start(job | {"checkpoint": checkpoint}, theirs.fileno()))
        theirs.close()

    def go_on(self, job: Job, position: Position) -> bool:
        """The seal keeps the checkpoint from opening the new branch's file for writing, so it is handed over open."""
        if not self.is_paused:
            return False
        fork = job["fork"]
        changes = {name: fork[name] for name in ONLY_BEYOND_THE_CUT}
        with open(fork["branch"], "ab") as branch:
            order = {"changes": changes, "branch": fork["branch"], "keys": handing_over([position.key])}
            self._order(order, {"branch": branch.fileno(), "uplink": fork["uplink"]})
        return self._copy.exists

    def finish(self, plan: Plan) -> Replayed:
        self._output = None
        with self._of_the_branch:
            ended = finish(replace(self._attempt, program=plan.program), self)
        return replace(ended, output=(self._output or b"").decode(errors="replace"))

    def wait(self) -> int:
        if self._output is None:
            self._output = self._read_output()
        return (self._copy if self.is_paused else self._attempt.process).wait()

    def send_signal(self, number: int) -> None:
        (self._copy if self.is_paused else self._attempt.process).send_signal(number)

    def _order(self, order: Message, descriptors: dict[str, int]) -> None:
        self._outlet, inlet = os.pipe()
        self._of_the_branch.callback(os.close, self._outlet)
        try:
            copy = Copy(self._channel, order, descriptors | {"stdout": inlet}, apart=False)
            self._copy = self._of_the_branch.enter_context(closing(copy))
        finally:
            os.close(inlet)

    def _read_output(self) -> bytes:
        process = self._attempt.process
        assert process.stdout
        if self._prefix is None:  # its pipe ends when it pauses
            self._prefix = b"".join(printed(process.stdout.fileno(), lambda: process.poll() is not None))
            while not self._channel.has_news(0.05):
                if process.poll() is not None:
                    return self._prefix
            self.is_paused = self._copy.exists
        rest = printed(self._outlet, lambda: self._copy.has_ended) if self.is_paused else ()
        return self._prefix + b"".join(rest)
