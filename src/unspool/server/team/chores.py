"""What a server does between requests."""

from __future__ import annotations

import logging
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from time import monotonic

from unspool.archives.backend import Backend, Viewer
from unspool.model.errors import UnspoolError
from unspool.store.settings import find_root, load_settings

Chore = tuple[float, Callable[[], object]]  # seconds of rest, and work that returns true to go on without one

_log = logging.getLogger("unspool")
_QUIET = 60.0  # seconds between two complaints of one chore


@contextmanager
def doing(chores: Sequence[Chore]) -> Iterator[None]:
    """Each in a thread of its own. All can be killed at any point, so none is waited for."""
    stopped = threading.Event()
    for chore in chores:
        threading.Thread(target=_repeat, args=(*chore, stopped), daemon=True).start()
    try:
        yield
    finally:
        stopped.set()


def prune_if_due(backend: Backend, every: float) -> None:
    if load_settings(find_root(os.getcwd())).retention and backend.is_due("prune", every):
        for project in backend.projects():
            done = backend.archive(project, Viewer(name="the retention schedule")).prune(dry_run=False)
            if done["runs"] or done["problems"]:
                _log.info("pruned %d runs of %s; %d had problems", len(done["runs"]), project, len(done["problems"]))


def _repeat(rest: float, work: Callable[[], object], stopped: threading.Event) -> None:
    complained = -_QUIET
    while not stopped.is_set():
        try:
            if work():
                continue
        except Exception as error:
            if monotonic() - complained >= _QUIET and not stopped.is_set():
                complained, is_a_bug = monotonic(), not isinstance(error, UnspoolError)
                _log.warning("background work failed, and is tried again: %s", error, exc_info=is_a_bug)
        stopped.wait(rest)
