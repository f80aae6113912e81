"""Runs the `unspool` command in a fork of a process that has loaded it, since its imports take most of a test's time.

Each command is still a process of its own, with its own folder, environment, pipes and exit status.
"""

import atexit
import gc
import json
import os
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from importlib import import_module

_READ_AT_START = ("PYTHON", "LC_", "LD_")
_START = {"LANG": "C.UTF-8"}
_LOADED_LATE = ("unspool.analysis.diff.runs", "unspool.experiments.forks.transport", "rich.console", "rich.table")
_LOADED_LATE += ("encodings.idna", "encodings.utf_8_sig")
_in_use = threading.Lock()


def run(command, *, cwd, env, stdin, timeout):
    """None where only a fresh process will do."""
    at_start = {name: value for name, value in env.items() if name == "LANG" or name.startswith(_READ_AT_START)}
    at_start.pop("PYTHONHASHSEED", None)
    if at_start != _START or sys.platform != "linux" or not _in_use.acquire(blocking=False):
        return None
    try:
        return _run(_server(), [os.fspath(word) for word in command], os.fspath(cwd), env, stdin, timeout)
    finally:
        _in_use.release()


@cache
def _server():
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        command = [sys.executable, "-P", "-B", __file__, str(theirs.fileno())]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)  # as each command's are
        return ours, subprocess.Popen(command, env=_START, pass_fds=[theirs.fileno()], **pipes)


def _run(server, command, cwd, env, stdin, timeout):
    line, _ = server
    (theirs_in, ours_in), (ours_out, theirs_out), (ours_err, theirs_err) = os.pipe(), os.pipe(), os.pipe()
    socket.send_fds(line, [json.dumps([command, cwd, env]).encode()], [theirs_in, theirs_out, theirs_err])
    for descriptor in (theirs_in, theirs_out, theirs_err):
        os.close(descriptor)
    process = int(line.recv(20))
    with ThreadPoolExecutor(4) as pool:
        pool.submit(_feed, ours_in, stdin)
        ending = pool.submit(lambda: int(line.recv(20))), pool.submit(_read, ours_out), pool.submit(_read, ours_err)
        try:
            return subprocess.CompletedProcess(command, *[each.result(timeout) for each in ending])
        except BaseException as error:
            os.killpg(process, 9)
            error.add_note(f"{command} had printed {[each.result(timeout) for each in ending[1:]]}")
            raise


def _feed(descriptor, text):
    with suppress(BrokenPipeError), open(descriptor, "w", encoding="utf-8", errors="replace") as pipe:
        pipe.write(text)


def _read(descriptor):
    with open(descriptor, encoding="utf-8", errors="replace") as pipe:
        return pipe.read()


def _become_a_command(line):
    """Returns in each child."""
    while True:
        message, descriptors, *_ = socket.recv_fds(line, 1 << 20, 3)
        if not message:
            os._exit(0)
        if not (child := os.fork()):
            break
        for descriptor in descriptors:
            os.close(descriptor)
        line.send(b"%d" % child)
        line.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    line.close()
    os.setpgid(0, 0)
    for number, descriptor in enumerate(descriptors):
        os.dup2(descriptor, number)
        os.close(descriptor)
    sys.argv[:], cwd, env = json.loads(message)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()


def _end(status):
    """As Python ends, but for taking the modules apart: in a fork that copies every page, and costs more than most
    commands. It returns where the usual ending has something to say.
    """
    if isinstance(status, int):
        threading._shutdown()
        atexit._run_exitfuncs()
        with suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)


if __name__ == "__main__":
    from unspool import cli

    for name in cli.group.list_commands(None):
        with suppress(Exception):  # it then fails in its own tests, and not in all
            cli.group.get_command(None, name)
    for name in _LOADED_LATE:
        import_module(name)
    gc.freeze()
    _become_a_command(socket.socket(fileno=int(sys.argv[1])))
    try:
        cli.main()
    except SystemExit as stop:
        _end(stop.code)
        raise
