"""The supervisor's end of one warm process, which makes one replay at a time."""

from __future__ import annotations

import json
import os
import select
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from unspool.capture.warm import FITS, PLAN, READY, SHORTER_PLAN
from unspool.experiments import supervisor
from unspool.experiments.attempt import leave_job, outcome, printed
from unspool.experiments.explain import Replayed
from unspool.experiments.program import Program
from unspool.experiments.seal import Seal
from unspool.store.keys import keyring

_PATIENCE = 120  # seconds for its imports, since no judge watches those


class NotReadyError(Exception):
    """`plan` has the imports that another warm process could make, if any."""

    def __init__(self, plan: bytes) -> None:
        self.plan = plan


class Forked(NamedTuple):
    """A warm replay. What it wrote to stderr is held back, since a fresh one may yet take its place."""

    replayed: Replayed
    stderr: bytes


class WarmProcess:
    """It is sealed as a replay is, and each fork narrows the seal to a folder of its own."""

    def __init__(self, program: Program, job: dict[str, Any], plan: bytes) -> None:
        self.plan, self.replays = plan, 0
        with ExitStack() as stack:
            self._folder = stack.enter_context(supervisor.job_folder(private=True))
            self._seal = stack.enter_context(closing(Seal()))
            self._line, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            stack.enter_context(self._line)
            with theirs:
                self._process = stack.enter_context(self._start(program, job, theirs.fileno()))
            stack.callback(self._process.kill)
            self._wait_until_ready()
            self.close = stack.pop_all().close

    def _start(self, program: Program, job: dict[str, Any], line: int) -> subprocess.Popen[bytes]:
        (self._folder / PLAN).write_bytes(self.plan)
        job = job | {"warm": "server", "line": line, "command": program.argv}
        options = {"env": leave_job(program, job, self._folder, self._seal), "cwd": program.directory}
        # Python's streams are made now, so these are of the sorts that each fork's will be.
        with (self._folder / "stderr").open("ab") as stderr:
            streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": stderr}
            return self._seal.start(
                [self._folder], lambda: supervisor.launch(program.argv, pass_fds=[line], **options, **streams)
            )

    def _wait_until_ready(self) -> None:
        said = _is_readable(self._line, _PATIENCE) and self._line.recv(len(READY))
        if said == READY and not self._seal.refused:
            return
        if said == b"":
            with suppress(subprocess.TimeoutExpired):
                if self._process.wait(1) == -signal.SIGINT:
                    raise KeyboardInterrupt
        shorter = self._folder / SHORTER_PLAN
        raise NotReadyError(shorter.read_bytes() if shorter.exists() else b"")

    def replay(self, program: Program, job: dict[str, Any], arguments: list[str]) -> Forked | None:
        """None for a misfit: a replay whose imports did not go as the scout's."""
        self.replays += 1
        self._seal.refused = []
        scratch = Path(tempfile.mkdtemp(dir=self._folder))
        try:
            environment = leave_job(program, job, scratch, self._seal)
            keys = {name: environment[name] for name in environment.keys() & {keyring.VARIABLE}}
            order = {"job": str((scratch / "job").rename(scratch / "claimed")), "arguments": arguments, "keys": keys}
            replayed = outcome(program, scratch, self._seal, *self._run(order, scratch))
            return Forked(replayed, (scratch / "stderr").read_bytes()) if (scratch / FITS).exists() else None
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def _run(self, order: dict[str, Any], scratch: Path) -> tuple[int, bytes]:
        """The fork's exit status and its output."""
        outlet, inlet = os.pipe()
        with open(outlet, "rb"):
            with open(inlet, "wb"), (scratch / "stderr").open("ab") as stderr, self._seal.rules([scratch]) as rules:
                descriptors = [inlet, stderr.fileno(), *[rules] * self._seal.is_available]
                socket.send_fds(self._line, [json.dumps(order).encode()], descriptors)
            output = b"".join(printed(outlet, lambda: _is_readable(self._line, 0)))
        if not (status := self._line.recv(20)):
            raise ConnectionResetError
        return int(status), output


def _is_readable(line: socket.socket, timeout: float) -> bool:
    poll = select.poll()
    poll.register(line, select.POLLIN)
    return bool(poll.poll(timeout * 1000))
