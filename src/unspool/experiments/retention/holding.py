"""Placing, listing and releasing legal holds."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from unspool.analysis.listing import Place
from unspool.analysis.restoring import restored
from unspool.model.errors import UnspoolError
from unspool.store.access_log import log_access
from unspool.store.files import StrPath
from unspool.store.folder import Store
from unspool.store.holds import Hold, Holds, add_hold, add_release, all_holds
from unspool.store.maintenance import maintaining
from unspool.store.tags import check_tags

_WAY_OUT = "import it first, with `unspool import`"


def hold(
    *runs: StrPath, reason: str, tags: Mapping[str, str | None] | None = None, store: StrPath | None = None
) -> Hold:
    """Keep these runs, and all present and future runs with all of `tags`, from `prune`, `erase` and `delete`.

    It covers their forks and child runs too. A tag whose value is None matches any value.
    """
    folder, tags = Store(store), dict(tags or {})
    if not isinstance(reason, str) or not reason.strip():
        raise UnspoolError('a hold needs a reason; give one, such as --reason "case 2026-114"')
    if not runs and not tags:
        raise UnspoolError("a hold needs something to cover; name runs, or give --tag K=V")
    check_tags(tags, any_value=True)
    if folder.archive:
        named = dict.fromkeys(folder.archive.find(os.fspath(run))[0] for run in runs)
        return restored(Hold, folder.archive.hold(reason.strip(), list(named), tags))
    ids = list(dict.fromkeys(Place.of(run, folder).stored_id(_WAY_OUT) for run in runs))
    with maintaining(folder):
        for run_id in ids:
            if not folder.has(run_id):
                raise UnspoolError(f"run {run_id} has just been removed, so no hold was placed; see `unspool access`")
        placed = add_hold(folder, reason.strip(), ids, tags)
        log_access(folder, "hold", ids, hold=placed.id, tag_keys=list(tags))
    return placed


def holds(run: StrPath | None = None, *, released: bool = False, store: StrPath | None = None) -> list[Hold]:
    """The holds in force, oldest first: all, or those on one run. Without a run, `released` adds the earlier ones."""
    folder = Store(store)
    if run is not None and folder.archive:
        return holds_on(folder, folder.archive.find(folder.id_of(Path(run)) or os.fspath(run))[0])
    if run is not None:
        return holds_on(folder, Place.of(run, folder).stored_id(_WAY_OUT))
    if folder.archive:
        return [restored(Hold, each) for each in folder.archive.holds(released=released)]
    return [each for each in all_holds(folder) if released or each.released is None]


def holds_on(store: Store, run_id: str) -> list[Hold]:
    return [restored(Hold, each) for each in store.archive.holds(run_id)] if store.archive else Holds(store).on(run_id)


def release_hold(hold_id: str, *, store: StrPath | None = None) -> Hold:
    """End a hold. Its runs stay until they are pruned, erased or deleted."""
    folder = Store(store)
    if folder.archive:
        return restored(Hold, folder.archive.release_hold(hold_id))
    if hold_id not in [each.id for each in all_holds(folder)]:
        raise UnspoolError(f"there is no hold {hold_id!r}; list the holds with `unspool hold`")
    with maintaining(folder):
        if hold_id not in [each.id for each in Holds(folder).in_force]:
            raise UnspoolError(f"the hold {hold_id} is released already; list those in force with `unspool hold`")
        ended = add_release(folder, hold_id)
        log_access(folder, "release", ended.runs, hold=ended.id, tag_keys=list(ended.tags))
    return ended
