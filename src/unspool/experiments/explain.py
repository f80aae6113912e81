"""From what the replayed program reported to a verdict: the likely cause, what to try, and what else to know."""

from __future__ import annotations

import linecache
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from unspool.experiments import checkout
from unspool.model.run import Recording, Site
from unspool.model.verdict import IN_A_TOOL, Difference, Verdict
from unspool.model.words import counted, some
from unspool.store.placeholders import has_placeholder

NO_SEAL = (
    "the kernel's seal (Linux with Landlock and seccomp) is not available, so native code is not kept"
    " from the network or from files"
)
_UNKNOWN_CAUSE = (
    "something that is not captured reached the program, such as an object's address, native code's"
    " randomness or clock, or a race between threads"
)


@dataclass(frozen=True, kw_only=True)
class Replayed:
    """What the supervisor knows once the program has ended."""

    run: Recording
    root: Path
    report: dict[str, Any] | None
    status: int
    output: str
    refused: list[str]
    sealed: bool
    recorded_code: bool
    changed: list[str]


def verdict_of(replayed: Replayed) -> Verdict:
    if "imported" in replayed.run.header:
        from unspool.experiments.explain_imported import verdict_against_trace

        return verdict_against_trace(replayed)
    report = _settle(replayed)
    changed = replayed.changed
    packages = _changed_packages(replayed.run, report)
    cause, advice = None, report.get("advice")
    if report["result"] == "diverged":
        cause, general_advice = _likely_cause(replayed, report, changed, packages)
        advice = f"{advice} {general_advice}" if advice else general_advice
    location, line = source_place(replayed.root, report.get("site"))
    ran_to_its_end = report["result"] == "identical" and replayed.run.finish is not None
    return Verdict(
        result=report["result"],
        summary=report["summary"],
        step=report.get("step"),
        differences=[Difference(**each) for each in report.get("differences", ())],
        location=location,
        source_line=line,
        cause=cause,
        advice=advice,
        notes=list(_notes(replayed.run, report)),
        warnings=list(_warnings(replayed, report, changed, packages)),
        output=replayed.output,
        exit_status=replayed.status if ran_to_its_end or report.get("at_exit") else None,
    )


def source_place(root: Path, reported: Any) -> tuple[str | None, str | None]:
    """A reported site as `file:line`, and the text of that line."""
    if not reported:
        return None, None
    site = Site(*reported)
    line = linecache.getline(str(root / Path(site.file).expanduser()), site.line).strip()
    linecache.clearcache()
    return f"{site.file}:{site.line}", line or None


def _settle(replayed: Replayed) -> dict[str, Any]:
    """Add what only the supervisor sees: the exit status, escapes, and what the kernel refused."""
    run, status = replayed.run, replayed.status
    recorded_status, report = (run.exit or {}).get("status", status), replayed.report
    if report is None or (report.get("provisional") and (status >= 0 or status != recorded_status)):
        report = {"result": "diverged", "summary": f"the program was cut off ({ending(status)})"}
    elif run.conditions.get("wrapped") and run.finish and "exit_call" in report:
        recorded_status, status = run.finish["exit_call"], report["exit_call"]
    silent = set(report.get("silent", ()))
    if report["result"] != "not captured":
        if replayed.refused:
            what = f"native code tried to connect to {replayed.refused[0]}"
            return _kept(report) | {"result": "not captured", "summary": what, "advice": IN_A_TOOL}
        escape = next((each for each in run.escapes if each.step not in silent), None)
        if escape and (report["result"] == "identical" or not report.get("step")):
            step = run.steps[escape.step].number if escape.step in run.steps else None
            found = {"summary": escape.what, "advice": escape.advice, "site": escape.site, "step": step}
            return _kept(report) | {"result": "not captured"} | found
    if report["result"] != "identical":
        return report
    if not report["cut_short"] and recorded_status != status:
        difference = {"field": "exit status", "recorded": str(recorded_status), "replayed": str(status)}
        summary = "every step matched, but the exit status differs"
        return report | {"result": "diverged", "summary": summary, "differences": [difference], "at_exit": True}
    steps = counted(sum(step.ended is not None for step in run.top_level), "step")
    if any(report.get(each) for each in ("tolerated", "cut_off", "unmade")):
        steps = f"within the tolerances, {steps}"
    if report.get("provisional"):
        return report | {"summary": f"{steps} and the same {ending(status)}; the output could not be compared"}
    if report["cut_short"]:
        return report | {"summary": f"{steps}, as far as this incomplete recording goes"}
    error = (run.finish or {}).get("error")
    if "entry" in run.header:
        return report | {"summary": f"{steps} and the same " + (error["type"] if error else "output")}
    return report | {
        "summary": f"{steps}, the same output, and " + (f"the same {error['type']}" if error else ending(status))
    }


def _kept(report: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in report.items() if name not in ("step", "site", "differences")}


def ending(status: int) -> str:
    return f"exit status {status}" if status >= 0 else f"signal {-status}"


def _changed_packages(run: Recording, report: dict[str, Any]) -> list[str]:
    """Those that the program loaded, as far as a package's name tells, or missed."""
    if "packages" not in report:
        return []
    missed = [re.findall(r"No module named '(\w+)", str(each["replayed"])) for each in report.get("differences", ())]
    modules = set(chain(*missed)) or set(report["loaded"]) - sys.stdlib_module_names - {"unspool"}
    used = {name.lower().replace("_", "-") for name in modules}
    return [
        f"{name} {version} → {report['packages'].get(name, 'not installed')}"
        for name, version in run.conditions.get("packages", {}).items()
        if report["packages"].get(name) != version and any(f"-{module}-" in f"-{name}-" for module in used)
    ]


def _likely_cause(
    replayed: Replayed, report: dict[str, Any], changed: list[str], packages: list[str]
) -> tuple[str, str]:
    run = replayed.run
    look = f"`unspool show {run.header['id']}" + (f" --step {report['step']}`" if report.get("step") else "`")
    if cut_off := report.get("cut_off"):
        return (
            f"the program needed {some(cut_off)}, which it did not fetch in the recording",
            "Fill its cache by running the program once without Unspool.",
        )
    if changed:
        commit = run.conditions.get("git", {}).get("commit")
        since = f"commit {commit[:8]}" if commit else "the recording"
        return f"the code changed since {since}: {some(changed)}", f"Replay with --recorded-code, or see {look}."
    if packages:
        return f"a package version changed: {some(packages)}", f"Install the recorded versions, which {look} lists."
    differences = report.get("differences") or ()
    if "outside of request context" in str(differences):
        return (
            "the entry point reads Flask's request, which its run does not hold",
            "Pass it what it needs as arguments, or wrap the app: app.wsgi_app = unspool.Middleware(app.wsgi_app).",
        )
    if has_placeholder(str(differences).encode()) and not any(
        each.get("field") == "url" and not has_placeholder(str(each).encode()) for each in differences
    ):
        return (
            "the program worked with a credential, of which a replay has only a placeholder",
            "If the value is none, add its name to the `not_secrets` setting and record again.",
        )
    if escape := next(iter(run.escapes), None):
        return f"a call was not captured: {escape.what}", escape.advice
    if _minor(report.get("python")) not in (None, _minor(run.conditions.get("python"))):
        return "the Python version changed", f"Replay with Python {run.conditions['python']}."
    if lossy := [step for step in run.steps.values() if step.id in report.get("answered", ()) and _loses_state(step)]:
        name = lossy[0].name
        return f"the tool {name} did more than its record holds", f"Replay with --tool {name}=rerun."
    is_another_call = any(words in report["summary"] for words in ("was not recorded", "now calls", "is not what"))
    if is_another_call and (earlier := run.header.get("entry", {}).get("earlier_runs")):
        return (
            f"its process had served {counted(earlier, 'run')} before, and may have kept something, such as a cache",
            f"Load it at start-up, or read it inside a tool or an @unspool.step. See {look}.",
        )
    if report.get("fresh"):
        cause = f"the program read something that the recording lacks: {some(sorted(report['fresh']))}"
        return cause, f"See {look}."
    if run.input and has_placeholder(run.input.read()):
        return (
            f"the program checked a credential in its input, which a replay lacks, or {_UNKNOWN_CAUSE}",
            f"Check credentials outside the entry point, or inside a tool. See {look}.",
        )
    if answered := [run.steps[step].name for step in report.get("answered", ())]:
        return (
            f"a tool that was answered from the record had an effect that its record lacks, or {_UNKNOWN_CAUSE}",
            f"Replay with --tool {answered[-1]}=rerun, or see {look}.",
        )
    return _UNKNOWN_CAUSE, f"See {look}. Code inside a tool (see @unspool.tool) is answered from the record."


def _minor(version: str | None) -> str | None:
    return version and ".".join(version.split(".")[:2])


def _loses_state(step: Any) -> bool:
    return bool(step.details.get("untracked_state") or step.details.get("unstorable"))


def _notes(run: Recording, report: dict[str, Any]) -> Iterator[str]:
    def names(steps: list[int]) -> str:
        return some(sorted({run.steps[step].name for step in steps}))

    if report.get("reordered"):
        yield "calls were made in a different order than in the recording"
    if report.get("tolerated"):
        yield f"differences that a tolerance let pass: {some(report['tolerated'])}"
    if report.get("cut_off"):
        yield f"incidental requests that the recording lacks, and that were refused: {some(report['cut_off'])}"
    if report.get("cut_off_at_start_up"):
        yield f"calls at start-up that the recording lacks were not made: {some(report['cut_off_at_start_up'])}"
    if report.get("unmade"):
        yield f"incidental requests that the program did not make this time: {some(report['unmade'])}"
    if report.get("relocated"):
        yield f"today's project folder was read as the recorded one, {run.header['root']}"
    if report.get("fresh"):
        yield f"read afresh, since the recording lacks it: {some(sorted(report['fresh']))}"
    if report.get("rerun"):
        yield f"tools that ran again, under the seal: {names(report['rerun'])}"
    if report.get("overruled"):
        yield f"tools that gave another result this time, so the recorded one was used: {some(report['overruled'])}"
    silent = set(report.get("silent", ()))
    unseen = (step for step in run.steps.values() if step.kind == "command" and "child_run" not in step.details)
    if commands := [step.id for step in unseen if step.id not in silent]:
        yield f"commands answered from the record (a child process's traffic is not captured): {names(commands)}"
    if inside := sorted({each.what for each in run.escapes if each.step in silent}):
        yield f"not captured, but inside tools that were answered from the record: {some(inside)}"


def _warnings(replayed: Replayed, report: dict[str, Any], changed: list[str], packages: list[str]) -> Iterator[str]:
    run, recorded = replayed.run, replayed.run.conditions
    yield from report.get("warnings", ())
    if recorded.get("unpinned_hash_seed") and report["result"] == "diverged" and not changed:
        yield "the service ran without PYTHONHASHSEED, so its sets of texts had another order; set it there"
    if not replayed.sealed:
        yield NO_SEAL
    if changed:
        yield f"the code differs from the recorded: {some(changed)}"
        if answered := sorted({run.steps[step].name for step in report.get("answered", ())}):
            yield f"an edit to these tools has no effect unless you add --tool NAME=rerun: {some(answered)}"
    if report.get("changed_files"):
        yield f"the program was given these files as recorded, not as they are today: {some(report['changed_files'])}"
    if packages:
        yield f"packages differ from the recorded: {some(packages)}"
    if report.get("python") not in (None, recorded.get("python")):
        yield f"recorded on Python {recorded.get('python')}, replayed on {report['python']}"
    lock = checkout.lock_file(replayed.root)
    if lock and recorded.get("lock") not in (None, lock) and not replayed.recorded_code:
        yield f"{lock['file']} differs from the recorded"
    if (image := checkout.container_image()) and recorded.get("image") not in (None, image):
        yield f"recorded in the image {recorded['image']}, replayed in {image}"
    for step in run.steps.values():
        if step.id in report.get("answered", ()) and _loses_state(step):
            lost = some([*step.details.get("unstorable", ()), *step.details.get("untracked_state", ())])
            yield f"step {step.number} (tool {step.name}) was answered from the record, which lacks: {lost}"
            break
