"""Running one branch: its file, its program, and the relay for what goes live."""

from __future__ import annotations

import subprocess
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from unspool.experiments.attempt import Attempt, attempt
from unspool.experiments.forks.findings import branch_of
from unspool.experiments.forks.plan import Plan
from unspool.experiments.forks.relay import Relay
from unspool.experiments.forks.routing import Routing
from unspool.experiments.new_run import NewRun, new_run
from unspool.experiments.replay import replay_routes
from unspool.model.forked import Forked
from unspool.model.run import Event, Recording
from unspool.store.notes import notes_path
from unspool.store.reader import RunFile
from unspool.store.settings import load_settings
from unspool.store.signatures import Signer
from unspool.store.tags import current_tags

Allow = Callable[[Forked], bool]  # is given a branch that was stopped, and says whether to take its first `allow`

_INHERITED_TAGS = ("user", "scope")  # a branch holds the same person's data, and is as sensitive


def grow(plan: Plan, *, name: str | None, capture: bool, has_stdin: bool, allow: Allow | None = None) -> Forked:
    """A finished branch goes to the team's server, unless it is a quiet one: a trial of `why` or `canary`."""
    branch = _grow(plan, name, allow, capture=capture, has_stdin=has_stdin)
    if branch.id and not plan.is_quiet:
        plan.program.store.send([branch.id], keep=True)
    return branch


def _grow(plan: Plan, name: str | None, allow: Allow | None, *, capture: bool, has_stdin: bool) -> Forked:
    """The kernel's seal cannot be lifted, so what is allowed midway runs in a new process, from the first's record."""
    if plan.opening:
        from unspool.experiments.forks.imported.growing import grow_without_code

        return grow_without_code(plan, _header(plan, name))
    branch = _try(plan, name, None, capture=capture, has_stdin=has_stdin)
    store, allow = plan.program.store, None if plan.record else allow
    while allow and branch.id and branch.allow and _can_go_on(store.path_of(branch.id)) and allow(branch):
        first_try, plan = branch.id, _allowing(plan, branch.allow[0])
        branch = _try(plan, name, store.path_of(first_try), capture=capture, has_stdin=has_stdin)
        if branch.id:
            store.remove([first_try])
    return branch


def _try(plan: Plan, name: str | None, first_try: Path | None, *, capture: bool, has_stdin: bool) -> Forked:
    program, variables = plan.program, plan.options.get("env")
    header, conditions = _header(plan, name), _conditions(plan)
    can_pause = capture and not (has_stdin or first_try)
    points = plan.points if can_pause and plan.points and plan.points.can_serve(plan) else None
    # A resumed run acts for real, so it is evidence as a recording is.
    signer = Signer.of(load_settings(program.project), program.project) if plan.resumes else None
    with (
        new_run(
            program.store,
            program.root,
            header,
            conditions,
            protection=program.file.protection,
            signer=signer,
            variables=variables,
            is_real=plan.resumes,
        ) as run,
        closing(Relay(plan)) as relay,
    ):
        job = {"fork": _job(plan, run, relay, first_try), "routes": replay_routes(program, {}), "in_git": run.in_git}
        streams = {"stdout": subprocess.PIPE if capture else None, "stdin": None if has_stdin else subprocess.DEVNULL}
        streams["stderr"] = subprocess.DEVNULL if plan.is_quiet else None
        began, ended, exit_event = time.monotonic(), None, {"type": "exit", "status": -2}

        def start(job: dict[str, Any], *more: int) -> AbstractContextManager[Attempt]:
            options: dict[str, Any] = {"writable": [run.path], "pass_fds": [relay.end, *more], **streams}
            return attempt(program, job, sealed=not plan.acts, **options)

        try:
            if points:
                ended = points.run(plan, job, relay.surroundings(), start)
            else:
                with start(job) as one:
                    ended = one.finish()
            exit_event["status"] = ended.status
        finally:
            report = (ended and ended.report) or {}
            if report.get("result") == "stopped":
                exit_event["fault"] = f"stopped: {report['summary']}"
            run.close([exit_event | {"at": round(max(report.get("at", 0), time.monotonic() - began), 4)}])
            with RunFile(run.path) as file:
                grown = _read_back(plan, file, report) if points else file.load()
                is_kept = report.get("went_live", bool(grown.steps.keys() - plan.cut.kept))
                is_kept = is_kept or report.get("result") == "finished"
                branch = ended and branch_of(plan, ended, grown, relay, is_kept=is_kept)
            if not is_kept:
                run.path.unlink()
                notes_path(program.store, run.id).unlink(missing_ok=True)
    assert branch
    return branch


def _read_back(plan: Plan, file: RunFile, report: dict[str, Any]) -> Recording:
    """The branch's steps and how it ended. Reading a long prefix again would be much of a further fork's time."""
    if "own_from" not in report or plan.cut.reopened:
        return file.load()
    summary = file.summary()
    steps = {step.id: step for step in plan.run.steps.values() if step.id in plan.cut.kept}
    steps |= {step.id: step for top in file.steps(report["own_from"], summary.steps) for step in top.family()}
    return Recording(header=summary.header, finish=summary.finish, steps=dict(sorted(steps.items())))


def _header(plan: Plan, name: str | None) -> Event:
    parent, program = plan.run.header, plan.program
    fork = {"parent": parent["id"], "at": plan.at, "kind": "resume" if plan.resumes else "fork"}
    fork |= {"described": plan.described, "changes": {"edits": [edit.to_json() for edit in plan.edits]}}
    tags = current_tags(program.store, str(parent["id"]), parent.get("tags") or {})
    is_same = "entry" in parent or ("command" not in plan.options and "input" not in plan.options)
    return {key: parent[key] for key in ("entry",) if key in parent} | {
        "name": name,
        "tags": {key: tags[key] for key in _INHERITED_TAGS if key in tags} | dict(plan.options.get("tags", {})),
        "command": list(parent["command"]) if is_same and not plan.record else program.argv,
        "cwd": parent.get("cwd", "."),
        "fork": fork | ({"foreign": True} if plan.providers.is_foreign else {}),
    }


def _conditions(plan: Plan) -> Event:
    run = plan.run
    conditions = {"hash_seed": run.conditions.get("hash_seed", "0"), "settings": plan.program.settings}
    return conditions | {"began": run.began, "earlier_places": run.places}


def _job(plan: Plan, run: NewRun, relay: Relay, first_try: Path | None) -> dict[str, Any]:
    overrides = {} if first_try else plan.overrides
    return {
        "branch": str(run.path),
        "uplink": relay.end,
        "first_try": first_try and str(first_try),
        "target": plan.cut.target and plan.cut.target.id,
        "resumes": plan.resumes,
        "acts": plan.acts,
        "now": plan.resumes or bool(plan.options.get("now")),
        "overrides": {
            step: each if isinstance(each, dict) else {"by": "the relay"} for step, each in overrides.items()
        },
        "files": list(plan.files),
        "changes_surroundings": bool(plan.files or plan.options.get("env") or plan.options.get("now")),
        "answers": plan.answers,
        "later_turns": len(plan.record.replies) if plan.record else 0,
        "flags": dict(plan.options.get("flags", {})),
        "tools": plan.routing.tools,
        "hosts": plan.routing.hosts,
    }


def _can_go_on(path: Path) -> bool:
    """Not if the stop broke into something real, which would then be done twice."""
    with RunFile(path) as file:
        unfinished = [step for step in file.outline().steps.values() if step.ended is None]
    return not any(step.origin == "live" and step.kind not in ("model", "human") for step in unfinished)


def _allowing(plan: Plan, flag: str) -> Plan:
    option, _, choice = flag.partition(" ")
    name, _, route = choice.rpartition("=")
    tools, hosts = dict(plan.routing.tools), dict(plan.routing.hosts)
    (tools if option == "--tool" else hosts)[name] = route
    routing = Routing(tools, hosts, plan.routing.sandboxes)
    return replace(plan, routing=routing, described=[*plan.described, f"{name} {route}"])
