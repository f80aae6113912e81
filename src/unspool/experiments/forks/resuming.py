"""Whether a run can be carried on, and what of it began but did not finish."""

from __future__ import annotations

import fcntl
from collections.abc import Callable, Mapping
from typing import Any

from unspool.analysis.branches import children_of
from unspool.analysis.steps import outline
from unspool.engine.forks.cut import Cut
from unspool.engine.forks.reuse import only_reads
from unspool.engine.matching import describe
from unspool.experiments.forks.options import ForkOptions
from unspool.experiments.forks.overrides import result_for
from unspool.experiments.forks.plan import Plan, check_keys, new_plan
from unspool.experiments.program import Program
from unspool.model.errors import UnspoolError
from unspool.model.run import Step
from unspool.store.reader import RunFile

Redo = Callable[[str], bool]  # is told of a step that may have had its effect, and says whether to do it again


def plan_resume(program: Program, options: ForkOptions, results: Mapping[int | str, Any], redo: Redo) -> Plan:
    """A result under the number "" is for the only step that is in doubt."""
    run, store = program.file.load(), program.store
    run_id = run.header["id"]
    if "imported" in run.header:
        raise UnspoolError(
            f"run {run_id} comes from an imported trace, which cannot show that no effect would be repeated;"
            f" to carry it on as an experiment, use `unspool fork {run_id} --at N`"
        )
    if store.server:
        store.server.require("originals", "resuming a run")
    try:  # held until the file is closed, so that two cannot carry one run on at once
        fcntl.flock(program.file.fileno(), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise UnspoolError(f"run {run_id} is being resumed already; wait for that to end") from None
    if store.is_running(run_id):
        raise UnspoolError(f"run {run_id} is still being recorded; let it end or stop it, then resume it")
    if run.status == "ok":
        raise UnspoolError(f"run {run_id} ran to its end; to try it another way, use `unspool fork`")
    if run.header.get("fork", {}).get("kind") == "fork":
        raise UnspoolError(f"run {run_id} is a branch, and resuming it would make it real; use `unspool fork {run_id}`")
    for child in children_of(store, run_id):
        with RunFile(store.path_of(child)) as file:
            if file.header()["fork"]["kind"] == "resume":
                raise UnspoolError(f"run {run_id} was resumed as {child}, whose effects would be repeated; resume that")
    cut = Cut.after_finished(run)
    undone = [step for step in run.steps.values() if step.id not in cut.kept]
    done = {inner.id for step in cut.reusable for inner in step.family()}
    doubtful = {step.number: step for step in undone if step.id not in done and _may_have_acted(step, cut)}
    settled = {}
    for number, result in results.items():
        step = doubtful.pop(str(number) if number or len(doubtful) != 1 else next(iter(doubtful)), None)
        if step is None:
            way_out = f"give it as --result N=JSON, for step {' or '.join(doubtful)}" if doubtful else "leave it out"
            raise UnspoolError(f"a result is for a step that was left unfinished; {way_out}")
        settled[step.id] = result_for(step, result)
    plan = new_plan(program, Cut.after_finished(run, settled=settled), options, resumes=True)
    plan.overrides = settled
    check_keys(plan)
    if refused := [_account(step) for step in doubtful.values() if not redo(_account(step))]:
        way_out = (
            "--result JSON to say what it gave" if len(doubtful) == 1 else "--result N=JSON for each that went through"
        )
        raise UnspoolError(
            f"{'; '.join(refused)}, and may have had an effect; check, then add {way_out}, or --redo to do it again"
        )
    return plan


def _account(step: Step) -> str:
    how = "failed" if step.ended is not None else "began but did not finish"
    return f"step {step.number} ({describe(step)} {outline(step, {}).summary}".rstrip() + f") {how}"


def _may_have_acted(step: Step, cut: Cut) -> bool:
    """A request inside a tool that is done again goes with that tool."""
    is_harmless = step.kind in ("model", "human") or only_reads(step)
    if step.kind == "tool":  # an agent that is a tool acts through its own tools
        return not any(child.kind == "model" for child in step.children) or not any(
            child.id not in cut.kept for child in step.children
        )
    return not is_harmless and (step.parent is None or not _may_have_acted(cut.run.steps[step.parent], cut))
