"""`unspool delete`: removing runs from the store."""

from __future__ import annotations

import click

from unspool.cli import output
from unspool.cli.progress import progress
from unspool.experiments.retention import deleting


@click.command()
@click.argument("runs", nargs=-1, required=True, metavar="RUN...")
@output.json_option
def command(runs: tuple[str, ...], as_json: bool) -> None:
    """Delete runs for good, with their tags. If one is unknown, running or held, none is deleted.

    \b
    Example:
      unspool runs --all --tag scratch --ids | xargs -r unspool delete
    """
    with progress("deleting"):
        deleted = deleting.delete(*runs)
    if as_json:
        output.print_json({"deleted": deleted})
    else:
        output.say(f"deleted run {deleted[0]}" if len(deleted) == 1 else f"deleted {len(deleted):,} runs")
