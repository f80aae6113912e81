"""One more run of a recorded program, in a process of its own and under the seal."""

from __future__ import annotations

import json
import os
import select
import signal
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unspool.experiments import proxied, supervisor, trust
from unspool.experiments.explain import Replayed
from unspool.experiments.program import Program
from unspool.experiments.seal import Seal


@dataclass(frozen=True)
class Attempt:
    program: Program
    process: subprocess.Popen[bytes]
    scratch: Path
    seal: Seal

    def finish(self) -> Replayed:
        """Wait for the program to end. Its output is in the result if it was given a pipe."""
        process, output, signals = self.process, list[bytes](), set[int]()
        pieces = printed(process.stdout.fileno(), lambda: process.poll() is not None) if process.stdout else ()
        status = supervisor.wait(process, lambda: output.extend(pieces), on_signal=signals.add)
        is_interrupted = not signals.isdisjoint((signal.SIGINT, signal.SIGTERM, signal.SIGHUP))
        if is_interrupted and not (_report(self.scratch, status) or {}).get("went_live"):
            raise KeyboardInterrupt  # whatever the program made of it, that is no verdict on the run
        return outcome(self.program, self.scratch, self.seal, status, b"".join(output))


def outcome(program: Program, scratch: Path, seal: Seal, status: int, output: bytes) -> Replayed:
    """Of a program that has ended."""
    report = _report(scratch, status)
    supervisor.check_attached(scratch, program.argv)
    return Replayed(
        run=program.run,
        root=program.root,
        report=report,
        status=status,
        output=output.decode(errors="replace"),
        refused=seal.refused or (report or {}).get("refused", []),
        sealed=seal.is_available,
        recorded_code=program.recorded_code,
        changed=program.changed,
    )


@contextmanager
def attempt(
    program: Program, job: dict[str, Any], *, sealed: bool = True, writable: Sequence[Path] = (), **options: Any
) -> Iterator[Attempt]:
    """Start the program. `job` adds to what it is told, and `options` are those of `Popen`.

    A program that still runs at the end of the block is killed.
    """
    if is_proxied := proxied.is_proxied(program.run):
        proxied.check_possible(job)
    with (
        supervisor.job_folder(private=program.file.envelope is not None) as scratch,
        closing(Seal(wanted=sealed or is_proxied)) as seal,
    ):
        options["cwd"] = program.directory
        options["stderr"] = options.get("stderr") or program.stderr
        if is_proxied:
            process = _start_host(program, scratch, _whole_job(program, job, seal), options)
        else:
            options["env"] = leave_job(program, job, scratch, seal)
            process = seal.start([scratch, *writable], lambda: supervisor.launch(program.argv, **options))
        with process:
            try:
                yield Attempt(program, process, scratch, seal)
            finally:
                process.kill()


def leave_job(program: Program, job: dict[str, Any], scratch: Path, seal: Seal) -> dict[str, str]:
    """Returns the environment with which the program picks it up."""
    return supervisor.prepare(scratch, _whole_job(program, job, seal), program.environment, program.hash_seed)


def _whole_job(program: Program, job: dict[str, Any], seal: Seal) -> dict[str, Any]:
    told: dict[str, Any] = {"mode": "replay", "run": program.file.path, "store": str(program.store.path)}
    told |= {"root": str(program.root), "settings": program.settings, "routes": {}, "realtime": False}
    return told | {"sealed": seal.is_available, "edited": program.edited} | job


def _start_host(
    program: Program, scratch: Path, job: dict[str, Any], options: dict[str, Any]
) -> subprocess.Popen[bytes]:
    """The proxy's host has to accept connections, so it is not sealed. It seals the program that it starts."""
    header = program.run.header
    is_foreign = not trust.is_own(program.store, program.path, header) or bool(header.get("fork", {}).get("foreign"))
    job = job | {"folder": str(scratch), "command": program.argv, "foreign": is_foreign}
    (scratch / "job").write_text(json.dumps(job), encoding="utf-8")
    return supervisor.launch(proxied.host_command(scratch), env=os.environ | supervisor.keys_for(job), **options)


def printed(pipe: int, has_ended: Callable[[], bool]) -> Iterator[bytes]:
    """Up to the program's end. A worker that it left behind may hold the pipe open for ever."""
    poll = select.poll()
    poll.register(pipe, select.POLLIN)
    while True:
        had_ended = has_ended()
        if poll.poll(500):
            if not (data := os.read(pipe, 1 << 16)):
                return
            yield data
        elif had_ended:
            return


def _report(folder: Path, status: int) -> dict[str, Any] | None:
    try:
        report: dict[str, Any] = json.loads((folder / "report").read_text(encoding="utf-8"))
    except (OSError, ValueError):
        report = {}
    if status == -2 and not report.get("cut_short"):
        raise KeyboardInterrupt
    return report or None
