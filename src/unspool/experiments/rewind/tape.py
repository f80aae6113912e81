"""One replay that stops as each step begins. It goes back only to a checkpoint."""

from __future__ import annotations

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any, NamedTuple

from unspool.capture.rewind.channel import END, START, Channel, Message
from unspool.experiments.attempt import attempt
from unspool.experiments.checkpoints import Copy, finish
from unspool.experiments.explain import verdict_of
from unspool.experiments.program import Program
from unspool.model.errors import UnspoolError
from unspool.model.verdict import Verdict

Prompt = Callable[[str], str]  # shows pdb's output, which ends in its prompt, and gives a line; "" at the input's end
OnPlace = Callable[[str], None]

_MAX_CHECKPOINTS = 16  # each is a process, which shares with its neighbours the memory that has not changed
_TRIES = 4  # steps in a row; a framework may have a second thread only while its tools run


class Ended(Exception):
    """The replay is over, and there is nothing more to look at."""

    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict


def checked(expression: str) -> str:
    """An expression, once it is known to be one."""
    if not isinstance(expression, str) or not expression.strip():
        raise UnspoolError("there is no expression; give one in Python, such as 'len(messages)'")
    try:
        compile(expression.strip(), "<expression>", "eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        cause = getattr(error, "msg", None) or str(error) or "it is nested too deeply"
        raise UnspoolError(f"{expression!r} is not a Python expression ({cause}); mend it, and quote it") from None
    return expression.strip()


class _Checkpoint(NamedTuple):
    """`process` is None for the one that we started."""

    process: Copy | None
    channel: Channel
    place: str
    passed: frozenset[str]
    is_astray: bool
    printed: int


class Tape:
    """`to_the_end` keeps the last step's frames for a look at the end. `shared` are descriptors for the program.

    `on_place` is told each place that the replay reaches. Without `checkpoints`, `keep` does nothing.
    """

    def __init__(
        self,
        program: Program,
        routes: Mapping[str, str],
        *,
        to_the_end: bool,
        prompt: Prompt | None = None,
        shared: Sequence[int] = (),
        quiet: bool = True,
        on_place: OnPlace | None = None,
        checkpoints: bool = False,
    ) -> None:
        self._wants_checkpoints = checkpoints and sys.platform == "linux"
        self._program, self._routes, self._prompt = program, dict(routes), prompt
        self._shared, self._is_quiet, self._on_place = shared, quiet, on_place
        self._start(to_the_end=to_the_end)

    def _start(self, *, to_the_end: bool) -> None:
        self.place: str = START
        self.passed: set[str] = set()
        self.heeds_breakpoints = self._is_astray = self._is_touched = False
        self._checkpoints: list[_Checkpoint] = []
        self._copy: Copy | None = None
        self._tries_left = 0
        with ExitStack() as resources:
            self._printed = resources.enter_context(tempfile.TemporaryFile())
            ours, theirs = map(resources.enter_context, socket.socketpair())
            probe = {"channel": theirs.fileno(), "inode": os.fstat(theirs.fileno()).st_ino}
            probe |= {"checkpoints": self._wants_checkpoints, "stdout": os.fstat(self._printed.fileno()).st_ino}
            job = {"routes": self._routes, "rewind": probe | {"to_the_end": to_the_end, "edited": self._program.edited}}
            options: dict[str, Any] = {"stdout": self._printed, "stderr": subprocess.DEVNULL} if self._is_quiet else {}
            options |= {"stdin": subprocess.DEVNULL, "pass_fds": [theirs.fileno(), *self._shared]}
            # In a session of its own, Ctrl-C at our prompt does not reach it.
            self._attempt = resources.enter_context(attempt(self._program, job, start_new_session=True, **options))
            resources.callback(self._kill_first)
            resources.callback(self._close_copies)
            theirs.close()
            self._channel = Channel(ours)
            greeting = self._receive()
            self._can_keep: bool = greeting["checkpoints"]
            self._answered: set[str] = set(greeting["answered"])
            self.skipped: set[str] = set(greeting["skipped"])  # the steps inside tools that will not run
            self._resources = resources.pop_all()

    def close(self) -> None:
        self._resources.close()

    @property
    def is_sealed(self) -> bool:
        return self._attempt.seal.is_available

    @property
    def output(self) -> str:
        """What the program has printed so far."""
        descriptor = self._printed.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    @property
    def warnings(self) -> list[str]:
        """Why the values may not be those of the recorded run, though every step so far has matched."""
        warnings = []
        if changed := self._program.changed:
            files = ", ".join(changed[:4]) + (" and more" if len(changed) > 4 else "")
            warnings.append(f"these are the values of today's code, which differs in {files}; see --recorded-code")
        if self._is_astray:
            warnings.append("the program's output already differs from the recorded")
        behind = self._answered & self.passed - {self.place}
        for step in self._program.run.steps.values():
            if step.number in behind and (
                lost := step.details.get("untracked_state") or step.details.get("unstorable")
            ):
                warnings.append(
                    f"step {step.number} (tool {step.name}) was answered from the record, which lacks: {lost[0]}"
                )
                break
        if not self.is_sealed:
            warnings.append("the kernel's seal is not available, so native code is not kept from the network or files")
        return warnings

    def advance(self) -> str:
        """Go on to the next step, nested or not, or to the end. Raises `Ended` if the replay diverges or is over."""
        if self._tries_left:
            self._try_to_keep()
        self._channel.send({"do": "go"})
        message = self._receive()
        if self._attempt.seal.refused:
            self._copy.kill() if self._copy else self._kill_first()
            raise Ended(self._verdict())
        self.place, self._is_astray = str(message["stop"]), message.get("astray", self._is_astray)
        self.passed.add(self.place)
        if self._on_place:
            self._on_place(self.place)
        if self.place == END and not self._has_ended_well():
            if not message["kept_frames"]:
                raise Ended(self.finish())
            self.close()  # a finalizer that they delayed may be the cause, so try without them
            self._start(to_the_end=False)
            while self.place != END:
                self.advance()
        return self.place

    def keep(self) -> None:
        """Leave a checkpoint on going on from here, or else soon after: where a copy of the process would be exact."""
        self._tries_left = _TRIES

    def _try_to_keep(self) -> None:
        self._tries_left -= 1
        if self._checkpoints and self._checkpoints[-1].place == self.place:
            self._tries_left = 0
            return
        if not self._can_keep or self._is_touched or self.place in (START, END):
            return
        printed = os.fstat(self._printed.fileno()).st_size
        here = _Checkpoint(self._copy, self._channel, self.place, frozenset(self.passed), self._is_astray, printed)
        if self._go_on_from(here):
            self._tries_left = 0
            self._checkpoints.append(here)
            self._thin_out()

    def go_back(self, before: Collection[str]) -> bool:
        """To the latest checkpoint that is beyond none of these places. If False, this tape is of no more use."""
        while self._checkpoints:
            latest = self._checkpoints[-1]
            if self._copy:
                self._copy.close()
            if latest.passed.isdisjoint(set(before) - {latest.place}) and self._go_on_from(latest):
                os.ftruncate(self._printed.fileno(), os.lseek(self._printed.fileno(), latest.printed, os.SEEK_SET))
                self.place, self.passed, self._is_astray = latest.place, set(latest.passed), latest.is_astray
                self._is_touched = False
                return True
            self._copy = self._checkpoints.pop().process
        return False

    def _go_on_from(self, checkpoint: _Checkpoint) -> bool:
        copy = Copy(checkpoint.channel, {"do": "pause"}, {}, apart=True)
        with ExitStack() as unless_made:
            unless_made.callback(copy.close)
            if copy.exists:
                self._copy, self._channel = copy, copy.channel
                unless_made.pop_all()
        return copy.exists

    def _thin_out(self) -> None:
        """The gaps grow with the distance from here. The first stays: all the others hang on its process."""
        if len(self._checkpoints) > _MAX_CHECKPOINTS:
            at = [len(each.passed) for each in self._checkpoints]
            least = min(range(1, len(at) - 1), key=lambda n: (at[n + 1] - at[n - 1]) / (at[-1] - at[n + 1] + 1))
            if process := self._checkpoints.pop(least).process:
                process.close()

    def _close_copies(self) -> None:
        for copy in filter(None, [self._copy, *(each.process for each in reversed(self._checkpoints))]):
            copy.close()

    def ask(self, action: str, **details: Any) -> Message:
        self._channel.send({"do": action, **details})
        return self._receive()

    def evaluate(
        self, expressions: Sequence[str], *, frame: int = 0, opened: bool = False, names: bool = False
    ) -> Message:
        """`opened` shows the attributes of an object that has no repr; `names` also asks for all that are defined."""
        answer = self.ask("values", expressions=list(expressions), frame=frame, open=opened, names=names)
        failed = {"value": None, "reason": answer.get("failed"), "holds": None, "holder": None, "missing": None}
        return {"results": [failed] * len(expressions), "names": []} | answer

    def finish(self) -> Verdict:
        """Let the program run to its end."""
        try:
            while True:
                self._channel.send({"do": "go"})
                self._receive()
        except Ended as ended:
            return ended.verdict

    def _receive(self) -> Message:
        while (message := self._channel.receive()) is not None:
            if "breakpoint" in message:
                self._channel.send({"stop": self.heeds_breakpoints and self._prompt is not None})
            elif "prompt" in message:
                self._is_touched = True  # what is typed at pdb's prompt can change the program
                self._channel.send({"line": self._prompt(message["prompt"]) if self._prompt else ""})
            else:
                return message
        raise Ended(self._verdict())

    def _has_ended_well(self) -> bool:
        report = json.loads((self._attempt.scratch / "report").read_text(encoding="utf-8"))
        return bool(report["result"] == "identical")

    def _verdict(self) -> Verdict:
        ended = finish(self._attempt, self._copy) if self._copy else self._attempt.finish()
        return replace(verdict_of(ended), output=self.output)

    def _kill_first(self) -> None:
        """With its group, since the command may be a wrapper around the program."""
        if self._attempt.process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._attempt.process.pid, signal.SIGKILL)
