"""`unspool why`: which step spoilt a run."""

from __future__ import annotations

from functools import partial
from typing import Any

import click

from unspool.cli import output
from unspool.cli.progress import progress
from unspool.cli.why_experiments import experiment_options, with_experiments
from unspool.experiments.root_cause.api import why


@click.command()
@click.argument("run")
@click.option("--against", metavar="RUN", help="A good run: find the first real departure from it.")
@click.option("--expect", metavar="FILE", help="An expected scenario: find the first departure from it.")
@click.option("--value", metavar="TEXT", help="Trace a value back to the step that brought it in.")
@click.option("--judge", metavar="MODEL", help="Also ask this model for its opinion. The run is sent to it.")
@click.option("--judge-url", metavar="URL", help="The judge's OpenAI-compatible endpoint.")
@experiment_options
@click.option("--full", is_flag=True, help="Show every suspect, hint and harmless error.")
@output.json_option
def command(
    run: str,
    against: str | None,
    expect: str | None,
    value: str | None,
    judge: str | None,
    judge_url: str | None,
    full: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Name the step at fault in RUN, with evidence, or say that it was not found.

    \b
    Examples:
      unspool why latest
      unspool why incident --against last-good
      unspool why incident --value 4,800.00
      unspool why incident --check 'grep -q 48.00' --tool fetch_order=live
      unspool why incident --step 13 --context
    """
    rank = partial(why, run, against=against, expect=expect, value=value, judge=judge, judge_url=judge_url)
    with progress(f"looking for the step at fault in {run}"):
        found = with_experiments(rank, run, against, **flags)
    if as_json:
        output.print_json(found.to_json())
    else:
        from unspool.cli.why_report import print_why  # rich is slow to load

        print_why(found, full=full)
