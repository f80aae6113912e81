"""The Dask task. It starts a job's own process, since a job needs a working folder and an environment of its own."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from hashlib import sha256
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

from distributed import Reschedule, get_client, get_worker

from unspool.experiments.cluster.commits import start_repository
from unspool.experiments.cluster.ledger import Ledger
from unspool.experiments.cluster.messages import Done, Order, Reply, Site, Wants
from unspool.experiments.cluster.mirror import Mirror
from unspool.experiments.parallel import Lost
from unspool.experiments.supervisor import job_folder
from unspool.model.errors import UnspoolError
from unspool.model.version import VERSION

NOT_AGAIN = "it may have had an effect outside, so it was not started again; check what it did before you repeat it"

_GLANCE = 0.2  # seconds between looks at whether the task is still wanted
_mirrors: dict[str, tuple[Mirror, ExitStack]] = {}
_unpacking = threading.Lock()


def other_version(address: str, theirs: str | None, ours: str) -> UnspoolError:
    has = f"has Unspool {theirs}" if theirs else "has no Unspool"
    return UnspoolError(f"the worker {address} {has}, and this is {ours}; install unspool=={ours} on every worker")


def work(order: Order) -> Reply:
    worker: Any = get_worker()
    if order.site.version != VERSION:  # it may have joined since the client looked
        raise other_version(worker.address, VERSION, order.site.version)
    ledger = Ledger(get_client(), order.site.session)
    mirror = _mirror(order.site, ledger)
    if order.acts:
        if (others := ledger.enter(order.name, 0, 0)) is None:
            return Lost("the command has ended")
        if others.starts:
            return Lost(f"its worker was lost, and {NOT_AGAIN}", others.calls, others.tokens)
    with tempfile.TemporaryDirectory(prefix="", dir=mirror.home, ignore_cleanup_errors=True) as folder:
        ours, theirs = Pipe()
        with ours, theirs, open(log := Path(folder, "log"), "wb") as said, _start(theirs, folder, said) as process:
            theirs.close()
            with suppress(EOFError, ConnectionError):
                ours.send((order, mirror))
                return _attend(ours, order, ledger, worker)
        last = (log.read_text(errors="replace").strip().splitlines() or [f"exit status {process.returncode}"])[-1]
    reason = f"its process on the worker {worker.address} ended with no result ({last})"
    spent = Ledger(get_client(), order.site.session).others(order.name)  # to a new one, this start is another
    return Lost(reason + f", and {NOT_AGAIN}" * order.acts, spent.calls, spent.tokens)


def forget(sessions: Iterable[str]) -> None:
    """Remove these sessions' code. It is called on the worker's event loop, which must not wait."""

    def remove() -> None:
        with _unpacking:
            gone = [_mirrors.pop(session) for session in sessions if session in _mirrors]
        for _, stack in gone:
            stack.close()

    threading.Thread(target=remove).start()


def _mirror(site: Site, ledger: Ledger) -> Mirror:
    with _unpacking, ExitStack() as stack:
        if site.session not in _mirrors:
            if (code := ledger.code(site.digest)) is None or sha256(code).hexdigest() != site.digest:
                raise UnspoolError("the scheduler no longer has the project's code; run the command again")
            mirror = Mirror(stack.enter_context(job_folder(private=True)))
            mirror.unpack(code)
            for folder in (site.directory, *site.projects):
                mirror.of(folder).mkdir(parents=True, exist_ok=True)
            for folder in site.repositories:
                start_repository(mirror.of(folder))
            _mirrors[site.session] = mirror, stack.pop_all()
        return _mirrors[site.session][0]


def _start(line: Connection, folder: str, log: Any) -> subprocess.Popen[bytes]:
    """It kills its whole group once its input is closed, which the kernel does if this worker dies."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "unspool.experiments.cluster.job", str(line.fileno()), folder],
        stdin=subprocess.PIPE,
        stdout=log,
        stderr=log,
        env=os.environ | {"TMPDIR": folder},
        pass_fds=[line.fileno()],
        start_new_session=True,
    )


def _attend(line: Connection, order: Order, ledger: Ledger, worker: Any) -> Reply:
    """Pass what the job spends on to the scheduler, until it replies."""
    task = worker.state.tasks[worker.get_current_task()]
    while task.state != "cancelled":
        if not line.poll(_GLANCE):
            continue
        if isinstance(message := line.recv(), Done | Wants | Lost):
            return message
        if (others := ledger.enter(order.name, *message)) is None:
            return Lost("the command has ended")
        line.send((others.calls, others.tokens))
    raise Reschedule
