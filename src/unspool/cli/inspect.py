"""`unspool inspect`."""

from __future__ import annotations

import click

from unspool.cli import options, output
from unspool.cli.progress import progress
from unspool.cli.verdict import print_verdict
from unspool.experiments.rewind.api import place_in, program_to_rewind
from unspool.experiments.rewind.rewinder import inspect_at
from unspool.store.folder import Store


@click.command()
@click.argument("run")
@options.program_argument
@click.option("--step", metavar="N", help="Such as 12, 12.1 for a step inside it, 0 for before the first, or end.")
@click.option("--at", metavar="TIME", help="A time into the run (90, 1m30s), a time of day, or an ISO time.")
@click.option("--full", is_flag=True, help="Do not cut values to one line.")
@click.option("--no-context", is_flag=True, help="Leave out the context window.")
@options.recorded_code_option
@options.replay_routes_option
@options.yes_option
@options.redact_option
@output.json_option
def command(
    run: str,
    program: tuple[str, ...],
    step: str | None,
    at: str | None,
    full: bool,
    no_context: bool,
    recorded_code: bool,
    tools: tuple[str, ...],
    yes: bool,
    redact: bool,
    as_json: bool,
) -> int:
    """Replay RUN up to a step, and show the stack, the memory and the context window as that step begins.

    \b
    Examples:
      unspool inspect latest --step 12
      unspool inspect refund-bug --at 14:03:07
    """
    routes = options.pairs(tools, "route", "rerun")
    with (
        program_to_rewind(
            run,
            Store(),
            program,
            lambda line: yes or options.ask_to_trust(line),
            recorded_code=recorded_code,
            redact=redact,
        ) as (found, shown),
        progress(f"replaying {run}"),
    ):
        inspection = shown(inspect_at(found, place_in(found, step, at), routes))
    if as_json:
        output.print_json(inspection.to_json() | ({"context": None} if no_context else {}))
    elif inspection.reached:
        from unspool.cli.inspect_screen import InspectionScreen  # rich is slow to load

        InspectionScreen(full=full).all(inspection, len(found.run.top_level), context=not no_context)
    for warning in inspection.warnings:
        output.say(f"warning: {warning}")
    if inspection.verdict:
        print_verdict(inspection.verdict)
        output.say(f"the replay did not get there faithfully, so step {inspection.step} has no values to show")
    return 0 if inspection.reached else 1
