"""`unspool resume`."""

from __future__ import annotations

import re
from typing import Any

import click

from unspool.cli import branch, options
from unspool.cli.output import ask, json_option, one_line
from unspool.experiments.forks import api
from unspool.experiments.forks.growing import grow
from unspool.experiments.forks.options import RunOptions
from unspool.experiments.forks.resuming import plan_resume


@click.command()
@click.argument("run")
@options.program_argument
@click.option("--redo", is_flag=True, help="Do a step again that began but did not finish.")
@click.option(
    "--result", "results", multiple=True, metavar="[N=]JSON", help="What such a step gave, if it went through."
)
@branch.run_options
@json_option
def command(run: str, redo: bool, results: tuple[str, ...], as_json: bool, **flags: Any) -> int:
    """Carry a crashed or killed RUN on from its last finished step, for real, as a new run.

    Finished steps come from the record, so no effect of theirs is repeated.

    \b
    Examples:
      unspool resume latest
      unspool resume latest --result '{"status": "paid"}'
    """
    given = api.checked(branch.common_options(flags), RunOptions)
    with api.program_for(run, given, options.ask_to_trust) as program:
        plan = plan_resume(program, given, dict(map(_result, results)), lambda what: redo or _ask(what))
        grown = grow(plan, name=given.get("name"), capture=as_json, has_stdin=True)
    return branch.report(grown, [], as_json=as_json)


def _result(word: str) -> tuple[int | str, Any]:
    found = re.match(r"([0-9.]+)=", word)
    return found[1] if found else "", options.read_json(word[found.end() :] if found else word, "the result")


def _ask(what: str) -> bool:
    question = f"{one_line(what).capitalize()[0]}{one_line(what)[1:]}, and may have had its effect. Do it again?"
    return options.in_a_terminal() and ask(question)
