"""The report's replay verdict. Whatever keeps a replay from its end is "not replayed", with the reason."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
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
    recorded_code: bool
    ask: Ask


def replay_section(place: Place, file: RunFile, given: Replay | Verdict | str, *, redact: bool) -> dict[str, Any]:
    """`given` is how to replay, a verdict that the caller has, or the reason for having none."""
    code = None
    if isinstance(given, Replay) and "imported" in file.header() and not given.command:
        given = "the run is an imported trace, which holds no program; give the agent's command after --"
    if isinstance(given, Replay):
        code = "as recorded" if given.recorded_code else "a given command" if given.command else "as it is today"
        given = _replay(place, file, given)
    if isinstance(given, str):
        # The reason may quote the run's command.
        is_told = not redact or code is None
        return {"result": NOT_REPLAYED, "summary": given if is_told else "the replay could not start"}
    if redact:  # a verdict quotes what differs, outside the places where the redaction rules would find it
        summary = "this is the verdict on the original run, not on the redacted copy in the packet"
        return {"result": given.result, "summary": summary, "step": given.step, "code": code}
    verdict = given.to_json()
    del verdict["output"]
    return verdict | {"code": code}


def _replay(place: Place, file: RunFile, how: Replay) -> Verdict | str:
    from unspool.experiments.replay import run_replay

    try:
        verdict = run_replay(
            place.path,
            place.store,
            command=how.command,
            routes=None,
            realtime=False,
            recorded_code=how.recorded_code,
            ask=how.ask,
            capture=True,
        )
        is_the_same = os.path.samestat(os.fstat(file.fileno()), place.path.stat())
    except (UnspoolError, OSError) as error:
        return str(error)
    return verdict if is_the_same else "the run's file was replaced during the replay"
