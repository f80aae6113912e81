"""Replaying a cohort against today's code, and summing up."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from typing import Any

from unspool.analysis.incidents import all_incidents
from unspool.experiments.cohorts import keeping
from unspool.experiments.cohorts.causes import PROMPT, TOOL_SCHEMA, Divergence, runs_by_cause
from unspool.experiments.cohorts.drift import divergences_of, passes_over, unsteady
from unspool.experiments.cohorts.members import Cohort, Runs, cohort_of
from unspool.experiments.cohorts.variants import Setup, Variant, check_variant, program_of, projects_of
from unspool.experiments.metrics.fixtures import Fixtures, coverage, fixtures_of
from unspool.experiments.metrics.views import Metrics
from unspool.experiments.parallel import joining, map_jobs
from unspool.model.errors import UnspoolError
from unspool.model.objectives import WEBHOOK, check_objectives, is_met
from unspool.store.folder import Store
from unspool.store.settings import current_settings


def metrics(
    runs: Runs = None,
    *,
    command: Sequence[str] | None = None,
    routes: Mapping[str, str] | None = None,
    files: Sequence[str | os.PathLike[str]] = (),
    times: int = 1,
    objectives: Mapping[str, Any] | None = None,
    label: str | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    trusted: bool = False,
    store: str | os.PathLike[str] | None = None,
) -> Metrics:
    """Replay these runs, or the newest 100 recordings, against today's code. The result is kept in the store.

    `objectives` go over those in the project's settings. `cluster` is the address of a Dask scheduler.
    """
    setup = Setup(store=Store(store), trusted=trusted, routes=routes or {}, files=files)
    cohort = cohort_of(runs, setup.store, imported=bool(command))
    return measure(
        cohort,
        setup,
        command,
        times=times,
        objectives=objectives or {},
        label=label,
        workers=workers,
        cluster=cluster,
    )


@dataclass(frozen=True, kw_only=True)
class Measured:
    """One run. It has a `problem` if it could not be replayed."""

    run: str
    problem: str | None = None
    identical: bool = False
    divergences: list[Divergence] = field(default_factory=list)
    unsteady: list[str | None] = field(default_factory=list)
    fixtures: Fixtures = field(default_factory=Fixtures)
    warnings: list[str] = field(default_factory=list)


def measure(
    cohort: Cohort,
    setup: Setup,
    command: Sequence[str] | None,
    *,
    times: int,
    objectives: Mapping[str, Any],
    label: str | None,
    workers: int | None,
    cluster: str | None = None,
    on_result: Callable[[object], object] | None = None,
) -> Metrics:
    if not (isinstance(times, int) and times >= 1):
        raise UnspoolError(f"a run cannot be replayed {times} times; give 1 or more")
    variant, bounds = Variant(command=command), _bounds(objectives)
    check_variant(variant)
    setup.check(live=False)
    webhook = bounds.pop(WEBHOOK, None)
    jobs = [(name, path, variant, setup, times) for name, path in cohort.members.items()]
    with joining(cluster, projects_of(), setup.store) as joined:
        measured = map_jobs(
            measure_run,
            jobs,
            needs=lambda job: setup.needs(job[1]),
            if_lost=lambda job, lost: Measured(run=job[0], problem=f"lost: {lost.reason}"),
            cluster=joined,
            workers=workers,
            on_result=on_result,
        )
    result = sum_up(measured, cohort, setup, bounds, label)
    warnings = keeping.keep(cohort.store, "metrics", result.to_json())
    if webhook and result.missed:
        from unspool.experiments.metrics.webhook import call_webhook

        if failure := call_webhook(webhook, result):
            warnings.append(f"the webhook in {webhook} was not told: {failure}")
    return replace(result, warnings=result.warnings + warnings)


def _bounds(given: Mapping[str, Any]) -> dict[str, Any]:
    try:
        check_objectives(given)
    except ValueError as error:
        raise UnspoolError(str(error)) from None
    tables = (current_settings().objectives, given)
    return {"unreplayable": 0} | {name.replace("-", "_"): value for table in tables for name, value in table.items()}


def measure_run(job: tuple[str, Path, Variant, Setup, int]) -> Measured:
    name, path, variant, setup, times = job
    try:
        with program_of(path, variant, setup) as program, program.file.reading():
            run = program.file.load()
            passes = passes_over(program, run, variant, setup, times)
            fixtures = fixtures_of(name, run, passes)
    except UnspoolError as error:
        return Measured(run=name, problem=str(error))
    noise = unsteady(passes)
    steady = [each for each in passes[0].departures if each.place not in noise]
    in_order = dict.fromkeys(each.step for one in passes for each in one.departures if each.place in noise)
    return Measured(
        run=name,
        identical=all(each.identical for each in passes),
        divergences=divergences_of(name, steady),
        unsteady=[step for step in in_order if step is not None or len(in_order) == 1],
        fixtures=fixtures,
        warnings=passes[0].warnings,
    )


def sum_up(runs: list[Measured], cohort: Cohort, setup: Setup, bounds: dict[str, float], label: str | None) -> Metrics:
    replayed = [each for each in runs if each.problem is None]
    unreplayable = {each.run: each.problem for each in runs if each.problem is not None}
    divergences = [one for each in replayed for one in each.divergences]
    causes, (covered, gaps) = runs_by_cause(divergences), coverage(each.fixtures for each in replayed)
    waits = [each.time_to_explain for each in all_incidents(cohort.store) if each.run in cohort.members]
    explained = [wait for wait in waits if wait is not None]

    def share(number: int) -> float | None:
        return number / len(replayed) if replayed else None

    values: dict[str, Any] = {
        "replay_fidelity": share(sum(each.identical for each in replayed)),
        "prompt_drift": share(causes.get(PROMPT, 0)),
        "tool_interface_drift": share(causes.get(TOOL_SCHEMA, 0)),
        "nondeterministic_steps": sum(len(each.unsteady) for each in replayed) if replayed else None,
        "fixture_coverage": covered,
        "time_to_explain": median(explained) if explained else None,
    }
    judged = values | {"unreplayable": len(unreplayable) if replayed else float("inf")}
    missed = [name for name, value in judged.items() if name in bounds and not is_met(name, bounds[name], value)]
    tools = {name.partition(" ")[2] for each in replayed for name in each.fixtures.answered | each.fixtures.offered}
    warnings = [*(text for each in replayed for text in each.warnings), *keeping.unknown_tools(setup.routes, tools)]
    return Metrics(
        ok=not missed,
        created=datetime.now(UTC),
        label=label,
        commit=keeping.todays_commit(),
        **values,
        objectives=bounds,
        missed=missed,
        replayed=len(replayed),
        unreplayable=unreplayable,
        left_out=cohort.left_out,
        explained_incidents=len(explained),
        open_incidents=len(waits) - len(explained),
        divergences=divergences,
        nondeterministic={each.run: each.unsteady for each in replayed if each.unsteady},
        gaps=gaps,
        warnings=list(dict.fromkeys(warnings)),
    )
