"""The verdict on a program that ran against an imported trace. It says what was compared, and what could not be."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from unspool.experiments.explain import NO_SEAL, Replayed, ending, source_place
from unspool.model.verdict import IN_A_TOOL, Difference, Verdict
from unspool.model.words import counted, some

_CALLS = {"model": "model call", "tool": "tool call", "http": "other request"}
_CAUSE = (
    "the code is not what made the trace, or it met something that a trace does not hold:"
    " its input, the clock, randomness, variables and files are today's"
)


def verdict_against_trace(replayed: Replayed) -> Verdict:
    report = _settle(replayed)
    location, line = source_place(replayed.root, report.get("site"))
    is_diverged, step = report["result"] == "diverged", report.get("step")
    is_known = any(each.number == step for each in replayed.run.steps.values())
    look = f"See `unspool show {replayed.run.header['id']}{f' --step {step}' * is_known}`."
    return Verdict(
        result=report["result"],
        summary=report["summary"],
        step=step,
        differences=[Difference(**each) for each in report.get("differences", ())],
        location=location,
        source_line=line,
        cause=_CAUSE if is_diverged else None,
        advice=" ".join(filter(None, (report.get("advice"), look * is_diverged))) or None,
        notes=list(_notes(report)),
        warnings=[*report.get("warnings", ()), *[NO_SEAL] * (not replayed.sealed)],
        output=replayed.output,
        exit_status=replayed.status if report["result"] == "identical" or report.get("at_exit") else None,
    )


def _settle(replayed: Replayed) -> dict[str, Any]:
    report, status = replayed.report, replayed.status
    if report is None:
        return {"result": "diverged", "summary": f"the program was cut off ({ending(status)})"}
    if replayed.refused and report["result"] != "not captured":
        summary = f"native code tried to connect to {replayed.refused[0]}"
        return {"result": "not captured", "summary": summary, "advice": IN_A_TOOL}
    if report["result"] != "identical":
        return report
    if status and not (report.get("raised") or report.get("had_failed")):
        summary = f"every step matched, but the program exited with status {status}, and the trace shows no failure"
        return report | {"result": "diverged", "summary": summary, "at_exit": True}
    calls = [counted(report["matched"][kind], noun) for kind, noun in _CALLS.items() if kind in report["matched"]]
    if not calls:
        advice = "Import a trace with model or tool calls, or record the agent with Unspool."
        return report | {"result": "not captured", "summary": "the trace holds no call to compare", "advice": advice}
    summary = f"as far as the trace goes, {' and '.join(calls)} matched"
    if "messages" in report["unchecked"]:
        summary += f", {len(report['unchecked']['messages'])} of the model calls by order alone"
    if report["unseen"]:
        summary += f", but no call of {some(report['unseen'])} was seen"
    unknown = "model calls, output and exit status" if report["made_up"] else "output and exit status"
    return report | {"summary": f"{summary}; {unknown} were not compared"}


def _notes(report: dict[str, Any]) -> Iterator[str]:
    if "matched" not in report:
        return
    unchecked, models = report["unchecked"], report["matched"].get("model", 0)
    if models or "tool" in report["matched"]:
        compared = ["messages"] * (len(unchecked.get("messages", ())) < models)
        compared += [each for each in ("tool schemas", "the model's name") if len(unchecked.get(each, ())) < models]
        compared += ["tools' names and arguments"] * ("tool" in report["matched"])
        yield f"compared, where the trace has them: {', '.join(compared) or 'only the order of the calls'}"
    if unchecked:
        places = [f"{what} (step{'s' * (len(steps) > 1)} {some(steps, 3)})" for what, steps in unchecked.items()]
        yield f"not compared, since the trace lacks them: {'; '.join(places)}"
    lists = {
        "loosely": "differences that the trace cannot settle",
        "tolerated": "differences that a tolerance let pass",
        "ran": "tools that ran under the seal, on request or for want of a result",
        "unseen": "tools that were not seen as calls, so any code of theirs ran under the seal",
        "inside": "steps that were not made, as they lie within tools that were answered from the trace",
        "cut_off": "incidental requests that were refused",
    }
    yield from (f"{label}: {some(report[name])}" for name, label in lists.items() if report.get(name))
    if report["reordered"]:
        yield "calls were made in a different order than in the trace"
    if report["made_up"]:
        made_up = counted(report["made_up"], "answer")
        yield f"the trace has no model calls, so its tool calls and its output stood in for {made_up} of the model's"
    if report["turns"]:
        yield f"standard input gave {counted(report['turns'], 'user turn')} from the trace"
    if report["exports"]:
        yield "the program's telemetry was accepted, and not sent"
    if report.get("raised"):
        yield f"the program ended with {report['raised']} where the trace fails or ends"
    elif report.get("had_failed"):
        yield "the trace ends in an error, and the program raised none"
