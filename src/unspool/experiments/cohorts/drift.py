"""Replaying one run offline to find all that has drifted, and what differs from one replay to the next."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from unspool.experiments.cohorts.causes import CODE, TOOL_SCHEMA, Divergence, cause_of
from unspool.experiments.cohorts.variants import Setup, Variant, changed_prompt_files
from unspool.experiments.explain import NO_SEAL
from unspool.experiments.program import Program
from unspool.experiments.proxied import is_proxied
from unspool.experiments.replay import replay_routes
from unspool.experiments.warm.pool import replay_quietly
from unspool.model.errors import UnspoolError
from unspool.model.run import Recording
from unspool.model.verdict import Verdict
from unspool.model.words import some


class Departure(NamedTuple):
    """One field at one step, or at the ending. Two replays departed alike if their `value` is the same too."""

    step: str | None
    field: str
    value: str
    cause: str
    subject: str
    detail: str = ""

    @property
    def place(self) -> tuple[str | None, str]:
        return self.step, self.field


@dataclass(frozen=True, kw_only=True)
class Pass:
    """One replay. It `ended` if the program made every step. `verdict` leaves out the requests that it went past."""

    departures: list[Departure]
    verdict: Verdict
    ended: bool
    status: int
    unanswered: dict[str, Any] | None = None
    new_tools: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def identical(self) -> bool:
        return self.verdict.identical and not self.departures


def passes_over(program: Program, run: Recording, variant: Variant, setup: Setup, times: int = 1) -> list[Pass]:
    """A replay that departs is always made twice, which tells drift from noise. `run` is loaded whole."""
    if is_proxied(run) and variant.env:
        raise UnspoolError("it was recorded through the proxy, so its variables cannot be changed offline; add --live")
    files = changed_prompt_files(run, program, setup.files)
    job = {"routes": replay_routes(program, {}), "drift": {"variables": list(variant.env), "files": files}}
    program = replace(program, edited=program.edited or bool(files or variant.env))
    passes = [_replay(program, job, files, fresh=number > 0) for number in range(times)]
    return passes if times > 1 or passes[0].identical else [*passes, _replay(program, job, files)]


def unsteady(passes: list[Pass]) -> set[tuple[str | None, str]]:
    """The places at which these replays of one program disagree with each other."""
    found = [set(each.departures) for each in passes]
    return {each.place for each in set.union(*found) - set.intersection(*found)}


def divergences_of(run: str, departures: Iterable[Departure]) -> list[Divergence]:
    """One for each step and cause. An ending that follows a changed request may be its effect, and is left out."""
    groups: dict[tuple[str | None, str], list[Departure]] = {}
    for each in departures:
        groups.setdefault((each.step, each.cause), []).append(each)
    at_steps = {key: group for key, group in groups.items() if key[0] is not None}
    return [
        Divergence(run=run, step=step, cause=cause, summary=_summary(group))
        for (step, cause), group in (at_steps or groups).items()
    ]


def _summary(group: list[Departure]) -> str:
    details = some(list(dict.fromkeys(each.detail for each in group if each.detail)), 3)
    return f"{group[0].subject}: {details}" if details else group[0].subject


def _replay(program: Program, job: dict[str, Any], files: dict[str, str], *, fresh: bool = False) -> Pass:
    replayed, verdict = replay_quietly(program, job, fresh=fresh)
    run, report = program.run, replayed.report or {}
    drifted = report.get("drifted", ())
    warnings = [NO_SEAL] * (not replayed.sealed)
    warnings += [
        f"{name} has changed, and was read as recorded; add --file {name} if it is part of the agent"
        for name in report.get("changed_files", ())
        if name not in files
    ]
    if program.changed and report.get("answered"):
        warnings.append("an edit inside a tool that is answered from the record counts only with --tool NAME=rerun")
    return Pass(
        departures=[*(each for entry in drifted for each in _drifted(entry)), *_stopped(verdict, run)],
        verdict=verdict,
        ended=verdict.identical or (verdict.step is None and verdict.summary.startswith("every step matched")),
        status=replayed.status,
        unanswered=report.get("unanswered"),
        new_tools={name: tool for entry in drifted for name, tool in entry.get("new_tools", {}).items()},
        warnings=warnings,
    )


def _drifted(entry: dict[str, Any]) -> Iterator[Departure]:
    subject = entry["name"] if entry["kind"] == "http" else f"{entry['kind']} {entry['name']}"
    for name, change in entry["fields"].items():
        cause = cause_of(entry["kind"], name, is_one_sided=change["is_one_sided"])
        detail = "; ".join(entry.get("schemas", ())) if cause == TOOL_SCHEMA else ""
        yield Departure(entry["step"], name, change["digest"], cause, subject, detail or name)


def _stopped(verdict: Verdict, run: Recording) -> Iterator[Departure]:
    """An imported or proxied run's replay stops at the first changed request, so that may be one."""
    if verdict.identical:
        return
    if not verdict.differences:
        yield Departure(verdict.step, "", verdict.summary, CODE, verdict.summary)
    is_lenient = "imported" not in run.header and not is_proxied(run)  # then it stopped since the steps had shifted
    kind = next((step.kind for step in run.steps.values() if step.number == verdict.step and not is_lenient), "")
    for each in verdict.differences:
        cause = cause_of(kind, each.field, is_one_sided=None in (each.recorded, each.replayed))
        yield Departure(verdict.step, each.field, str(each.replayed), cause, verdict.summary, each.field)
