"""Which runs a cohort holds."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from unspool.analysis.listing import list_runs
from unspool.analysis.views import RunInfo
from unspool.model.errors import UnspoolError
from unspool.store.archive import Query
from unspool.store.folder import Store

Runs = Iterable[str | os.PathLike[str] | RunInfo] | str | os.PathLike[str] | None

USUAL_SIZE = 100


@dataclass(frozen=True)
class Cohort:
    """`members` has each file by its run's id, or by its path outside the store. `left_out` counts by the reason."""

    store: Store
    members: dict[str, Path]
    left_out: dict[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.members:
            others = ", ".join(f"{number} {what}" for what, number in self.left_out.items())
            way_out = f"name those that are left out by default ({others})" if others else "see `unspool runs`"
            raise UnspoolError(f"no run in {self.store.location} is selected, so nothing can be judged; {way_out}")


def cohort_of(runs: Runs, store: Store, *, imported: bool) -> Cohort:
    """All of these runs, or with None, the newest recordings."""
    if runs is None:
        return listed(lambda limit: list_runs(store, Query(limit=limit)), USUAL_SIZE, store, imported)
    given = [runs] if isinstance(runs, str | os.PathLike | RunInfo) else runs
    paths = (store.resolve(run.path if isinstance(run, RunInfo) else run) for run in given)
    return Cohort(store, {store.id_of(path) or _shortest(path): path for path in paths})


def listed(find: Callable[[int | None], list[RunInfo]], limit: int | None, store: Store, imported: bool) -> Cohort:
    """The newest `limit` recordings of a listing. `imported` says whether there is a way to run traces too."""
    asked = limit
    while True:
        found, members, left_out = find(asked), dict[str, Path](), Counter[str]()
        for info in found:
            if len(members) == limit:
                break
            if reason := _no_recording(info, imported):
                left_out[reason] += 1
            else:
                members[info.id] = store.resolve(info.path) if store.archive else info.path
        if asked is None or len(members) == limit or len(found) < asked:
            return Cohort(store, members, dict(left_out))
        asked *= 4


def _shortest(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _no_recording(info: RunInfo, imported: bool) -> str | None:
    if info.status == "running":
        return "running"
    return "forked" if info.parent else "imported" if info.imported and not imported else None
