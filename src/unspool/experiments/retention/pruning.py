"""`prune`: planning what the rules ask for, and doing it a few runs at a time."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from unspool.analysis.redaction.redactor import project_redactor
from unspool.analysis.restoring import restored
from unspool.experiments.retention.judging import Judge, size_of
from unspool.experiments.retention.redacting import Redaction
from unspool.experiments.retention.removal import clear_away, explaining_failures, take_out
from unspool.experiments.retention.rules import Rules
from unspool.experiments.retention.survey import problem_of
from unspool.experiments.retention.views import DueRun, Pruned
from unspool.model.errors import RunFileError, UnspoolError
from unspool.model.progress import counting
from unspool.store import mirror
from unspool.store.access_log import log_access
from unspool.store.archive import Archive
from unspool.store.folder import Store
from unspool.store.maintenance import maintaining
from unspool.store.records import frozen
from unspool.store.settings import current_settings

_DELETIONS_A_TURN = 200  # they share one lock, one listing and one wait for the disk


def prune(
    *,
    dry_run: bool = False,
    confirm: Callable[[Pruned], bool] | None = None,
    retention: Mapping[str, Any] | None = None,
    store: str | os.PathLike[str] | None = None,
) -> Pruned:
    """Redact and delete the runs that are due by the `retention` table, which is by default that of the settings.

    `confirm` is shown the plan. With `dry_run`, or if it says no, the plan is returned and nothing changes.
    """
    folder = Store(store)
    if folder.archive:
        if retention is not None:
            raise UnspoolError(f"{folder.location} prunes by its own rules; leave out `retention`")
        plan = _through(folder, folder.archive, dry_run=True)
        return plan if dry_run or (confirm and not confirm(plan)) else _through(folder, folder.archive, dry_run=False)
    table = current_settings().retention if retention is None else retention
    if not table:
        raise UnspoolError(
            "there are no retention rules, so nothing was removed; "
            'add retention = { full = "30d", redacted = "1y" } to unspool.toml, or under [tool.unspool]'
        )
    judge = Judge(folder, Rules.from_table(table))
    found = judge.of_all()
    due = list(found.due.values())
    freed = sum(run.size for run in due if run.action == "delete")
    plan = Pruned(done=False, store=str(folder.path), runs=due, freed=freed, kept=found.kept, problems=found.problems)
    if dry_run or (confirm and not confirm(plan)):
        return plan
    if not (folder.path / "runs").is_dir():
        return replace(plan, done=True)
    with explaining_failures(folder):
        return _Pruning(folder, judge, plan).carry_out()


def _through(store: Store, archive: Archive, *, dry_run: bool) -> Pruned:
    given = archive.prune(dry_run=dry_run)
    result = restored(Pruned, given, store=store.location, runs=[restored(DueRun, run) for run in given["runs"]])
    mirror.forget(store, (run.id for run in result.runs if result.done))
    return result


class _Pruning:
    """Each run is judged again just before it changes, while no hold, tag or incident can be added."""

    def __init__(self, store: Store, judge: Judge, plan: Pruned) -> None:
        self._store, self._judge, self._plan = store, judge, plan
        self._done: list[DueRun] = []
        self._freed = 0
        self._kept, self._problems = dict(plan.kept), dict(plan.problems)

    def carry_out(self) -> Pruned:
        to_delete = [run for run in self._plan.runs if run.action == "delete"]
        to_redact = [run for run in self._plan.runs if run.action == "redact"]
        if to_redact:
            project_redactor(self._store)  # a slip in its settings must stop all before anything changes
        with maintaining(self._store):
            clear_away(self._store)
        turns = range(0, len(to_delete), _DELETIONS_A_TURN)
        for start in counting(turns, "deleting runs, batch"):  # first, since copies need room
            with maintaining(self._store):
                self._delete(to_delete[start : start + _DELETIONS_A_TURN])
        for run in counting(to_redact, "redacting run"):
            with maintaining(self._store):
                self._redact(run)
        return replace(
            self._plan, done=True, runs=self._done, freed=self._freed, kept=self._kept, problems=self._problems
        )

    def _delete(self, planned: list[DueRun]) -> None:
        with frozen(self._store.folder("notes")):
            if due := self._still_due(planned):
                log_access(self._store, "delete", [run.id for run in due], by="prune")
                take_out(self._store, [run.id for run in due])
        clear_away(self._store)
        self._done += due
        self._freed += sum(run.size for run in due)

    def _redact(self, planned: DueRun) -> None:
        try:
            with Redaction(self._store, planned.id) as redaction, frozen(self._store.folder("notes")):
                for run in self._still_due([planned]):  # only now, since writing the copy can take seconds
                    log_access(self._store, "redact", [run.id], by="prune")
                    redaction.put_in_place()
                    self._done.append(run)
                    self._freed += run.size - size_of(self._store, run.id)
        except (RunFileError, OSError) as error:
            if self._store.has(planned.id):
                self._problems[planned.id] = f"it could not be redacted: {problem_of(error)}"

    def _still_due(self, planned: list[DueRun]) -> list[DueRun]:
        now = self._judge.again([run.id for run in planned])
        due = []
        for run in planned:
            if run.id in now.due and now.due[run.id].action == run.action:
                due.append(now.due[run.id])
            elif run.id in now.problems:
                self._problems[run.id] = now.problems[run.id]
            elif self._store.has(run.id):
                self._kept[run.id] = now.kept.get(run.id, "it has changed since the plan was made")
        return due
