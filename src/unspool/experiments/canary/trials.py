"""Live trials: a fork from a run's first step, with its models live and its tools on their routes."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, cast

from unspool.analysis.expectations.behaviour import Behaviour
from unspool.analysis.runs import summarize
from unspool.engine.forks.reuse import only_reads
from unspool.experiments.answers import recorded_answers
from unspool.experiments.canary.arms import ROLES, Arms
from unspool.experiments.cluster.metering import budget_for, lost_spending
from unspool.experiments.cohorts.variants import Variant, changed_prompt_files, edits_of, program_of
from unspool.experiments.forks.growing import grow
from unspool.experiments.forks.options import ForkOptions
from unspool.experiments.forks.plan import Plan, plan_fork
from unspool.experiments.forks.routing import tool_names
from unspool.experiments.parallel import Lost, may_act
from unspool.model.errors import UnspoolError
from unspool.model.forked import Forked, Work
from unspool.model.run import Recording
from unspool.store.reader import RunFile


class Cost(NamedTuple):
    """Of one trial, going by the recording. `for_real` names the tools and hosts that it may really use.

    It `acts` if it has any of those, or a sandbox.
    """

    calls: int = 0
    tokens: int = 0
    for_real: tuple[str, ...] = ()
    tools: frozenset[str] = frozenset()
    acts: bool = False
    problem: str | None = None


@dataclass(frozen=True, kw_only=True)
class Trial:
    """`fault` says why it is not good, and `step` where. `unlike` names what else is not as in the recording."""

    run: str
    role: str
    problem: str | None = None
    branch: str | None = None
    finished: bool = False
    fault: str | None = None
    step: str | None = None
    unlike: dict[str, str | None] = field(default_factory=dict)
    acted: bool = False
    spent: Work = field(default_factory=Work)
    warnings: list[str] = field(default_factory=list)


def cost_of(job: tuple[Path, Arms]) -> Cost:
    """It plans both arms' forks, so that a missing key shows before anything is paid for."""
    path, arms = job
    for_real: list[str] = []
    acts = False
    try:
        with RunFile(path) as file, file.reading():
            run = file.load()
            calls, info = sum(step.kind == "model" for step in run.steps.values()), summarize(run, path)
            tools = frozenset(tool_names(run))
        for role in ROLES if calls else ():
            with _planned(path, role, arms, {}) as plan:
                for_real += _for_real(plan)
                acts |= may_act(plan.routing.tools, plan.routing.hosts)
    except UnspoolError as error:
        return Cost(problem=str(error))
    return Cost(calls, (info.input_tokens or 0) + (info.output_tokens or 0), tuple(for_real), tools, acts)


def try_once(job: tuple[str, Path, str, Arms, dict[str, int]]) -> Trial:
    name, path, role, arms, caps = job
    try:
        with _planned(path, role, arms, caps) as plan:
            plan = replace(plan, is_quiet=True, budget=budget_for(plan.options))
            branch = grow(plan, name=None, capture=True, has_stdin=False)
            facts: dict[str, Any] = (
                _judged(branch, plan.run, arms, role) if branch.id else {"fault": branch.summary, "step": branch.step}
            )
    except UnspoolError as error:
        return Trial(run=name, role=role, problem=str(error))
    # Those about one step may quote its values, and are in the kept branch's diff.
    warnings = [each for each in branch.warnings if not each.startswith("step ")]
    if branch.allow:
        warnings.append(f"some trials were stopped at a call that the record lacks; {branch.allow[0]} would allow it")
    calls, tokens = lost_spending()
    if calls and branch.result == "stopped" and not branch.allow:  # which must not count against its arm
        facts["problem"] = f"a trial's worker was lost with a part of its budget, and then {branch.summary}"
    return Trial(
        run=name,
        role=role,
        branch=branch.id,
        finished=branch.result == "finished",
        spent=replace(branch.spent, model_calls=branch.spent.model_calls + calls, tokens=branch.spent.tokens + tokens),
        warnings=warnings,
        **facts,
    )


def lost_trial(job: tuple[str, Path, str, Arms, dict[str, int]], lost: Lost) -> Trial:
    spent = Work(model_calls=lost.calls, tokens=lost.tokens)
    return Trial(run=job[0], role=job[2], problem=f"lost: {lost.reason}", spent=spent)


def faults_of(trials: list[Trial]) -> list[tuple[str | None, str] | None]:
    """For all trials of one run: the step and what is wrong there, or None for a good one.

    What no trial repeats, such as free wording, is left to chance. The rule does not know which arm a trial is of,
    so it favours neither.
    """
    sound = [each for each in trials if each.fault is None]
    repeatable = {facet for each in sound for facet in each.unlike if any(facet not in one.unlike for one in sound)}

    def fault(trial: Trial) -> tuple[str | None, str] | None:
        if trial.fault is not None:
            return trial.step, trial.fault
        found = ((step, f"{facet} not as recorded") for facet, step in trial.unlike.items() if facet in repeatable)
        return next(found, None)

    return [fault(each) for each in trials]


@contextmanager
def _planned(path: Path, role: str, arms: Arms, caps: dict[str, int]) -> Iterator[Plan]:
    variant: Variant = getattr(arms, role)
    with program_of(path, variant, arms.setup, needs_code=False) as program, program.file.reading():
        run = program.file.load()
        options = edits_of(variant) | caps | {"tags": {"canary": role}, "hosts": arms.setup.hosts}
        options |= {"command": variant.command} if variant.command else {}
        options |= {"env": variant.env} if variant.env else {}
        options |= {"files": files} if (files := changed_prompt_files(run, program, arms.setup.files)) else {}
        first = next(step for step in run.steps.values() if program.argv or step.kind == "model")
        plan = plan_fork(program, first.number, cast(ForkOptions, options))
        if not (_for_real(plan) or "imported" in run.header):  # a recorded yes must not approve something real
            plan.answers += recorded_answers(run.top_level)
        yield plan


def _for_real(plan: Plan) -> list[str]:
    return [*plan.routing.live_tools, *(host for host, route in plan.routing.hosts.items() if route == "live")]


def _judged(branch: Forked, recorded: Recording, arms: Arms, role: str) -> dict[str, Any]:
    path = arms.setup.store.path_of(branch.id or "")
    with RunFile(path) as file:
        run = file.load()
        real = (step for step in run.steps.values() if step.origin == "live" and step.kind not in ("model", "human"))
        facts: dict[str, Any] = {"acted": any(not only_reads(step) for step in real)}
        then, now = Behaviour(recorded), Behaviour(run)
        last = now.last_model_call.number if now.last_model_call else None
        if branch.result == "stopped":
            return facts | {"fault": f"stopped: {branch.summary}", "step": branch.step or last}
        is_expected = arms.expected is not None and arms.expected.exit_status is not None
        if branch.exit_status not in (0, then.exit_status) and not is_expected:
            return facts | {"fault": branch.summary, "step": last}
        if arms.is_judged:
            return facts | {"fault": arms.fault_in(path, getattr(arms, role)), "step": last}
        return facts | _beside_the_recording(then, now, last)


def _beside_the_recording(then: Behaviour, now: Behaviour, last: str | None) -> dict[str, Any]:
    names = [[call.name for call in each.calls] for each in (then, now)]
    pairs = list(zip(then.calls, now.calls, strict=False))
    beyond = now.calls[len(pairs)].step.number if len(now.calls) > len(pairs) else last
    other_tool = next((new.step.number for old, new in pairs if old.name != new.name), beyond)
    if sorted(names[0]) != sorted(names[1]):
        plans = [" → ".join(each) or "no tool" for each in names]
        return {"fault": f"it calls {plans[1]}, and the recording {plans[0]}", "step": other_tool}
    arguments = [sorted(json.dumps(call[1:3], sort_keys=True) for call in each.calls) for each in (then, now)]
    other_arguments = next((new.step.number for old, new in pairs if old.arguments != new.arguments), last)
    facets = {
        "the order of the tools is": (names[0] != names[1], other_tool),
        "a tool's arguments are": (arguments[0] != arguments[1], other_arguments),
        "the answer is": (then.answer != now.answer, last),
        "the output is": (then.output != now.output, None),
    }
    return {"unlike": {facet: step for facet, (differs, step) in facets.items() if differs}}
