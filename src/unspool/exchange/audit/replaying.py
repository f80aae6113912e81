"""The report's replay verdict. Whatever keeps a replay from its end is "not replayed", with the reason."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from unspool.analysis.listing import Place
from unspool.experiments.program import Ask
from unspool.model.errors import UnspoolError
from unspool.model.verdict import Verdict
from unspool.store.reader import RunFile

NOT_REPLAYED = "not replayed"


@dataclass(frozen=True, kw_only=True)
class Replay:
    """How to replay, as `unspool replay` takes it."""

    command: Sequence[str] | None
    ask: Ask


def replay_section(place: Place, file: RunFile, given: Replay | Verdict | str, *, redact: bool) -> dict[str, Any]:
    """`given` is how to replay, a verdict that the caller has, or the reason for having none."""
    code = None
    if isinstance(given, Replay) and "imported" in file.header() and not given.command:
        given = "the run is an imported trace, which holds no program; give the agent's command after --"
    if isinstance(given, Replay):
        given, code = _replay(place, file, given, subprocess.DEVNULL if redact else None)
        if redact and isinstance(given, str):  # the reason may quote the run's command
            given = "the replay could not start; `unspool replay` says why"
    if isinstance(given, str):
        return {"result": NOT_REPLAYED, "summary": given}
    if redact:  # a verdict quotes what differs, outside the places where the redaction rules would find it
        summary = "this is the verdict on the original run, not on the redacted copy in the packet"
        return {"result": given.result, "summary": summary, "step": given.step, "code": code}
    verdict = given.to_json()
    del verdict["output"]
    return verdict | {"code": code}


def _replay(place: Place, file: RunFile, how: Replay, stderr: int | None) -> tuple[Verdict | str, str | None]:
    """Also says which code ran. An audit is of what happened, so today's code is only the second choice."""
    from unspool.experiments.replay import run_replay

    codes = [("the given command", False)] if how.command else [("as recorded", True), ("as it is today", False)]
    ask, reason = cache(how.ask), ""
    for code, is_recorded in codes:
        try:
            verdict = run_replay(
                place.path,
                place.store,
                command=how.command,
                routes=None,
                realtime=False,
                recorded_code=is_recorded,
                ask=ask,
                capture=True,
                stderr=stderr,
            )
            is_the_same = os.path.samestat(os.fstat(file.fileno()), place.path.stat())
        except (UnspoolError, OSError) as error:
            reason = str(error)
        else:
            return (verdict, code) if is_the_same else ("the run's file was replaced during the replay", None)
    return reason, None
