"""From what a branch's program reported, and what its file holds, to what the user is told."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from unspool.analysis import content
from unspool.engine.forks.reuse import only_reads
from unspool.engine.matching import describe
from unspool.engine.script import request_of
from unspool.experiments.explain import NO_SEAL, Replayed, source_place
from unspool.experiments.forks.plan import Plan
from unspool.experiments.forks.relay import Relay
from unspool.experiments.forks.tool_schemas import schema_findings
from unspool.model.forked import Ending, Forked, Samples, Work
from unspool.model.run import Recording, Step
from unspool.model.words import counted, some

_OTHER_CALLS = {
    "system prompt": "another agent's, and kept their system prompt",
    "model": "to another model or provider, and kept it",
}


def branch_of(plan: Plan, ended: Replayed, grown: Recording, relay: Relay, *, is_kept: bool) -> Forked:
    report = _settled(ended)
    own = [step for step in grown.steps.values() if step.id not in plan.cut.kept]
    prefix = [step for step in grown.steps.values() if step.id in plan.cut.kept]
    models = [step for step in own if step.kind == "model" and step.ended is not None]
    schemas = list(schema_findings(plan.run, models))
    location, line = source_place(ended.root, report.get("site"))
    is_stopped = report["result"] == "stopped"
    summary = report["summary"] if is_stopped else _ending(ended.status, grown)
    if cause := next((text for tool, text in schemas if tool == report.get("tool") and "schema" in text), None):
        summary += f"; {cause}"
    allow = report.get("allow", [])
    return Forked(
        id=grown.header["id"] if is_kept else None,
        name=grown.header["name"],
        parent=plan.run.header["id"],
        at=plan.at,
        result=report["result"],
        summary=summary,
        exit_status=None if is_stopped else ended.status,
        output=ended.output,
        answer=next(filter(None, (content.answer(step).text for step in reversed(models))), None),
        tools=[step.name for step in own if step.kind == "tool"],
        saved=_work(prefix, plan.points.tokens if plan.points else {}),
        spent=_work([step for step in own if step.origin in ("live", "sandbox")], {}),
        differed=report.get("differed", {}),
        step=report.get("step"),
        location=location,
        source_line=line,
        allow=allow,
        advice=report.get("advice") or _advice(allow, None if report.get("is_in_a_sandbox") else report.get("tool")),
        notes=list(_notes(plan, report, own, relay)),
        warnings=[*dict.fromkeys([*_warnings(plan, ended, report, own, relay), *(text for _, text in schemas)])],
    )


def sum_up(branches: list[Forked]) -> Samples:
    groups: dict[tuple[str, tuple[str, ...]], list[Forked]] = {}
    for branch in branches:
        how = branch.summary if branch.result == "finished" else f"stopped: {branch.summary}"
        groups.setdefault((how, tuple(branch.tools)), []).append(branch)
    endings = [
        Ending(
            summary=how,
            tools=list(tools),
            branches=[branch.id for branch in group],
            answers=dict(Counter(branch.answer for branch in group if branch.answer).most_common()),
        )
        for (how, tools), group in groups.items()
    ]
    return Samples(branches=branches, endings=sorted(endings, key=lambda ending: -len(ending.branches)))


def _settled(ended: Replayed) -> dict[str, Any]:
    report = ended.report or {"result": "finished"}
    if ended.refused and report["result"] == "finished":
        summary = f"native code tried to connect to {ended.refused[0]}, and was refused"
        return report | {"result": "stopped", "summary": summary, "advice": "Route the tool that does so to `live`."}
    return report


def _ending(status: int, grown: Recording) -> str:
    if error := (grown.finish or {}).get("error"):
        return f"the program raised {error['type']}"
    return f"exit status {status}" if status >= 0 else f"the program was ended by signal {-status}"


def _work(steps: list[Step], known: dict[int, int]) -> Work:
    """`known` has the tokens of model calls by their ids, and is added to."""
    models = [step for step in steps if step.kind == "model"]
    known |= {step.id: content.answer(step).usage.total for step in models if step.id not in known}
    ids = {step.id for step in steps}
    others = sum(step.kind not in ("model", "human") and step.parent not in ids for step in steps)
    return Work(model_calls=len(models), other_calls=others, tokens=sum(known[step.id] for step in models))


def _advice(allow: list[str], tool: str | None) -> str | None:
    if not allow:
        return None
    stand_in = f"--tool {tool}=sandbox:URL or --tool {tool}=sandbox:module:function"
    sandbox = f" To send it to a stand-in, add {stand_in}." if tool else ""
    return f"To allow it, add {' or '.join(allow)}.{sandbox}"


def _notes(plan: Plan, report: dict[str, Any], own: list[Step], relay: Relay) -> Iterator[str]:
    if differed := report.get("differed"):
        fields = some(list(dict.fromkeys(field for each in differed.values() for field in each)), 3)
        steps = ("step " if len(differed) == 1 else "steps ") + some(list(differed), 8)
        yield f"answered from the record although the request now differs: {steps} ({fields})"
    if report.get("tolerated"):
        yield f"differences that a tolerance let pass: {some(report['tolerated'])}"
    if report.get("overruled"):
        yield f"earlier tools that gave another result now, so the recorded one was used: {some(report['overruled'])}"
    if report.get("unreached"):
        yield f"the program ended without making step {report['unreached']}"
    for name, host in plan.providers.moved.items():
        yield f"model calls went to {host}, as today's {name} says"
    for change, calls in relay.left_alone.items():
        yield f"{counted(calls, 'later model call')}: {_OTHER_CALLS[change]}; --all-calls changes them too"
    if report.get("withheld"):
        yield f"what the branch wrote is in its run, and not on disk: {some(report['withheld'])}"
    source = plan.cut.target
    if source and source.id in plan.overrides and (changed := source.details.get("changed_state")):
        yield f"step {source.number} did not run, so it left as it was: {some([name.rstrip('.') for name in changed])}"


def _warnings(plan: Plan, ended: Replayed, report: dict[str, Any], own: list[Step], relay: Relay) -> Iterator[str]:
    yield from plan.warnings
    if plan.routing.live_tools and not plan.resumes:
        yield f"with {some(plan.routing.live_tools)} live, only Python's audit hooks hold back the rest, not the kernel"
    elif not (ended.sealed or plan.resumes):
        yield NO_SEAL
    for host, cause in relay.unreachable.items():
        yield f"{host} could not be reached ({cause})"
    stale = sorted({step.name for step in own if step.kind == "tool" and step.origin == "recorded"})
    if stale := stale if plan.program.changed else report.get("stale", []):
        yield f"no change reached these tools, answered from the record; add --tool NAME=rerun: {some(stale)}"
    if report.get("unasked") and report["result"] == "finished":
        yield f"nobody was asked for {counted(report['unasked'], 'answer')} that you gave"
    acted = [
        step for step in own if step.origin == "live" and step.kind not in ("model", "human") and not only_reads(step)
    ]
    if acted and report["result"] == "stopped" and not plan.resumes:
        done = some([f"step {step.number} ({describe(step)})" for step in acted])
        yield f"before it stopped, this was done for real, and forking again would repeat it: {done}"
    if changed := [name for name in report.get("changed_files", ()) if name not in plan.files]:
        yield f"these files were read as recorded; add --file NAME to use today's: {some(changed)}"
    asked = [step for step in own if step.kind == "model" and step.origin == "live"]
    is_edited = any(name in plan.options for name in ("system", "system_replace", "messages", "schemas"))
    if is_edited and asked and all(request_of(step).body == step.sent() for step in asked):
        yield "the change left every request as it was"
