"""What a server does between requests."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from time import monotonic
from typing import NamedTuple

from unspool.archives.backend import Backend, Viewer
from unspool.model.errors import UnspoolError
from unspool.server.team.monitoring import Meters
from unspool.store.settings import current_settings

_log = logging.getLogger("unspool")
_QUIET = 60.0  # seconds between two complaints of one chore


class Chore(NamedTuple):
    name: str
    rest: float  # seconds
    work: Callable[[], object]  # returns true to go on without a rest


@contextmanager
def doing(chores: Sequence[Chore], meters: Meters) -> Iterator[None]:
    """Each in a thread of its own. All can be killed at any point, so none is waited for."""
    stopped = threading.Event()
    for chore in chores:
        failed = meters.chore_failures.labels(chore.name).inc
        threading.Thread(target=_repeat, args=(chore, failed, stopped), daemon=True).start()
    try:
        yield
    finally:
        stopped.set()


def prune_if_due(backend: Backend, every: float, meters: Meters) -> None:
    """A project that fails holds up no other."""
    if not (current_settings().retention and backend.is_due("prune", every)):
        return
    failure: Exception | None = None
    for project in backend.projects():
        try:
            done = backend.archive(project, Viewer(name="the retention schedule")).prune(dry_run=False)
        except Exception as error:
            failure = error
            continue
        if done["runs"] or done["problems"]:
            _log.info("pruned %d runs of %s; %d had problems", len(done["runs"]), project, len(done["problems"]))
    if failure:
        raise failure
    meters.retention_ran.set_to_current_time()


def _repeat(chore: Chore, failed: Callable[[], object], stopped: threading.Event) -> None:
    complained = -_QUIET
    while not stopped.is_set():
        try:
            if chore.work():
                continue
        except Exception as error:
            failed()
            if monotonic() - complained >= _QUIET and not stopped.is_set():
                complained, is_a_bug = monotonic(), not isinstance(error, UnspoolError)
                _log.warning("the chore %s failed, and is tried again: %s", chore.name, error, exc_info=is_a_bug)
        stopped.wait(chore.rest)
