"""`subprocess` and `os.system`."""

from __future__ import annotations

import io
import os
from importlib import import_module
from typing import Any

from unspool.capture.commands.command import Command
from unspool.capture.patching import Function, direct_caller, when_imported, wraps
from unspool.capture.pipes import CHUNK, PulledReader
from unspool.engine.scope import Scope, current, muted

_POSITIONAL = ("bufsize", "executable", "stdin", "stdout", "stderr", "preexec_fn", "close_fds", "shell", "cwd", "env")
# Python asks the system about itself through these. They run in a replay too, under the seal.
_PROBES = ("platform", "ctypes.util", "uuid", "_osx_support")
_POOLS = "unspool.capture.commands.pools"


def install() -> None:
    wraps(os, "system")(_system)
    when_imported("subprocess", _patch_popen)
    when_imported("concurrent.futures.process", lambda module: import_module(_POOLS).patch_executor(module))
    when_imported("multiprocessing.pool", lambda module: import_module(_POOLS).patch_pool(module))


def _system(real: Function, command: Any) -> Any:
    if (scope := current()) is None:
        return real(command)
    step = Command(scope, command, shell=True)

    def perform() -> Any:
        redirections = {1: step.inherited("stdout", None), 2: step.inherited("stderr", None)}
        actions = [(os.POSIX_SPAWN_DUP2, inlet, target) for target, inlet in redirections.items() if inlet is not None]
        variables = step.for_a_python_child({"shell": True}).get("env")
        if not (actions or variables):
            return real(command)
        try:
            child = os.posix_spawn("/bin/sh", ["sh", "-c", command], variables or os.environ, file_actions=actions)
        finally:
            step.started()
        status = os.waitpid(child, 0)[1]
        step.drain()
        return status

    status = step.call.take("wait", perform)
    step.exited(os.waitstatus_to_exitcode(status))
    return status


def _step_of(process: Any) -> Command | None:
    step: Command | None = vars(process).get("_unspool_step")
    return step if step and (current() or not step.is_live) else None


def _patch_popen(subprocess: Any) -> None:
    popen = subprocess.Popen

    @wraps(popen, "__init__")
    def init(real: Function, process: Any, args: Any, *more: Any, **options: Any) -> None:
        scope, caller = current(), direct_caller("subprocess").get("__name__")
        if caller in _PROBES:
            with muted():
                real(process, args, *more, **options)
        elif scope is None or len(more) > len(_POSITIONAL) or caller == "asyncio.unix_events":
            real(process, args, *more, **options)
        else:
            _start(real, scope, process, args, dict(zip(_POSITIONAL, more, strict=False)) | options)

    @wraps(popen, "_execute_child")
    def execute_child(real: Function, process: Any, *args: Any, **kwargs: Any) -> None:
        if not vars(process).get("_unspool_is_replayed"):
            real(process, *args, **kwargs)
        else:
            process._close_pipe_fds(*args[10:16])

    @wraps(popen, "communicate")
    def communicate(real: Function, process: Any, input: Any = None, timeout: float | None = None) -> Any:
        if (step := _step_of(process)) is None:
            return real(process, input, timeout)
        step.sent(input)
        perform = step.finishing(lambda: list(real(process, input, timeout)), lambda: process.returncode)
        answer = step.call.take("communicate", perform)
        process.returncode = step.exited(process.returncode)
        return tuple(answer)

    def status(real: Function, process: Any, *args: Any, **kwargs: Any) -> Any:
        if (step := _step_of(process)) is None or step.status is not None:
            return real(process, *args, **kwargs)
        perform = step.finishing(lambda: real(process, *args, **kwargs), lambda: process.returncode)
        if (code := step.call.take(real.__name__, perform)) is not None:
            process.returncode = step.exited(code)
        return code

    wraps(popen, "wait")(status)
    wraps(popen, "poll")(status)

    @wraps(popen, "send_signal")
    def send_signal(real: Function, process: Any, number: int) -> None:
        if not vars(process).get("_unspool_is_replayed"):
            with muted():
                real(process, number)


def _start(real: Function, scope: Scope, process: Any, args: Any, options: dict[str, Any]) -> None:
    if not isinstance(args, str | bytes | os.PathLike | list | tuple):
        args = list(args)
    step = Command(scope, args, shell=bool(options.get("shell")), cwd=options.get("cwd"), env=options.get("env"))

    def perform() -> Any:
        streams = {name: step.inherited(name, options.get(name)) for name in ("stdout", "stderr")}
        try:
            real(process, args, **options | streams | step.for_a_python_child(options))
        finally:
            step.started()
        return process.pid

    try:
        pid = step.call.take("start", perform)
    except BaseException:
        step.failed()
        raise
    if not step.is_live:  # everything of a Popen but the child
        process._unspool_is_replayed = True
        with muted():
            real(process, args, **options | {"user": None, "group": None, "extra_groups": None})
        process.pid = pid
    process._unspool_step = step
    for name in ("stdout", "stderr"):
        if (stream := getattr(process, name)) is not None:
            setattr(process, name, _like(stream, _buffered_like(stream, _Output(step, name, stream))))
    if process.stdin is not None:
        process.stdin = _like(process.stdin, _Input(step, process.stdin))


def _like(stream: Any, binary: Any) -> Any:
    if isinstance(stream, io.TextIOWrapper):
        return io.TextIOWrapper(
            binary, stream.encoding, stream.errors, line_buffering=stream.line_buffering, write_through=True
        )
    return binary


def _buffered_like(stream: Any, raw: _Output) -> Any:
    """With `bufsize=0`, `read(size)` gives what has come, where a buffer would wait for all of it."""
    return raw if isinstance(getattr(stream, "buffer", stream), io.RawIOBase) else io.BufferedReader(raw)


class _Output(PulledReader):
    def __init__(self, step: Command, channel: str, real: Any) -> None:
        def read() -> bytes:
            return os.read(real.fileno(), CHUNK)

        super().__init__(lambda: step.call.take(channel, read) if current() else read(), real.close)
        self._real = real

    def fileno(self) -> int:
        if (scope := current()) and direct_caller().get("__name__") != "subprocess":
            advice = "Read from the command's stdout object, or run it inside a tool."
            scope.session.escape(scope, "a command's output, read through its descriptor", advice)
        return self._real.fileno()  # type: ignore[no-any-return]


class _Input(io.BufferedIOBase):
    """Writes wait in the real stream's buffer, so a command that has ended raises only where it otherwise would."""

    def __init__(self, step: Command, real: Any) -> None:
        self._step, self._real = step, real

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._real.fileno()  # type: ignore[no-any-return]

    def write(self, data: Any) -> int:
        if current():
            self._step.sent(data)
        if not self._step.is_live:
            return memoryview(data).nbytes
        return getattr(self._real, "buffer", self._real).write(data)  # type: ignore[no-any-return]

    def flush(self) -> None:
        super().flush()
        if not self._real.closed:  # the garbage collector may get to it first
            self._real.flush()

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._real.close()
