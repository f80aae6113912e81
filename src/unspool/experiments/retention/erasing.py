"""`erase`: removing every run of one user."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace

from unspool.analysis.restoring import restored
from unspool.experiments.retention.belongings import Belongings
from unspool.experiments.retention.judging import held_reason
from unspool.experiments.retention.removal import clear_away, explaining_failures, remove_notes, take_out
from unspool.experiments.retention.survey import RUNNING
from unspool.experiments.retention.views import Erased
from unspool.model.errors import UnspoolError
from unspool.store import catalog, mirror
from unspool.store.access_log import log_access, log_path
from unspool.store.folder import Store
from unspool.store.holds import Holds
from unspool.store.maintenance import maintaining


def erase(
    user: str,
    *,
    tag: str = "user",
    dry_run: bool = False,
    confirm: Callable[[Erased], bool] | None = None,
    store: str | os.PathLike[str] | None = None,
) -> Erased:
    """Delete the runs whose `tag` is `user`, with their forks and the runs that they started or called.

    `confirm` is shown the plan. With `dry_run`, or if it says no, the plan is returned and no run changes.
    """
    folder = Store(store)
    if not isinstance(user, str) or not user.strip():
        raise UnspoolError(f"{user!r} is no user's id; give the value of their `{tag}` tag, as text")
    if not isinstance(tag, str) or not tag or "=" in tag:
        raise UnspoolError(f"{tag!r} is not a tag's key; give the key alone, such as user or session")
    if archive := folder.archive:
        plan = restored(Erased, archive.erase(user, tag, dry_run=True), store=folder.location)
        if dry_run or (confirm and not confirm(plan)):
            return plan
        done = restored(Erased, archive.erase(user, tag, dry_run=False), store=folder.location)
        mirror.forget(folder, done.runs)
        return done
    if not (folder.path / "runs").is_dir():
        raise UnspoolError(f"{folder.path} holds no runs, so nothing was erased; set UNSPOOL_STORE to the store")
    with explaining_failures(folder):
        belongings = Belongings(folder, tag, user)
        plan = _plan(folder, belongings)
        plan = replace(plan, mentions=belongings.mentions())
        if dry_run or (confirm and not confirm(plan)):
            return plan
        with maintaining(folder):
            belongings.find()
            return _carry_out(folder, belongings, replace(_plan(folder, belongings), mentions=plan.mentions), tag)


def _plan(store: Store, belongings: Belongings) -> Erased:
    holds, runs, left = Holds(store), {}, {}
    for run_id, relation in belongings.runs.items():
        if reason := held_reason(holds, run_id) or (store.is_running(run_id) and RUNNING):
            left[run_id] = reason
        else:
            runs[run_id] = relation
    return Erased(
        done=False,
        store=str(store.path),
        subject=belongings.subject,
        runs=runs,
        left=left | belongings.cases(),
        unchecked=belongings.unchecked,
        mentions=[],
    )


def _carry_out(store: Store, belongings: Belongings, plan: Erased, tag: str) -> Erased:
    left = [run_id for run_id in belongings.runs if run_id not in plan.runs]
    # The entry comes first: from it, a later `erase` finds the forks of runs that are gone by then.
    is_logged = log_access(
        store, "erase", list(plan.runs), subject=plan.subject, tag=tag, left=left, unchecked=len(plan.unchecked)
    )
    if not is_logged:
        raise UnspoolError(f"nothing was erased, since no record of it can be kept; make {log_path(store)} writable")
    take_out(store, plan.runs)
    clear_away(store)
    remove_notes(store, belongings.stray_notes())
    catalog.forget_the_missing(store)
    return replace(plan, done=True)
