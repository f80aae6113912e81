"""Running cases."""

# ruff: noqa: PT028  # `test` is no test

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from unspool.analysis.expectations.checks import OUTSIDE, Failure
from unspool.analysis.expectations.reading import Expectations, load_expectations
from unspool.experiments import supervisor
from unspool.experiments.cases.bench import Bench, Live
from unspool.experiments.cases.edited_tools import unchecked_edits
from unspool.experiments.cases.folder import Case, find_cases
from unspool.experiments.cases.results import CaseResult, CaseResults
from unspool.experiments.cases.trials import offline, online
from unspool.experiments.cases.verdicts import failures_of
from unspool.experiments.cluster.metering import lost_spending
from unspool.experiments.forks.api import MAX_SAMPLES
from unspool.experiments.forks.budget import Budget
from unspool.experiments.parallel import Lost, Needs, joining, map_jobs, may_act
from unspool.experiments.program import find_program
from unspool.model.errors import RunFileError, UnspoolError
from unspool.store.folder import Store
from unspool.store.reader import RunFile
from unspool.store.settings import load_settings


@dataclass(frozen=True, kw_only=True)
class Job:
    case: Case
    live: bool = False
    update: bool = False
    times: int = 1
    allowed: Live = Live()  # noqa: RUF009


def test(
    *cases: str | os.PathLike[str],
    live: bool = False,
    times: int = 1,
    update: bool = False,
    routes: Mapping[str, str] | None = None,
    hosts: Mapping[str, str] | None = None,
    max_calls: int | None = None,
    max_tokens: int | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    on_result: Callable[[CaseResult], object] | None = None,
) -> CaseResults:
    """Run the named cases, or all of the current project's, against today's code. It needs no store, key or network.

    With `live` the models answer for real, `times` times. `update` records anew the cases that fail.
    `cluster` is the address of a Dask scheduler, whose workers then run them.
    """
    if not (isinstance(times, int) and 1 <= times <= MAX_SAMPLES):
        raise UnspoolError(f"a case cannot be run {times} times; ask for 1 to {MAX_SAMPLES}")
    if update and (live or times > 1):
        raise UnspoolError("--update records a case once, from where it differs; leave out --live and --times")
    allowed = Live(routes=dict(routes or {}), hosts=dict(hosts or {}), max_calls=max_calls, max_tokens=max_tokens)
    if allowed != Live() and not (live or update):
        raise UnspoolError("routes and caps are for what is live; add --live or --update, or leave them out")
    Budget({"max_calls": max_calls or 0, "max_tokens": max_tokens or 0})
    jobs = [Job(case=case, live=live, update=update, times=times, allowed=allowed) for case in find_cases(cases)]
    with joining(cluster, [job.case.project for job in jobs]) as joined:
        results = map_jobs(
            run_case, jobs, needs=_needs, if_lost=_lost, cluster=joined, workers=workers, on_result=on_result
        )
    return CaseResults(cases=results)


test.__test__ = False  # type: ignore[attr-defined]  # or pytest would collect it wherever it is imported


def run_case(job: Job) -> CaseResult:
    case, began = job.case, time.monotonic()
    try:
        with supervisor.job_folder(private=_is_encrypted(case.run)) as scratch:
            result = _run(job, scratch)
    except (UnspoolError, OSError) as error:
        result = CaseResult(name=case.name, path=case.folder, result="error", summary=_without_fork_options(error))
    calls, tokens = lost_spending()
    spent = replace(result, model_calls=result.model_calls + calls, tokens=result.tokens + tokens)
    return replace(spent, duration=round(time.monotonic() - began, 3))


def _is_encrypted(path: Path) -> bool:
    with suppress(RunFileError), RunFile(path) as file:  # what is wrong with it is said later
        return file.envelope is not None
    return False


def _needs(job: Job) -> Needs:
    if not (job.live or job.update):
        return Needs(case=job.case.folder)
    settings = load_settings(job.case.project)  # of whose routes a case takes the sandboxes, and not what is live
    has_sandbox = "sandbox" in (*settings.routes.values(), *settings.hosts.values())
    return Needs(case=job.case.folder, forks=True, acts=has_sandbox or may_act(job.allowed.routes, job.allowed.hosts))


def _lost(job: Job, lost: Lost) -> CaseResult:
    name, folder, summary = job.case.name, job.case.folder, f"lost: {lost.reason}"
    return CaseResult(
        name=name, path=folder, result="error", summary=summary, model_calls=lost.calls, tokens=lost.tokens
    )


def _without_fork_options(error: Exception) -> str:
    return str(error).replace(", or add --key-env NAME", "")


def _run(job: Job, scratch: Path) -> CaseResult:
    case = job.case
    for path in (case.expectations, case.run):
        if not path.is_file():
            raise UnspoolError(f"{path} is missing; check that it was committed, or promote the run again")
    expected = load_expectations(case.expectations)
    if expected.is_empty and (job.live or not expected.case.get("strict", True)):
        raise UnspoolError(f"{case.expectations} expects nothing, and only expectations count here; add some")
    bench = Bench(case, case.run, expected, scratch)
    result = online(bench, job.allowed, job.times) if job.live and bench.models else offline(bench, job.times)
    if result.ok and not job.live and expected.case.get("strict", True):
        result = replace(result, warnings=[*result.warnings, *unchecked_edits(bench)])
    if job.update and not result.ok:
        from unspool.experiments.cases.updating import update_case

        return update_case(bench, result, job.allowed, scratch)
    if case.faulty.exists() and _is_free_to_check(expected) and not failures_of(case.faulty, expected):
        warning = "the faulty run meets these expectations too; add one that says what was wrong"
        return replace(result, warnings=[*result.warnings, warning])
    return result


def _is_free_to_check(expected: Expectations) -> bool:
    return not expected.state and (expected.output.keys() | expected.answer.keys()).isdisjoint(OUTSIDE)


def faulty_failures(case: Case) -> list[Failure]:
    """The expectations of a fix's case that the faulty run does not meet. `state` replays it with its own code."""
    if not case.faulty.is_file():
        raise UnspoolError(f"the case {case.name} is for no fix; make one with `unspool promote RUN --fixed-by FORK`")
    expected = load_expectations(case.expectations)
    if not expected.state:
        return failures_of(case.faulty, expected)
    with (
        supervisor.job_folder(private=_is_encrypted(case.faulty)) as scratch,
        find_program(case.faulty, Store(scratch), command=None, recorded_code=True, ask=lambda _: True) as program,
    ):
        return failures_of(case.faulty, expected, program)
