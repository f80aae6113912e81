"""An incident closes only on proof: its case fails on the recorded behaviour, and passes again and again today."""

from __future__ import annotations

import os
from dataclasses import dataclass
from datetime import UTC, datetime

from unspool.analysis.incidents import Incident, change_incident
from unspool.analysis.views import Printable
from unspool.experiments.cases.folder import Case, find_cases
from unspool.experiments.cases.results import CaseResult
from unspool.experiments.cases.running import faulty_failures, test
from unspool.experiments.incidents.reports import existing
from unspool.model.errors import RunFileError, UnspoolError
from unspool.store.files import StrPath
from unspool.store.reader import RunFile

USUAL_TIMES = 5


@dataclass(frozen=True, kw_only=True)
class Closing(Printable):
    """It is true if the incident was closed. `reason` says on what proof, or why not."""

    closed: bool
    reason: str
    incident: Incident
    result: CaseResult | None = None

    def __bool__(self) -> bool:
        return self.closed


def close_incident(
    run: StrPath,
    *,
    case: StrPath | None = None,
    times: int = USUAL_TIMES,
    live: bool = False,
    store: StrPath | None = None,
) -> Closing:
    """Close it if its case fails on the recorded run, and passes `times` times out of `times` with today's code.

    The case is the one that `promote(run, fixed_by=…)` wrote in the current project. `live` asks the models for real.
    """
    place, known = existing(run, store)
    if type(times) is not int or times < 2:
        raise UnspoolError(f"{times} passes do not show that a fix holds repeatedly; ask for 2 or more")
    if not known.cause:
        raise UnspoolError("the incident has no root cause yet; give one with --cause")
    chosen = _case_of(known.run, case)
    if not faulty_failures(chosen):
        reason = f"the recorded run meets the expectations of {chosen.name}; add one that says what was wrong"
        return Closing(closed=False, reason=reason, incident=known)
    (result,) = test(chosen.folder, times=times, live=live).cases
    if not (result.ok and result.passes == times):
        reason = f"{chosen.name} passes {result.passes} of {times} times with today's code; put the fix in first"
        return Closing(
            closed=False, reason=result.summary if result.result == "error" else reason, incident=known, result=result
        )
    now, path = datetime.now(UTC), os.path.relpath(chosen.folder, chosen.project)
    closed = change_incident(
        place.store, known.run, closed=now, explained=known.explained or now, case=path, passes=times
    )
    reason = f"{chosen.name} fails on the recorded run, and passes {times} of {times} times with today's code"
    return Closing(closed=True, reason=reason, incident=closed, result=result)


def _case_of(run_id: str, named: StrPath | None) -> Case:
    try:
        candidates = find_cases([named] if named else [])
    except UnspoolError:
        if named:
            raise
        candidates = []
    own = [case for case in candidates if _faulty_run(case) == run_id]
    if not own:
        lack = f"the case {os.fspath(named)} is not" if named else "no case in this project is"
        raise UnspoolError(
            f"{lack} for a fix of run {run_id}; make one with `unspool promote {run_id} --fixed-by FORK`"
        )
    if len(own) > 1:
        raise UnspoolError(f"{len(own)} cases are for run {run_id}; choose one, as in --case {own[0].name}")
    return own[0]


def _faulty_run(case: Case) -> object:
    try:
        with RunFile(case.faulty) as file:
            return file.header().get("id")
    except (RunFileError, OSError):
        return None
