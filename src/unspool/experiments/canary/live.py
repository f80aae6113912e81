"""A cohort under both arms with live models: the budget, the trials, and what each run's trials come to."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from unspool.experiments.canary.arms import ROLES, Arms
from unspool.experiments.canary.decision import can_tell
from unspool.experiments.canary.offline import Compared, compare_all
from unspool.experiments.canary.trials import Cost, Trial, cost_of, faults_of, lost_trial, try_once
from unspool.experiments.cohorts.causes import CODE, MODEL, PROMPT, SAMPLING, Divergence
from unspool.experiments.cohorts.members import Cohort
from unspool.experiments.cohorts.variants import edits_of
from unspool.experiments.parallel import map_jobs
from unspool.model.errors import UnspoolError
from unspool.model.forked import Work
from unspool.model.words import counted

if TYPE_CHECKING:
    from unspool.experiments.cluster.client import Cluster

_HEADROOM = 3  # a trial may take this many times its recording's calls, unless a cap is given
_TRIALS_AT_A_TIME = 8  # they mostly wait for their model


class Budget(NamedTuple):
    """`calls` and `tokens` are what the recordings would lead one to expect."""

    trials: int
    calls: int
    tokens: int
    max_calls: int
    max_tokens: int | None
    for_real: list[str]

    def caps(self, cost: Cost, *, by_tokens: bool) -> dict[str, int]:
        """Each trial has a share of its own, so that one that loops takes nothing from the others."""
        caps = {"max_calls": self.max_calls * cost.calls // self.calls}
        if self.max_tokens is not None:
            own, total = (cost.tokens, self.tokens) if by_tokens else (cost.calls, self.calls)
            caps["max_tokens"] = self.max_tokens * own // total
        return caps


class Findings(NamedTuple):
    runs: list[Compared]
    branches: dict[str, str]
    spent: Work


def compare_live(
    cohort: Cohort,
    arms: Arms,
    *,
    max_calls: int | None,
    max_tokens: int | None,
    cluster: Cluster | None,
    workers: int | None,
    on_budget: Callable[[Budget], object],
    on_result: Callable[[object], object] | None,
) -> Findings:
    paths = cohort.members
    if not can_tell(len(paths), arms.samples):
        raise UnspoolError(
            f"{counted(arms.samples, 'sample')} of {counted(len(paths), 'run')} cannot tell a drop from chance;"
            " raise --samples, or select more runs"
        )
    planned = map_jobs(
        cost_of,
        [(path, arms) for path in paths.values()],
        needs=lambda job: replace(arms.needs(job[0]), forks=True),
        if_lost=lambda _, lost: Cost(problem=f"lost: {lost.reason}"),
        cluster=cluster,
        workers=workers,
    )
    costs = dict(zip(paths, planned, strict=True))
    to_try = {name: cost for name, cost in costs.items() if cost.calls}
    budget = _budget(list(to_try.values()), arms.samples, max_calls, max_tokens)
    if to_try:
        on_budget(budget)
    by_tokens = all(cost.tokens for cost in to_try.values())
    # The arms take turns, so that a provider's bad minute falls on both.
    jobs = [
        (name, paths[name], role, arms, budget.caps(cost, by_tokens=by_tokens))
        for name, cost in to_try.items()
        for sample in range(arms.samples)
        for role in (ROLES[::-1] if sample % 2 else ROLES)
    ]
    trials = map_jobs(
        try_once,
        jobs,
        needs=lambda job: replace(arms.needs(job[1]), forks=True, acts=costs[job[0]].acts),
        if_lost=lost_trial,
        cluster=cluster,
        workers=workers or (None if cluster else _TRIALS_AT_A_TIME),
        on_result=on_result,
    )
    runs = {name: Compared(run=name, problem=cost.problem) for name, cost in costs.items()}
    branches: dict[str, str] = {}
    for name in to_try:
        summed, evidence = _sum_up(name, [each for each in trials if each.run == name])
        runs[name] = replace(summed, tools=set(costs[name].tools))
        branches |= {name: evidence} if evidence else {}
    # An offline replay says why a run did worse, and settles one that calls no model.
    wanted = [name for name, each in runs.items() if not each.problem and (each.divergences or name not in to_try)]
    for found in compare_all({name: paths[name] for name in wanted}, arms, cluster, workers):
        if found.run in to_try:
            runs[found.run] = replace(runs[found.run], divergences=list(_explained(runs[found.run], found, arms)))
        else:
            runs[found.run] = replace(found, score=(found.score[0] * arms.samples, found.score[1] * arms.samples))
    spare = {each.branch for each in trials if each.branch and not each.acted} - set(branches.values())
    if spare:
        cohort.store.remove(spare)
    spent = {name: sum(getattr(each.spent, name) for each in trials) for name in vars(Work())}
    return Findings(list(runs.values()), branches, Work(**spent))


def _budget(costs: list[Cost], samples: int, max_calls: int | None, max_tokens: int | None) -> Budget:
    times = samples * len(ROLES)
    calls, tokens = times * sum(each.calls for each in costs), times * sum(each.tokens for each in costs)
    for flag, cap, expected in (("--max-calls", max_calls, calls), ("--max-tokens", max_tokens, tokens)):
        if cap is not None and cap < expected:
            raise UnspoolError(
                f"going by the recordings, the trials need {expected:,} {flag.rpartition('-')[2]};"
                f" raise {flag}, or lower --samples or --limit"
            )
    for_real = sorted({name for each in costs for name in each.for_real})
    most = _HEADROOM * calls if max_calls is None else max_calls
    return Budget(times * len(costs), calls, tokens, most, max_tokens, for_real)


def _sum_up(name: str, trials: list[Trial]) -> tuple[Compared, str | None]:
    """And if the candidate did worse, the branch of a trial that shows it."""
    warnings = [text for each in trials for text in each.warnings]
    problem = next((f"under the {each.role}: {each.problem}" for each in trials if each.problem), None)
    if not (problem or any(each.finished for each in trials)):
        problem = f"no trial ran to its end under either arm; {trials[0].fault}"
    if problem:
        return Compared(run=name, problem=problem, warnings=warnings), None
    judged = list(zip(trials, faults_of(trials), strict=True))
    control, candidate = (sum(each.role == role and not fault for each, fault in judged) for role in ROLES)
    if not (control or candidate):
        warnings.append(f"no trial of {name} was good under either arm, so it tells nothing about the candidate")
    compared = Compared(run=name, score=(control, candidate), warnings=warnings)
    if candidate >= control:
        return compared, None
    trial, (step, what) = next((each, fault) for each, fault in judged if fault and each.role == ROLES[1])
    return replace(compared, divergences=[Divergence(run=name, step=step, cause=SAMPLING, summary=what)]), trial.branch


def _explained(live: Compared, offline: Compared, arms: Arms) -> Iterator[Divergence]:
    """Where the trial went wrong, once for each thing that the arms send otherwise. With none, it was chance."""
    before, after = (edits_of(each) for each in arms.both)
    edited = [name for name in before | after if before.get(name) != after.get(name)]
    causes = [PROMPT if name.startswith("system") else MODEL for name in edited]
    causes += [each.cause for each in offline.divergences]
    has_other_code = not offline.same_code or arms.control.command != arms.candidate.command
    for cause in dict.fromkeys(causes) or [CODE if has_other_code else SAMPLING]:
        yield replace(live.divergences[0], cause=cause)
