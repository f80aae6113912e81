"""`prune`, a batch of runs and their families at a time.

A run is a candidate once its `judged_as_of` is as old as the shortest rule. That is its start at first. When it has
been judged it is moved on, so that the run is next fetched when it passes another age of the rules.
"""

from __future__ import annotations

import json
import math
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import accumulate
from typing import Any

from unspool.archives.postgres import access, writing
from unspool.archives.postgres.database import Session
from unspool.archives.postgres.project import Project
from unspool.archives.postgres.terms import hashed
from unspool.archives.postgres.workbench import Workbench, workbench
from unspool.experiments.retention import pruning
from unspool.experiments.retention.rules import Rules
from unspool.experiments.retention.views import DueRun, Pruned
from unspool.store.keys.keyring import has_private_keys
from unspool.store.notes import stored_notes
from unspool.store.settings import current_settings

_RUNS_A_BATCH, _BYTES_A_BATCH = 100, 16 << 20  # tags and holds wait while a batch is changed
_MOST_LISTED = 10_000
_LOOK_AGAIN = 30 * 86400  # at a run that stays though it is due, in case a reason has ended unnoticed
_NEVER = datetime(9000, 1, 1, tzinfo=UTC).timestamp()
_UNTOLD = "it is encrypted, so the index does not say why; see its holds, incident and relatives"


def prune(session: Session, project: Project, user: str, *, dry_run: bool) -> Pruned:
    settings = current_settings()
    with workbench(session, project) as bench:
        pruning.prune(dry_run=True, store=bench.store)  # it refuses rules that are missing or wrong
    rules = Rules.from_table(settings.retention)
    _notice_changes(session, project, [settings.retention, settings.encryption, has_private_keys()])
    with project.maintained(session):
        writing.settle_all(session, project)
    due: dict[str, DueRun] = {}
    kept, problems, freed = dict[str, str](), dict[str, str](), 0
    for batch in _candidates(session, project, rules):
        if not (batch := [run_id for run_id in batch if not dry_run or run_id not in due]):
            continue
        with workbench(session, project) as bench:
            began = time.time()
            bench.bring(batch, ancestors=True, offspring=True)  # before the lock, which then waits only for changes
            session.commit()
            with project.maintained(session):
                writing.settle_all(session, project)
                bench.bring(list(bench.versions), ancestors=True, offspring=True)
                bench.bring_holds()
                outcome = pruning.prune(dry_run=dry_run, retention=settings.retention, store=bench.store)
                if not dry_run:
                    _apply(session, project, user, bench, outcome.runs)
                _put_off(session, project, bench, outcome, rules, began)
            freed += outcome.freed - sum(run.size for run in outcome.runs if run.id in due and run.action == "delete")
            due |= {run.id: run for run in outcome.runs[: _MOST_LISTED - len(due)]}
            kept |= outcome.kept if len(kept) < _MOST_LISTED else {}
            problems |= _worded(bench, outcome.problems) if len(problems) < _MOST_LISTED else {}
        if dry_run and len(due) == _MOST_LISTED:
            break
    staying = session.rows(
        "SELECT id, kept, problem FROM runs WHERE project = :project AND (kept IS NOT NULL OR problem IS NOT NULL)"
        " ORDER BY id LIMIT :most",
        project=project.name,
        most=_MOST_LISTED,
    )
    return Pruned(
        done=not dry_run,
        store=project.location,
        runs=list(due.values()),
        freed=freed,
        kept={row.id: json.loads(row.kept) for row in staying if row.kept} | kept,
        problems={row.id: json.loads(row.problem) for row in staying if row.problem} | problems,
    )


def judge_kept_again(session: Session, project: Project) -> None:
    session.be_patient()
    again = "UPDATE runs SET judged_as_of = created WHERE project = :project AND kept IS NOT NULL"
    session.rows(again, project=project.name)


def _notice_changes(session: Session, project: Project, conditions: object) -> None:
    """Under other rules or keys, every run is judged anew."""
    name, stamp = f"retention {project.name}", str(hashed(json.dumps(conditions, sort_keys=True, default=str)))
    if session.fact(name) != stamp:
        session.be_patient()
        session.rows(
            "UPDATE runs SET judged_as_of = created, kept = NULL, problem = NULL"
            " WHERE project = :project AND (judged_as_of <> created OR kept IS NOT NULL OR problem IS NOT NULL)",
            project=project.name,
        )
        session.set_fact(name, stamp)
    session.commit()


def _candidates(session: Session, project: Project, rules: Rules) -> Iterator[list[str]]:
    if rules.shortest == math.inf:
        return
    cutoff = datetime.fromtimestamp(max(time.time() - rules.shortest, 0), UTC)
    after = {"time": datetime.min.replace(tzinfo=UTC), "id": ""}
    while rows := session.rows(
        "SELECT id, size, judged_as_of FROM runs WHERE project = :project AND judged_as_of <= :cutoff"
        " AND (judged_as_of, id) > (:time, :id) ORDER BY judged_as_of, id LIMIT :most",
        project=project.name,
        cutoff=cutoff,
        most=_RUNS_A_BATCH,
        **after,
    ):
        rows = rows[: max(1, sum(total <= _BYTES_A_BATCH for total in accumulate(row.size for row in rows)))]
        after = {"time": rows[-1].judged_as_of, "id": rows[-1].id}
        yield [row.id for row in rows]


def _apply(session: Session, project: Project, user: str, bench: Workbench, done: Sequence[DueRun]) -> None:
    if gone := [run.id for run in done if run.action == "delete"]:
        access.append(session, project, user, "delete", gone, {"by": "prune"})
        writing.remove(session, project, gone)
    if redacted := [run.id for run in done if run.action == "redact"]:
        access.append(session, project, user, "redact", redacted, {"by": "prune"})
        writing.forget_quotes(session, project, redacted)
    for run_id in redacted:
        notes, file = stored_notes(bench.store, run_id), bench.store.path_of(run_id)
        writing.replace(session, project, run_id, bench.versions[run_id], notes=notes, file=file)


def _put_off(session: Session, project: Project, bench: Workbench, outcome: Pruned, rules: Rules, began: float) -> None:
    """Each run that was judged, until there can be a new verdict. One that a plan has as due stays a candidate."""
    ages = {age for rule in (rules.default, *rules.special) for age in (rule.full, rule.redacted)}
    pending = set() if outcome.done else {run.id for run in outcome.runs}
    changes: list[dict[str, Any]] = []
    judged = "SELECT id, created, is_encrypted FROM runs WHERE project = :project AND id = ANY(:ids)"
    for row in session.rows(judged, project=project.name, ids=list(bench.versions)):
        start = row.created.timestamp()
        when = min((start + age for age in ages if start + age > began), default=math.inf)
        reasons = {"kept": outcome.kept.get(row.id), "problem": outcome.problems.get(row.id)}
        when = min(when, began + _LOOK_AGAIN) if any(reasons.values()) else when
        if row.is_encrypted and reasons["kept"]:
            reasons["kept"] = _UNTOLD
        as_of = start if row.id in pending else _NEVER if when == math.inf else min(when - rules.shortest, _NEVER)
        changes.append(
            {"id": row.id, "as_of": datetime.fromtimestamp(as_of, UTC).isoformat()}
            | {name: reason and json.dumps(bench.worded(reason)) for name, reason in reasons.items()}
        )
    session.rows(
        """
        UPDATE runs SET judged_as_of = new.as_of, kept = new.kept, problem = new.problem
        FROM json_to_recordset(CAST(:changes AS json)) AS new (id text, as_of timestamptz, kept text, problem text)
        WHERE project = :project AND runs.id = new.id
        """,
        project=project.name,
        changes=json.dumps(changes),
    )


def _worded(bench: Workbench, reasons: dict[str, str]) -> dict[str, str]:
    return {run_id: bench.worded(reason) for run_id, reason in reasons.items()}
