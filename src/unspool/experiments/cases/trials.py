"""The tries of one case, offline or live, summed up."""

from __future__ import annotations

from dataclasses import replace

from unspool.analysis.expectations.checks import Failure
from unspool.experiments.cases.bench import Bench, Live
from unspool.experiments.cases.results import CaseResult
from unspool.experiments.cases.wording import is_reworded
from unspool.experiments.explain import NO_SEAL
from unspool.model.words import counted, some

# The others say that the code or the packages have changed, which is what a case is for.
_WORTH_SAYING = (NO_SEAL, "the program was given these files", "before it stopped", "the service ran")


def offline(bench: Bench, times: int) -> CaseResult:
    if not bench.expected.case.get("strict", True):
        branches = [bench.play_loosely() for _ in range(times)]
        return _summed_up(bench, [bench.failures_of_branch(each) for each in branches], branches[0].warnings)
    verdicts = [bench.replay(is_repeat=number > 0) for number in range(times)]
    # A faithful replay did what the stored run did, so that is what the expectations are held against.
    unmet = bench.failures() if any(verdict.identical for verdict in verdicts) else []
    tries = []
    for verdict in verdicts:
        step = int(verdict.step) if verdict.step and verdict.step.isdecimal() else verdict.step
        failure = Failure(expectation="replay", message=f"{verdict.result}: {verdict.summary}", step=step)
        tries.append(unmet if verdict.identical else [failure])
    unfaithful = next((verdict for verdict in verdicts if not verdict.identical), None)
    if unfaithful and unfaithful.result == "diverged":
        cause = f"these files changed: {some(bench.changed_files)}" if bench.changed_files else unfaithful.cause
        advice = f"If that is meant, record it anew with `unspool test --update {bench.case.name}`."
        if bench.case.faulty.exists():
            cause = "the code lacks the fix that this case expects, or has it in other words"
            advice = f"Put the fix in as shown. If yours is meant, run `unspool test --update {bench.case.name}`."
        unfaithful = replace(unfaithful, cause=cause, advice=advice)
    return replace(_summed_up(bench, tries, verdicts[0].warnings), verdict=unfaithful)


def online(bench: Bench, live: Live, times: int) -> CaseResult:
    branches = bench.go_live(bench.models[0].number, live, times)
    tries = [bench.failures_of_branch(branch) for branch in branches]
    reworded = [each for found in tries for each in found if is_reworded(bench.case, each)]
    tries = [[each for each in found if each not in reworded] for found in tries]
    warnings = [warning for branch in branches for warning in branch.warnings]
    result = _summed_up(bench, tries, warnings, bench.expected.case.get("pass_rate", 1))
    hints = ["a live model seldom repeats itself; expect `contains`, `matches` or `means` rather than `equals`"]
    hints *= any(each.expectation.endswith(".equals") for each in result.failures)
    if reworded:
        hints.append(
            f"the model's words differed in {len(reworded)} of {times}, and only their numbers, names and negations"
            " were checked; expect `contains`, `matches` or `means` to say what matters"
        )
    return replace(
        result,
        model_calls=sum(branch.spent.model_calls for branch in branches),
        tokens=sum(branch.spent.tokens for branch in branches),
        warnings=result.warnings + hints,
    )


def _summed_up(bench: Bench, tries: list[list[Failure]], warnings: list[str], needed: float = 1) -> CaseResult:
    passes = sum(not failures for failures in tries)
    failures = list({(each.expectation, each.message): each for found in tries for each in found}.values())
    summary = failures[0].message if failures else counted(len(bench.outline.top_level), "step")
    if len(tries) > 1:
        summary = f"{passes} of {len(tries)} tries passed ({passes / len(tries):.0%})"
    return CaseResult(
        name=bench.case.name,
        path=bench.case.folder,
        result="passed" if passes / len(tries) >= needed else "failed",
        summary=summary,
        failures=failures,
        stderr=bench.stderr() if failures else "",
        trials=len(tries),
        passes=passes,
        pass_rate=passes / len(tries),
        warnings=[each for each in dict.fromkeys(warnings) if each.startswith(_WORTH_SAYING)],
    )
