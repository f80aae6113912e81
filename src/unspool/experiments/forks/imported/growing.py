"""Running one branch that has no program. It is an imported run like its parent, and forks the same way."""

from __future__ import annotations

import os
from contextlib import closing
from dataclasses import replace

from unspool.experiments.explain import Replayed
from unspool.experiments.forks.findings import branch_of
from unspool.experiments.forks.imported.loop import Loop
from unspool.experiments.forks.imported.record import USER
from unspool.experiments.forks.imported.steps import StepWriter, stored
from unspool.experiments.forks.options import Stop
from unspool.experiments.forks.plan import Plan
from unspool.experiments.forks.relay import Relay
from unspool.experiments.new_run import new_run
from unspool.formats.loose import without
from unspool.model.forked import Forked
from unspool.model.run import Event
from unspool.model.words import counted
from unspool.store.credentials import Credentials
from unspool.store.journal import Journal
from unspool.store.reader import RunFile
from unspool.store.writer import RunWriter


def grow_without_code(plan: Plan, header: Event) -> Forked:
    program, settings = plan.program, plan.program.settings
    # With its parent's key, an import of the same file would take the branch for that file's run.
    header = header | {"imported": without(plan.run.header["imported"], "key")}
    credentials = Credentials(os.environ, settings["secrets"], settings["not_secrets"])
    for key in plan.given_keys:
        credentials.variable("api_key", key)
    conditions = {"settings": settings, "began": plan.run.began}
    with (
        new_run(
            program.store, program.root, header, conditions, protection=program.file.protection, has_code=False
        ) as run,
        closing(Relay(plan)) as relay,
    ):
        with RunFile(run.path) as file:
            journal = Journal(str(run.path), RunWriter.reopen(str(run.path), file.position()), credentials)
        steps = StepWriter(journal, plan.cut)
        loop, answer = Loop(plan, relay, steps, run.id), ""
        report: Event = {"result": "finished"}
        exit_event: Event = {"type": "exit", "status": -2}
        try:
            with RunFile(program.path) as parent:
                steps.copy_prefix(parent)
            answer = loop.run()
            journal.add({"type": "result", "body": stored(answer)})
            journal.add({"type": "finish", "at": steps.now()})
            exit_event["status"] = 0
        except Stop as stop:
            summary = credentials.scrub(stop.summary.encode(errors="replace")).decode(errors="replace")
            report = {"result": "stopped", "summary": summary, "advice": stop.advice}
            exit_event |= {"status": 1, "fault": f"stopped: {summary}"}
        finally:
            journal.close()
            run.close([exit_event | {"at": steps.now()}])
        ended = Replayed(
            run=plan.run,
            root=program.root,
            report=report | {"unasked": len(loop.answers)},
            status=0,
            output=answer and f"{answer}\n",
            refused=[],
            sealed=True,
            recorded_code=False,
            changed=[],
        )
        with RunFile(run.path) as file:
            branch = branch_of(plan, ended, file.load(), relay, is_kept=True)
    if branch.result == "stopped":
        return replace(branch, step=str(steps.number) if steps.number >= int(plan.at) else None)
    unsent = (
        f"the trace has {counted(len(loop.replies), 'later user turn')}, written in answer to other words;"
        f" add --tool {USER}=recorded to send them all the same, or --answer TEXT"
    )
    return replace(branch, summary="the model gave its answer", notes=branch.notes + [unsent] * bool(loop.replies))
