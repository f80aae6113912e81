"""The redaction switch of `unspool ui`: two shelves, of which each request chooses one."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from fastapi import Request

from unspool.analysis.redaction.redactor import project_redactor
from unspool.archives.backend import Viewer
from unspool.archives.folder import FolderArchive
from unspool.archives.redacted import RedactedArchive
from unspool.server.reading.shelf import OpenRuns, Shelf, wants_redaction
from unspool.store.access_log import current_user, log_access
from unspool.store.archive import UnavailableError
from unspool.store.folder import Store
from unspool.store.remote.client import Server

_CAN = ("read", "originals", "annotate", "audit", "hold")


class Switch:
    """Where it is on `at_first`, each run that is seen with it off goes into the access log."""

    def __init__(self, store: Store, copies: Path, *, at_first: bool) -> None:
        self._store, self._at_first, self._revealed = store, at_first, set[str]()
        can = _abilities_in(store)
        self.whole = Shelf(store, OpenRuns(), can=can, log=self._log)
        archive = store.archive or FolderArchive(store, Viewer(name=current_user()))
        redacted = RedactedArchive(archive, copies, partial(project_redactor, store), encrypted=True)
        self._redacted = Shelf(redacted.mirror, OpenRuns(), whole=store, can=can)

    def shelf_for(self, request: Request) -> Shelf:
        return self._redacted if wants_redaction(request, otherwise=self._at_first) else self.whole

    def _log(self, action: str, run_ids: Sequence[str]) -> None:
        if self._at_first and action == "reveal" and not self._store.archive and not self._revealed >= set(run_ids):
            self._revealed.update(run_ids)
            log_access(self._store, action, run_ids, by="the debugger")


def _abilities_in(store: Store) -> Sequence[str]:
    """A team's server allows what the token's role does. While it is away, fetched runs can still be looked at."""
    if isinstance(store.archive, Server):
        with suppress(UnavailableError):
            return list(store.archive.call("GET", "/about")["can"])
    return _CAN
