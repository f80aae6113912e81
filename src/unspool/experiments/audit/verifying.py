"""Checking that a run is as it was written."""

from __future__ import annotations

import os

from unspool.analysis.listing import Place
from unspool.analysis.views import Verification
from unspool.model.errors import RunDamagedError
from unspool.model.run import status_of
from unspool.store.folder import Store

StrPath = str | os.PathLike[str]


def verify(run: StrPath, *, store: StrPath | None = None) -> Verification:
    """Check every byte of a run. Damage is a result; an unknown run or a newer format is an error."""
    place = Place.of(run, Store(store))
    try:
        with place.open() as file:
            integrity, summary = file.verify(), file.summary()
            run_id = place.id or str(summary.header["id"])
            status = place.status(status_of(summary.finish, summary.exit))
    except RunDamagedError as error:
        info = place.salvage(error)
        return Verification(
            id=info.id,
            path=place.path,
            intact=False,
            sealed=False,
            status=info.status,
            digest=None,
            problem=str(error),
        )
    problem = None
    if integrity.torn and not place.running:
        problem = (
            f"{place.path} is torn: its last {integrity.torn} bytes are not a whole record; "
            "all before them is intact, and can be shown and replayed"
        )
    return Verification(
        id=run_id,
        path=place.path,
        intact=problem is None,
        sealed=integrity.sealed,
        status=status,
        digest=integrity.digest,
        problem=problem,
    )
