"""`unspool verify`: whether a run is as it was written."""

from __future__ import annotations

import sys

import click

from unspool.cli import output
from unspool.experiments.audit import verifying


@click.command()
@click.argument("run")
@output.json_option
def command(run: str, as_json: bool) -> None:
    """Check RUN's hash chain, seal, index and every stored body.

    Exits 0 if it is intact, and 1 if it is damaged or its end is torn.
    """
    found = verifying.verify(run)
    if as_json:
        output.print_json(found.to_json())
    elif found.problem:
        output.say(found.problem)
    elif found.sealed:
        remark = ", though its recording is incomplete" if found.status == "incomplete" else ""
        output.say(f"run {found.id} is intact and sealed{remark}; its digest is {found.digest}")
    elif found.status == "running":
        output.say(f"run {found.id} is intact so far, and is still being recorded")
    else:
        output.say(f"run {found.id} is intact as far as it goes, but incomplete: it has no seal, so it was cut short")
    sys.exit(0 if found.intact else 1)
