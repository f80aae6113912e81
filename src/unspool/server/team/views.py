"""What one request can see. Each project, set of scopes and choice of redaction has a mirror of its own.

So a route that wanders from one run to another, as a diff or a family does, can only meet runs that the caller may see.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request

from unspool.analysis.viewer.shapes import Membership
from unspool.archives.backend import Backend, ProjectArchive
from unspool.archives.grants import EVERY
from unspool.archives.redacted import RedactedArchive
from unspool.server.reading.shelf import OpenRuns, Shelf, wants_redaction
from unspool.server.team.callers import ABILITIES, caller_of
from unspool.store import mirror
from unspool.store.folder import Store


class Views:
    def __init__(self, backend: Backend, folder: Path) -> None:
        self.backend, self.folder, self._open = backend, folder, OpenRuns(16)

    def shelf_for(self, request: Request) -> Shelf:
        caller = caller_of(request)
        archive = self.backend.archive(caller.project, caller.viewer)
        name = sha256(json.dumps([caller.project, caller.viewer.scopes]).encode()).hexdigest()[:32]
        whole, can = Store(self.folder / name, archive), ABILITIES[caller.right.role]
        sees_all = caller.viewer.scopes is None
        if wants_redaction(request) or not caller.can("originals"):
            copies = RedactedArchive(archive, self.folder / f"{name}-redacted", archive.redactor, encrypted=False)
            return Shelf(copies.mirror, self._open, whole=whole, can=can, sees_every_scope=sees_all)

        def log(action: str, run_ids: Sequence[str]) -> None:
            archive.log(action, run_ids, {"route": request.scope["route"].name})

        return Shelf(whole, self._open, can=can, sees_every_scope=sees_all, log=log)

    def membership_of(self, request: Request) -> Membership:
        caller = caller_of(request)
        named = [right.project for right in caller.grant.rights]
        projects = {*named, caller.project, *(self.backend.projects() if EVERY in named else ())} - {EVERY}
        return Membership(
            user=caller.grant.name, role=caller.right.role, project=caller.project, projects=sorted(projects)
        )

    def forget_unused(self, seconds: float) -> None:
        for folder in list(self.folder.iterdir()):
            if folder.is_dir():
                mirror.forget_unused(Store(folder), seconds)


async def _archive_of(request: Request) -> ProjectArchive:
    views: Views = request.app.state.views
    caller = caller_of(request)
    return views.backend.archive(caller.project, caller.viewer)


Whole = Annotated[ProjectArchive, Depends(_archive_of)]  # not redacted, so for changes and never for reading runs
