"""Checking a run against every kind of expectation, also those that need a function, a model or a replay."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from unspool.analysis.expectations.checks import Failure, TextCheck, evaluate, in_order
from unspool.analysis.expectations.reading import Expectations
from unspool.experiments.program import Program
from unspool.model.errors import UnspoolError
from unspool.store.reader import RunFile
from unspool.store.settings import find_root

_FUNCTION_PATIENCE = 300
_JUDGE_TASK = (
    "Decide whether `text` meets `criterion`. Give the fields `met` (true or false) and `reason` (one sentence)."
)


def failures_of(
    path: Path, expected: Expectations, program: Program | None = None, *, project: Path | None = None
) -> list[Failure]:
    """What the run in this file does not meet. `program` replays it, which only `state` needs."""
    project = program.project if program else project or find_root(Path.cwd())
    outside: dict[str, TextCheck] = {
        "function": partial(_by_function, expected.folder or project, project),
        "means": _by_meaning,
        "judge": _by_judge,
    }
    with RunFile(path) as file:
        failures = evaluate(file.load(), expected, outside)
    if expected.state and program is None:
        raise UnspoolError("`state` needs the run's program, and cannot be checked here; leave it out")
    return in_order([*failures, *(each for entry in expected.state if program for each in _state(program, entry))])


def _by_function(folder: Path, project: Path, table: Mapping[str, Any], text: str) -> str | None:
    """In a process of its own, where it cannot print into our output or meet another case's modules."""
    name = table["function"]
    command = [sys.executable, "-B", "-P", str(Path(__file__).with_name("call_function.py")), name, str(folder)]
    try:
        done = subprocess.run(
            command, input=json.dumps(text).encode(), capture_output=True, cwd=project, timeout=_FUNCTION_PATIENCE
        )
        said = json.loads(done.stdout)
    except (subprocess.TimeoutExpired, ValueError):
        raise UnspoolError(f"the function {name} did not return; try it by itself") from None
    if "unloaded" in said:
        raise UnspoolError(f"the function {name} cannot be loaded ({said['unloaded']}); check its name")
    return f"{name} {said['complaint']}" if said else None


def _by_meaning(table: Mapping[str, Any], text: str) -> str | None:
    from unspool.experiments.cases.meaning import unlike_in_meaning

    return unlike_in_meaning(table["means"], text, table.get("similarity"))


def _by_judge(table: Mapping[str, Any], text: str) -> str | None:
    from unspool.experiments.judge_model import JudgeModel

    judge = JudgeModel.named()
    opinion = judge.ask(_JUDGE_TASK, {"criterion": table["judge"], "text": text})
    if not isinstance(opinion.get("met"), bool):
        raise UnspoolError(f"the judge {judge.model} said neither yes nor no; try another model")
    return None if opinion["met"] else f"in the opinion of {judge.model}: {opinion.get('reason') or 'not met'}"


def _state(program: Program, entry: Mapping[str, Any]) -> Iterator[Failure]:
    """With no step, it must hold wherever it has a value, and have one somewhere."""
    from unspool.experiments.rewind.watching import watch_over

    condition, place = entry["holds"].strip(), str(entry.get("step", ""))
    watched = watch_over(program, [f"bool(({condition}\n))"], {}, until=False, nested="." in place, end=True)
    if watched.verdict and not watched.verdict.identical:
        yield Failure(expectation="state", message=f"`{condition}` could not be checked: {watched.verdict.summary}")
        return
    rows = [row for row in watched.values if place in ("", str(row.step))]
    if wrong := next((row for row in rows if row.value not in (None, "True")), None):
        where = "at the end" if wrong.step == "end" else "as the step begins"
        step = None if wrong.step == "end" else wrong.step
        yield Failure(expectation="state", message=f"`{condition}` does not hold {where}", step=step)
    elif not any(row.value for row in rows):
        reason = rows[-1].reason if rows else f"the run has no step {place}"
        yield Failure(expectation="state", message=f"`{condition}` has no value ({reason})")
