"""Comparing a candidate with a control, and deciding whether it may be promoted."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from unspool.analysis.expectations.reading import load_expectations
from unspool.experiments.canary.arms import Arms, SendableCheck
from unspool.experiments.canary.decision import Decision, decide_exactly, decide_under_noise
from unspool.experiments.canary.live import Budget, Findings, compare_live
from unspool.experiments.canary.offline import compare_all
from unspool.experiments.canary.views import Canary
from unspool.experiments.checks import GivenCheck
from unspool.experiments.cohorts import keeping
from unspool.experiments.cohorts.causes import runs_by_cause
from unspool.experiments.cohorts.members import Cohort, Runs, cohort_of
from unspool.experiments.cohorts.variants import Setup, Variant, check_variant, edits_of, in_words, projects_of
from unspool.experiments.forks.api import check_count
from unspool.experiments.parallel import joining
from unspool.model.errors import RunFileError, UnspoolError
from unspool.model.forked import Work
from unspool.model.words import counted
from unspool.store.files import StrPath
from unspool.store.folder import Store

_USUAL_SAMPLES = 3  # the fewest with which one run can block


def canary(
    runs: Runs = None,
    *,
    candidate: Variant | None = None,
    control: Variant | None = None,
    threshold: float = 0,
    live: bool = False,
    samples: int | None = None,
    check: GivenCheck | None = None,
    expect: StrPath | None = None,
    max_calls: int | None = None,
    max_tokens: int | None = None,
    max_unreplayable: int = 0,
    routes: Mapping[str, str] | None = None,
    hosts: Mapping[str, str] | None = None,
    files: Sequence[StrPath] = (),
    label: str | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    trusted: bool = False,
    store: StrPath | None = None,
) -> Canary:
    """Run these runs, or the newest 100 recordings, under two versions of the agent. The result is kept in the store.

    An arm that is not given is today's code. With neither, today's code is compared with the recorded.
    `cluster` is the address of a Dask scheduler.
    """
    setup = Setup(store=Store(store), trusted=trusted, routes=routes or {}, hosts=hosts or {}, files=files)
    arms = arms_of(control, candidate, setup, live=live, samples=samples, check=check, expect=expect)
    return run_canary(
        cohort_of(runs, setup.store, imported=takes_imports(arms)),
        arms,
        threshold=threshold,
        max_calls=max_calls,
        max_tokens=max_tokens,
        max_unreplayable=max_unreplayable,
        label=label,
        workers=workers,
        cluster=cluster,
    )


def arms_of(
    control: Variant | None,
    candidate: Variant | None,
    setup: Setup,
    *,
    live: bool,
    samples: int | None,
    check: GivenCheck | None,
    expect: StrPath | None,
) -> Arms:
    both = control or Variant(recorded_code=candidate is None), candidate or Variant()
    for variant in both:
        check_variant(variant)
        if edits_of(variant) and not live:
            raise UnspoolError("the record cannot say what another model, prompt or parameter would give; add --live")
    setup.check(live=live)
    if samples is not None:
        check_count(samples)
        if not live:
            raise UnspoolError("offline, the models' answers are the recorded ones; add --live, or leave out --samples")
    if (expected := None if expect is None else load_expectations(expect)) and expected.is_empty:
        raise UnspoolError(f"{expect} expects nothing, and would pass anything; add an expectation")
    if expected and expected.state and not live:
        raise UnspoolError(f"the `state` in {expect} is checked on live trials only; add --live, or leave it out")
    return Arms(
        control=both[0],
        candidate=both[1],
        setup=setup,
        live=live,
        samples=samples or (_USUAL_SAMPLES if live else 1),
        check=None if check is None else SendableCheck(check),
        expected=expected,
    )


def takes_imports(arms: Arms) -> bool:
    """A trace holds no code, so it needs a command in both arms, or live arms that differ only in their requests."""
    is_bare = not any(each.command or each.folder or each.recorded_code or each.env for each in arms.both)
    return all(each.command for each in arms.both) or (arms.live and is_bare)


def run_canary(
    cohort: Cohort,
    arms: Arms,
    *,
    threshold: float,
    max_calls: int | None,
    max_tokens: int | None,
    max_unreplayable: int,
    label: str | None,
    workers: int | None,
    cluster: str | None = None,
    on_budget: Callable[[Budget], object] = lambda _: None,
    on_result: Callable[[object], object] | None = None,
) -> Canary:
    if not 0 <= threshold < 1:
        raise UnspoolError(f"the threshold cannot be {threshold}; give a share from 0 to below 1, such as 0.05")
    first, faults = next(iter(cohort.members.values())), []
    with suppress(RunFileError):  # a broken check shows before anything is run or paid for
        faults.append(arms.fault_in(first))
    with joining(cluster, projects_of(*arms.both), cohort.store) as joined:
        sent = arms.with_real_folders()
        if joined and arms.is_judged and faults:
            sent.check_judged_alike(first, faults[0], joined)
        if arms.live:
            caps = {"max_calls": max_calls, "max_tokens": max_tokens}
            found = compare_live(
                cohort, sent, **caps, cluster=joined, workers=workers, on_budget=on_budget, on_result=on_result
            )
        else:
            found = Findings(compare_all(cohort.members, sent, joined, workers, on_result), {}, Work())
    scores = {each.run: each.score for each in found.runs if each.problem is None}
    unreplayable = {each.run: each.problem for each in found.runs if each.problem is not None}
    divergences = [one for each in found.runs for one in each.divergences]
    tools = {name for each in found.runs for name in each.tools}
    warnings = [text for each in found.runs for text in each.warnings]
    result = Canary(
        **_decide(list(scores.values()), arms, threshold, len(unreplayable), max_unreplayable)._asdict(),
        created=datetime.now(UTC),
        label=label,
        commit=keeping.todays_commit(),
        control=in_words(arms.control),
        candidate=in_words(arms.candidate),
        live=arms.live,
        samples=arms.samples,
        threshold=threshold,
        scores={name: list(score) for name, score in scores.items()},
        causes=runs_by_cause(divergences),
        divergences=divergences,
        branches=found.branches,
        unreplayable=unreplayable,
        left_out=cohort.left_out,
        spent=found.spent,
        warnings=list(dict.fromkeys([*warnings, *keeping.unknown_tools(arms.setup.routes, tools)])),
    )
    return replace(result, warnings=result.warnings + keeping.keep(cohort.store, "canary", result.to_json()))


def _decide(scores: list[tuple[int, int]], arms: Arms, threshold: float, missing: int, allowed: int) -> Decision:
    decision = decide_under_noise(scores, arms.samples, threshold) if arms.live else decide_exactly(scores, threshold)
    if decision.result == "passed" and missing > allowed:
        summary = f"{counted(missing, 'run')} could not be compared; of the others, {decision.summary}"
        return decision._replace(result="inconclusive", summary=summary)
    return decision
