"""The jobs that make a case of a run, run it, and close the incident on it. None of them is ever live."""

from __future__ import annotations

from copy import copy
from pathlib import Path
from typing import Literal

from pydantic import Field

from unspool.experiments import trust
from unspool.experiments.cases import promoting, running
from unspool.experiments.cases.results import CaseResult, Promoted
from unspool.experiments.incidents.closing import USUAL_TIMES, Closing, close_incident
from unspool.model.errors import UnspoolError
from unspool.server.jobs.bench import Bench, Order
from unspool.store.reader import RunFile


class PromoteOrder(Order):
    name: str | None = None
    fixed_by: str | None = Field(None, pattern=r"^[0-9A-Za-z]+$", description="The id of a run that shows the fix.")
    output: Literal["exact", "meaning", "any"] = "exact"
    strict: bool = True
    replace: bool = False


class CaseOrder(Order):
    case: str = Field(description="The name of one of the run's cases.")


class CloseOrder(CaseOrder):
    times: int = USUAL_TIMES


def promote(order: PromoteOrder, bench: Bench) -> Promoted:
    """Write the run as a case into the server's project. A case runs unasked, so a foreign run is confirmed here."""
    _refuse(order, "routes", "recorded_code")
    fix = bench.store.path_of(order.fixed_by) if order.fixed_by else None
    if fix and not fix.is_file():
        raise UnspoolError(f"there is no run {order.fixed_by} in the store; give the whole id of a branch")
    for path in filter(None, (bench.path, fix)):
        _confirm(order, bench, path)
    bench.progress("Writing the case")
    options = order.model_dump(include={"name", "command", "strict", "replace"})
    return promoting.promote(bench.path, fixed_by=fix, store=bench.store.path, expect_output=order.output, **options)


def run_case(order: CaseOrder, bench: Bench) -> CaseResult:
    """Run one of the run's cases against today's code, offline."""
    folder = _folder(order, bench)
    bench.progress("Running the case against today's code")
    return running.test(folder).cases[0]


def close(order: CloseOrder, bench: Bench) -> Closing:
    """Close the run's incident, if the case fails on the recorded run and passes `times` times with today's code."""
    folder = _folder(order, bench)
    bench.progress(f"Running the case {order.times} times")
    return close_incident(bench.path, case=folder, times=order.times, store=bench.store.path)


def _confirm(order: Order, bench: Bench, path: Path) -> None:
    with RunFile(path) as file:
        header = file.header()
    if not (order.command or "imported" in header or trust.is_trusted(bench.store, path, header)):
        other = copy(bench)
        other.path = path
        with other.program(order):
            pass


def _folder(order: CaseOrder, bench: Bench) -> Path:
    from unspool.server.reading.incidents import cases_of  # no other job waits for FastAPI to load

    _refuse(order, "routes", "recorded_code", "command")
    for case in cases_of(bench.path.stem):
        if case.name == order.case:
            return case.folder
    raise UnspoolError(f"the run has no case {order.case!r} in this project; promote it first")


def _refuse(order: Order, *fields: str) -> None:
    if given := next((name for name in fields if getattr(order, name)), None):
        raise UnspoolError(f"a case takes no `{given}` here; leave it out, and edit the case's expect.toml")
