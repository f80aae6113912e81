"""Replaying a run."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from unspool.experiments.attempt import attempt
from unspool.experiments.explain import verdict_of
from unspool.experiments.program import Ask, Program, find_program
from unspool.experiments.proxied import is_proxied, verdict_through_proxy
from unspool.model.errors import UnspoolError
from unspool.model.run import Recording
from unspool.model.verdict import Verdict
from unspool.model.words import some
from unspool.store.folder import Store

_ROUTES = ("recorded", "rerun")


def replay(
    run: str | os.PathLike[str],
    *,
    command: Sequence[str] | None = None,
    routes: Mapping[str, str] | None = None,
    realtime: bool = False,
    recorded_code: bool = False,
    trusted: bool = False,
    store: str | os.PathLike[str] | None = None,
) -> Verdict:
    """Run a recorded program again, offline, and say whether it did the same. Its output is in the verdict.

    A run that was not recorded in this store needs `trusted=True`, or a `command` of your own.
    """
    return run_replay(
        run,
        Store(store),
        command=command,
        routes=routes,
        realtime=realtime,
        recorded_code=recorded_code,
        ask=lambda _: trusted,
        capture=True,
    )


def run_replay(
    reference: str | os.PathLike[str],
    store: Store,
    *,
    command: Sequence[str] | None,
    routes: Mapping[str, str] | None,
    realtime: bool,
    recorded_code: bool,
    ask: Ask,
    capture: bool,
    stderr: int | None = None,
) -> Verdict:
    with find_program(reference, store, command=command, recorded_code=recorded_code, ask=ask) as program:
        job = {"routes": replay_routes(program, routes or {}), "realtime": realtime}
        with attempt(program, job, stdout=subprocess.PIPE if capture else None, stderr=stderr) as started:
            replayed = started.finish()
        if is_proxied(program.run):
            return verdict_through_proxy(replayed)
        verdict = verdict_of(replayed)
        return replace(verdict, notes=[*verdict.notes, *_other_processes(program.run)])


def _other_processes(run: Recording) -> Iterator[str]:
    steps = run.steps.values()
    if children := [
        f"{step.details['child_run']} (step {step.number})" for step in steps if "child_run" in step.details
    ]:
        yield f"Python children did not run; each has a run of its own to replay: {some(children)}"
    if jobs := sorted({step.name for step in steps if step.kind == "job"}):
        yield f"jobs answered from the record (what a worker process did or printed is not captured): {some(jobs)}"


def replay_routes(program: Program, chosen: Mapping[str, str]) -> dict[str, str]:
    """The routes in the settings and those chosen. Nothing in a replay is live, whatever the settings say."""
    tools = sorted({step.name for step in program.run.steps.values() if step.kind == "tool"})
    for name, route in chosen.items():
        if route not in _ROUTES:
            raise UnspoolError(f"{route!r} is no route in a replay; use {name}=recorded or {name}=rerun")
        if name not in tools and "imported" not in program.run.header:  # a trace may show a tool only in prompts
            raise UnspoolError(
                f"the run has no tool {name!r}; " + (f"it has {', '.join(tools)}" if tools else "leave it out")
            )
    return {name: route for name, route in (program.settings["routes"] | dict(chosen)).items() if route in _ROUTES}
