"""`unspool debug`."""

from __future__ import annotations

import click

from unspool.cli import options, output
from unspool.cli.verdict import print_verdict
from unspool.experiments.program import find_program
from unspool.experiments.rewind.api import place_in
from unspool.experiments.rewind.editor import HOST, debug_in_editor
from unspool.model.errors import UnspoolError
from unspool.store.folder import Store

_USUAL_PORT = 5678  # the one in VS Code's template for attaching


@click.command()
@click.argument("run")
@options.program_argument
@click.option("--step", metavar="N", help="Where to begin; by default at the first step.")
@click.option("--at", metavar="TIME", help="Begin at a time instead, as for `inspect`.")
@click.option("--dap", is_flag=True, help="Wait for VS Code, or another editor, to attach through debugpy.")
@click.option("--port", type=click.IntRange(0, 65535), metavar="P", help=f"For --dap: {_USUAL_PORT}, or 0 for any.")
@options.recorded_code_option
@options.replay_routes_option
@options.yes_option
def command(
    run: str,
    program: tuple[str, ...],
    step: str | None,
    at: str | None,
    dap: bool,
    port: int | None,
    recorded_code: bool,
    tools: tuple[str, ...],
    yes: bool,
) -> int:
    """Step through RUN, forwards and backwards. At the prompt, `help` lists the commands.

    \b
    Examples:
      unspool debug latest
      unspool debug refund-bug --step 12 --dap
    """
    if port is not None and not dap:
        raise UnspoolError("--port is where an editor attaches; add --dap")
    routes = options.pairs(tools, "route", "rerun")
    with find_program(
        run, Store(), command=program, recorded_code=recorded_code, ask=lambda shown: yes or options.ask_to_trust(shown)
    ) as found:
        if step is None and at is None:
            step = "1" if found.run.steps else "0"
        place = place_in(found, step, at)
        if dap:
            verdict = debug_in_editor(found, place, routes, _USUAL_PORT if port is None else port, _announce)
            print_verdict(verdict)
            return 0 if verdict.identical else 1
        from unspool.cli.debug_prompt import Debugger  # rich is slow to load

        return Debugger(found, program, routes).run(place)


def _announce(port: int) -> None:
    output.say(f"waiting for an editor on {HOST}:{port}; in VS Code, start this entry of launch.json:")
    entry = f'"type": "debugpy", "request": "attach", "connect": {{"host": "{HOST}", "port": {port}}}'
    click.echo(f'  {{"name": "Unspool", {entry}}}', err=True)
