"""One run under both arms, with every answer taken from the record."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from unspool.experiments import whereabouts
from unspool.experiments.canary.arms import ROLES, Arms
from unspool.experiments.cohorts.causes import CODE, Divergence
from unspool.experiments.cohorts.drift import Departure, Pass, divergences_of, passes_over, unsteady
from unspool.experiments.cohorts.variants import Variant, changed_prompt_files, program_of
from unspool.experiments.forks.routing import tool_names
from unspool.experiments.parallel import map_jobs
from unspool.experiments.program import Program
from unspool.experiments.reruns import safe_reruns
from unspool.experiments.supervisor import job_folder
from unspool.model.errors import UnspoolError
from unspool.store.writer import RunWriter

if TYPE_CHECKING:
    from unspool.experiments.cluster.client import Cluster


@dataclass(frozen=True, kw_only=True)
class Compared:
    """`score` has the good trials of the control and of the candidate. With a `problem`, the run was not compared."""

    run: str
    problem: str | None = None
    score: tuple[int, int] = (0, 0)
    divergences: list[Divergence] = field(default_factory=list)
    same_code: bool = True
    tools: set[str] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)


class _Side(NamedTuple):
    passes: list[Pass]
    fault: str | None
    code: object
    tools: set[str]
    reruns: bool


def compare_all(
    paths: Mapping[str, Path],
    arms: Arms,
    cluster: Cluster | None,
    workers: int | None,
    on_result: Callable[[object], object] | None = None,
) -> list[Compared]:
    return map_jobs(
        compare_offline,
        [(name, path, arms) for name, path in paths.items()],
        needs=lambda job: arms.needs(job[1]),
        if_lost=lambda job, lost: Compared(run=job[0], problem=f"lost: {lost.reason}"),
        cluster=cluster,
        workers=workers,
        on_result=on_result,
    )


def compare_offline(job: tuple[str, Path, Arms]) -> Compared:
    name, path, arms = job
    role = ROLES[0]
    try:
        control = _replay(path, arms.control, arms, reruns=True)
        if control.reruns and not control.passes[0].ended:  # its tools may need what the seal refuses
            control = _replay(path, arms.control, arms, reruns=False)
        role = ROLES[1]
        candidate = _replay(path, arms.candidate, arms, reruns=control.reruns)
    except UnspoolError as error:
        return Compared(run=name, problem=f"under the {role}: {error}")
    before, after, noise = control.passes[0], candidate.passes[0], unsteady(control.passes)
    known = {each for one in control.passes for each in one.departures}
    departures = dict.fromkeys(each for one in candidate.passes for each in one.departures)
    new = [each for each in departures if each not in known and each.place not in noise]
    hidden = [each for each in departures if each.place in noise]
    if after.ended and before.ended and after.status != before.status and not after.verdict.identical:
        new.append(Departure(None, "exit status", str(after.status), CODE, "the exit status differs"))
    if arms.is_judged and after.ended and not candidate.fault:
        new, hidden = ([] if _only_the_output(each) else each for each in (new, hidden))
    if not new and candidate.fault and not control.fault:
        new = [Departure(None, "", "", CODE, candidate.fault)]
    problem = None if new or after.ended else f"it stops under both arms: {after.verdict.summary}"
    if hidden and not (new or problem) and control.code != candidate.code:
        problem = (
            f"{hidden[0].field} differs from one replay of the control to the next, which would hide a change;"
            " give it a tolerance"
        )
    return Compared(
        run=name,
        problem=problem,
        score=(1, 0) if new else (int(before.ended and not control.fault), int(not candidate.fault)),
        divergences=divergences_of(name, new),
        same_code=control.code == candidate.code,
        tools=control.tools,
        warnings=after.warnings,
    )


def _only_the_output(departures: Iterable[Departure]) -> bool:
    """Which a check sees, and so can let pass. It does not see a file that was written otherwise."""
    return all(each.step is None and each.field.startswith(("stdout", "result")) for each in departures)


def _replay(path: Path, variant: Variant, arms: Arms, *, reruns: bool) -> _Side:
    with program_of(path, variant, arms.setup) as program, program.file.reading():
        run = program.file.load()
        routes = safe_reruns(run, program) if reruns else {}
        program = replace(program, settings=program.settings | {"routes": program.settings["routes"] | routes})
        passes = passes_over(program, run, variant, arms.setup)
        fault = _fault_in(program, passes[0], arms) if arms.is_judged and passes[0].ended else None
        sources = [program.root / name for name in whereabouts.own_sources(run)]
        sources += map(Path, changed_prompt_files(run, program, arms.setup.files).values())
        digests = [each.is_file() and sha256(each.read_bytes()).digest() for each in sources]
        return _Side(passes, fault, (digests, variant.command, dict(variant.env)), tool_names(run), bool(routes))


def _fault_in(program: Program, replay: Pass, arms: Arms) -> str | None:
    """A check reads a run, so it gets the recorded steps with the ending that the program has now."""
    if replay.verdict.identical:
        return arms.fault_in(program.path)
    events = [
        event | ({"body": event["body"].read()} if "body" in event else {})
        for event in program.file.events()
        if event["type"] not in ("output", "result", "exit", "reading", "start-up")
    ]
    events.append({"type": "output", "target": "stdout", "body": replay.verdict.output.encode()})
    with job_folder() as folder:
        with closing(RunWriter.create(str(path := folder / program.path.name), program.file.envelope)) as writer:
            writer.write([*events, {"type": "exit", "at": 0, "status": replay.status}])
        return arms.fault_in(path)
