"""Starting a program so that its interpreter loads Unspool, and seeing it out."""

from __future__ import annotations

import ctypes
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from unspool.model.errors import UnspoolError
from unspool.store.keys.keyring import handing_over
from unspool.store.reader import RunFile

_BOOTSTRAP = Path(__file__).resolve().parent.parent / "capture" / "bootstrap"
PYTHON = re.compile(r"(python|pypy)[\d.]*t?")
_ON_PARENT_DEATH = 1
_FORWARDED = (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)


@contextmanager
def job_folder(*, private: bool = False) -> Iterator[Path]:
    """Where the supervisor and the program leave things for each other. A replay's overlay lies here too.

    A `private` one is removed even if this process is killed.
    """
    try:
        scratch = tempfile.TemporaryDirectory(prefix="unspool-", ignore_cleanup_errors=True)
    except OSError:
        raise UnspoolError("no temporary folder can be written to; free some space, or set TMPDIR") from None
    with _janitor(scratch.name) if private else nullcontext(), scratch as folder:
        yield Path(folder).resolve()


def _janitor(folder: str) -> subprocess.Popen[bytes]:
    """It waits for the end of its input, which comes when we close the pipe or die."""
    script = 'read _; [ -e "$0" ] || exit 0; sleep 1; chmod -R u+rwx "$0"; rm -rf "$0"'
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "env": {"PATH": os.defpath}}
    return subprocess.Popen(["/bin/sh", "-c", script, folder], stdin=subprocess.PIPE, start_new_session=True, **quiet)  # type: ignore[call-overload, no-any-return]


def check_given(command: Sequence[str]) -> None:
    if not command:
        raise UnspoolError("there is no command to run; give one after --, as in `unspool record -- python agent.py`")


def check_command(command: Sequence[str]) -> None:
    check_given(command)
    if PYTHON.fullmatch(os.path.basename(command[0])):
        for word in command[1:]:
            if not word.startswith("-") or word.startswith(("-m", "-c")):
                break
            if found := re.match(r"-[a-bd-ln-zA-V]*?([IES])", word):
                raise UnspoolError(f"Python's -{found[1]} keeps Unspool from loading; run the program without it")


def prepare(folder: Path, job: dict[str, Any], environment: Mapping[str, str], hash_seed: str) -> dict[str, str]:
    """Leave the job for the program, and return the environment that makes its interpreter pick it up."""
    search_path = os.pathsep.join(filter(None, (str(_BOOTSTRAP), environment.get("PYTHONPATH"))))
    added = {"PYTHONPATH": search_path, "PYTHONHASHSEED": hash_seed, "UNSPOOL_JOB": str(folder)}
    added |= keys_for(job)
    job = job | {
        "folder": str(folder),
        "supervisor": os.getpid(),
        "environment": {name: environment.get(name) for name in added},
    }
    (folder / job["mode"]).touch()
    (folder / "job").write_text(json.dumps(job), encoding="utf-8")
    return {**environment, **added}


def keys_for(job: dict[str, Any]) -> dict[str, str]:
    """The variable that gives the program the keys of its job's runs, and of no others."""
    fork, keys = job.get("fork", {}), []
    for path in filter(None, (job.get("run"), fork.get("branch"), fork.get("first_try"))):
        with RunFile(path) as file:
            keys.append(file.key)
    return handing_over(keys)


def launch(command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(command, close_fds="pass_fds" in options, preexec_fn=_tie_to_us(), **options)
    except FileNotFoundError:
        raise UnspoolError(_not_found(command[0])) from None
    except OSError as error:
        way_out = f"run it as `python {command[0]}`" if command[0].endswith(".py") else "check that it is a program"
        raise UnspoolError(f"cannot run {command[0]} ({error.strerror}); {way_out}") from None


def _tie_to_us() -> Callable[[], object] | None:
    """`kill -9` of our command is meant for the program, and cannot be passed on. On Linux the kernel does it."""
    return partial(ctypes.CDLL(None).prctl, _ON_PARENT_DEATH, ctypes.c_ulong(9)) if sys.platform == "linux" else None


def _not_found(program: str) -> str:
    if program.endswith(".py") and os.path.exists(program):
        return f"{program} is not a command; run it as `python {program}`"
    return f"the command {program} was not found; check its name and your PATH"


def wait(
    process: subprocess.Popen[bytes],
    finish: Callable[[], object] | None = None,
    *,
    hears_the_terminal: bool = True,
    on_signal: Callable[[int], object] = lambda _: None,
) -> int:
    """The exit status, negative for a signal. Signals meant for the program are passed on to it."""

    def pass_on(number: int, _: object) -> None:
        on_signal(number)
        _interrupt(process) if number == signal.SIGINT and hears_the_terminal else process.send_signal(number)

    previous = {}
    if threading.current_thread() is threading.main_thread():
        previous = {number: signal.signal(number, pass_on) for number in (*_FORWARDED, signal.SIGINT)}
    try:
        (finish or process.wait)()
        return process.wait()
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def end_by_signal(number: int) -> None:
    """End as the program did, so that whatever started us sees what it would have seen."""
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)


def _interrupt(process: subprocess.Popen[bytes]) -> None:
    """Ctrl-C in a terminal has reached the program already."""
    try:
        terminal = os.open("/dev/tty", os.O_RDONLY)
    except OSError:
        process.send_signal(signal.SIGINT)
        return
    if os.tcgetpgrp(terminal) != os.getpgrp():
        process.send_signal(signal.SIGINT)
    os.close(terminal)


def check_attached(folder: Path, command: Sequence[str]) -> None:
    if (folder / "too-old").exists():
        version = (folder / "too-old").read_text().split()[0]
        raise UnspoolError(f"{command[0]} runs Python {version}; Unspool needs the program to use 3.11 or later")
    if (folder / "refusal").exists():
        raise UnspoolError((folder / "refusal").read_text(encoding="utf-8"))
    if (folder / "failed").exists():
        cause = (folder / "failed").read_text().strip()
        raise UnspoolError(f"the replay could not start ({cause}); check the run with `unspool verify`")
    if (folder / "job").exists():
        raise UnspoolError(
            f"{command[0]} started no Python that Unspool could load into; give a Python command,"
            " and one that keeps PYTHONPATH and runs without -I, -E or -S, or record with --proxy"
        )
