"""What is different about running a proxied run's program again, of which only the requests were seen."""

from __future__ import annotations

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from unspool.experiments.explain import Replayed, verdict_of
from unspool.experiments.whereabouts import relocated
from unspool.model.errors import UnspoolError
from unspool.model.run import Recording
from unspool.model.verdict import Verdict
from unspool.model.words import counted

_UNSEEN = "its clock, randomness, files, input and local tools"
_UNSEALED = "nothing keeps the program from repeating what its local tools did, or from reaching other servers"


def is_proxied(run: Recording) -> bool:
    return "proxy" in run.conditions


def command_for(run: Recording, root: Path) -> list[str]:
    if not run.header.get("command"):
        raise UnspoolError(
            "the run came through a standing proxy, which does not know the client's command; give it after --"
        )
    return [relocated(word, run.header["root"], root) for word in run.header["command"]]


def check_possible(job: dict[str, Any]) -> None:
    if "rewind" in job:
        raise UnspoolError(
            "the run was recorded through the proxy, which sees requests but no variables or stack;"
            " read a step with `unspool show RUN --step N`, or record a Python program without --proxy"
        )
    if job.get("fork", {}).get("resumes"):
        raise UnspoolError(
            "the run was recorded through the proxy, so resuming it would repeat what its local tools did;"
            " use `unspool fork`, which keeps the program sealed"
        )


def host_command(folder: Path) -> list[str]:
    return [sys.executable, "-P", "-m", "unspool.proxy.host", os.fspath(folder)]


def verdict_through_proxy(replayed: Replayed) -> Verdict:
    run, is_standing = replayed.run, bool(replayed.run.conditions["proxy"].get("standing"))
    if is_standing:  # how the client ended is not known
        replayed = replace(replayed, run=replace(run, exit={"status": replayed.status}))
    verdict = verdict_of(replayed)
    look = f"`unspool show {run.header['id']}" + (f" --step {verdict.step}`" if verdict.step else "`")
    changes: dict[str, Any] = {
        "notes": [*verdict.notes, f"only the program's requests were answered from the record, not {_UNSEEN}"],
        "warnings": verdict.warnings + [_UNSEALED] * (not replayed.sealed),
    }
    if verdict.identical and is_standing:
        steps = counted(sum(step.ended is not None for step in run.top_level), "step")
        extent = ", as far as this incomplete recording goes" * (run.finish is None)
        changes["summary"] = f"{steps}{extent}; a standing proxy has no output or exit status to compare"
        if replayed.status and run.finish:
            changes["warnings"].append(f"the program ended with status {replayed.status}")
    elif verdict.result == "diverged" and replayed.changed:
        changes["advice"] = f"See {look}, or try the new code with `unspool fork`."
    elif verdict.result == "diverged":
        changes["cause"] = f"the code changed, the seal refused it a write, or it depends on {_UNSEEN}"
        changes["advice"] = f"See {look}. The `tolerances` setting lets a field vary."
    elif replayed.refused:
        changes["summary"] = f"the program tried to connect to {replayed.refused[0]}, past the proxy"
        changes["advice"] = "Record with --upstream NAME=URL, and have the program take that server from NAME_BASE_URL."
    return replace(verdict, **changes)
