"""`unspool watch`."""

from __future__ import annotations

import click

from unspool.analysis.inspection import Watch
from unspool.cli import options, output
from unspool.cli.progress import progress
from unspool.cli.verdict import print_verdict
from unspool.experiments.rewind.api import program_to_rewind
from unspool.experiments.rewind.watching import expressions_of, watch_over
from unspool.store.folder import Store


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """EXPR may be left out, so only `--` says where the program's command begins."""
        end = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:end])
        ctx.params["program"] = tuple(args[end + 1 :])
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- CMD...]"]


@click.command(cls=_Command)
@click.argument("run")
@click.argument("expression", required=False, metavar="[EXPR]")
@click.option("--until", metavar="COND", help="Stop at the first step at which this holds. Exits 1 if it never does.")
@click.option("--nested", is_flag=True, help="Also the steps inside tools.")
@click.option("--end", is_flag=True, help="Also the value at the program's end.")
@click.option("--full", is_flag=True, help="Do not cut values to one line.")
@options.recorded_code_option
@options.replay_routes_option
@options.yes_option
@options.redact_option
@output.json_option
def command(
    run: str,
    expression: str | None,
    program: tuple[str, ...],
    until: str | None,
    nested: bool,
    end: bool,
    full: bool,
    recorded_code: bool,
    tools: tuple[str, ...],
    yes: bool,
    redact: bool,
    as_json: bool,
) -> int:
    """Replay RUN once, and show the value of the Python expression EXPR as each step begins.

    \b
    Examples:
      unspool watch latest 'len(messages)'
      unspool watch latest order --until 'order["total"] > 1000'
    """
    expressions, routes = expressions_of(expression, until), options.pairs(tools, "route", "rerun")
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
        watch = shown(watch_over(found, expressions, routes, until=until is not None, nested=nested, end=end))
    if as_json:
        output.print_json(watch.to_json())
    elif not watch.problem:
        from unspool.cli.watch_screen import print_values  # rich is slow to load

        print_values(expressions[0], watch, full=full)
    return _conclude(watch, until)


def _conclude(watch: Watch, until: str | None) -> int:
    for warning in watch.warnings:
        output.say(f"warning: {warning}")
    if watch.verdict and not watch.verdict.identical:
        print_verdict(watch.verdict)
        output.say("only the steps that the replay reached have values")
        return 1
    if watch.problem:
        output.say(watch.problem)
    if watch.found is not None:
        output.say(f"`{until}` first holds at " + ("the end" if watch.found == "end" else f"step {watch.found}"))
        return 0
    if until is not None and not watch.problem:
        output.say(f"`{until}` holds at no step")
    elif not watch.values:
        output.say("the run has no steps; add --end for the value at its end")
    return 1 if watch.problem or until is not None else 0
