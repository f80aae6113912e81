"""A warm process: the program's own command, held in Python's start-up with its libraries imported.

For each replay it forks. The fork goes on with the start-up, so Python itself runs the program and ends it.
"""

from __future__ import annotations

import gc
import json
import os
import sys
from typing import Any, NoReturn

from unspool.capture.agent import Agent, Job
from unspool.capture.warm import PLAN, READY, SHORTER_PLAN
from unspool.capture.warm.ending import Ending
from unspool.capture.warm.shelf import Shelf
from unspool.capture.warm.stock import Stock
from unspool.engine.scope import cover_process, uncover_process
from unspool.store.keys import keyring

_MAX_ORDER = 1 << 18
_ON_PARENT_DEATH, _LANDLOCK_RESTRICT = 1, 446
_exit, _open, _write = os._exit, open, os.write
_signal: Any = sys.modules["_signal"]


def start(job: Job) -> None:
    """Returns only in a fork. The job is any one of the replays, whose run answers the imports."""
    if os.getppid() != job["supervisor"] or sys.orig_argv[1:] != job["command"][1:]:
        _exit(0)  # a wrapper has started us, and would have to run for each replay
    variables, ending = dict(os.environ), Ending()
    agent = Agent(job)
    agent.install()
    stock = _fill(agent, job["folder"])
    socket, ctypes = stock.add_ours("_socket", "ctypes")
    shelf, libc = Shelf(stock.modules, stock.commons), ctypes.CDLL(None)
    order, descriptors = _serve(socket.socket(fileno=job["line"]), socket.CMSG_SPACE(12))
    try:
        libc.prctl(_ON_PARENT_DEATH, ctypes.c_ulong(_signal.SIGKILL))
        for target, descriptor in enumerate(descriptors[:2], 1):
            os.dup2(descriptor, target)
        if descriptors[2:] and libc.syscall(*map(ctypes.c_long, (_LANDLOCK_RESTRICT, descriptors[2], 0))):
            _exit(1)
        for descriptor in descriptors:
            os.close(descriptor)
        own_words = len(sys.argv) - 1
        sys.orig_argv[len(sys.orig_argv) - own_words :] = sys.argv[1:] = stock.argv[1:] = order["arguments"]
        _set_variables(variables | order["keys"])
        keyring.take_over()
        with _open(order["job"], encoding="utf-8") as file:
            job = json.load(file)
        agent.take_another(job)
        shelf.open(agent.session, job["folder"])
        agent.begin()
        ending.watch(stock.modules)
    except Exception:  # a fresh process will say what is wrong
        _exit(1)


def _fill(agent: Agent, folder: str) -> Stock:
    with _open(os.path.join(folder, PLAN), encoding="utf-8") as file:
        plan = [json.loads(line) for line in file]
    stock = Stock(agent.session, folder)
    cover_process(agent.session)
    shorter = stock.fill(plan)
    uncover_process()
    if shorter is not None:
        _give_up(os.path.join(folder, SHORTER_PLAN), shorter)
    return stock


def _give_up(path: str, shorter: list[dict[str, Any]]) -> NoReturn:
    with _open(path, "w", encoding="utf-8") as file:
        file.writelines(json.dumps(entry) + "\n" for entry in shorter)
    _exit(0)


def _serve(line: Any, room: int) -> tuple[dict[str, Any], list[int]]:
    """Returns in each fork, with its order, and its stdout, its stderr and the rules of its seal."""
    on_interrupt = _signal.signal(_signal.SIGINT, _signal.SIG_IGN)  # Ctrl-C is for the replay
    sys.stderr.flush()
    gc.freeze()
    _write(line.fileno(), READY)
    while True:
        order, attached, *_ = line.recvmsg(_MAX_ORDER, room)
        if not order:
            _exit(0)
        descriptors = list(memoryview(attached[0][2]).cast("i"))
        if not (child := os.fork()):
            line.close()
            _signal.signal(_signal.SIGINT, on_interrupt)
            return json.loads(order), descriptors
        for descriptor in descriptors:
            os.close(descriptor)
        _write(line.fileno(), b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


def _set_variables(variables: dict[str, str]) -> None:
    """Also in their order, which a program can see."""
    for name in list(os.environ):
        del os.environ[name]
    os.environ.update(variables)
