"""The options of `why` that cost something, and the budget that is shown before it is spent."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import click

from unspool.analysis.why.measured import Allowance, Cost
from unspool.analysis.why.views import Why
from unspool.cli import options
from unspool.cli.cluster import cluster_option
from unspool.cli.output import ask, say
from unspool.model.errors import UnspoolError
from unspool.model.words import counted
from unspool.store.folder import Store

_OPTIONS = (
    options.program_argument,
    click.option("--check", metavar="CMD", help="Fork until this passes: a command, module:function or expectations."),
    click.option("--tool", "routes", multiple=True, metavar="NAME=ROUTE", help="A tool's route in the forks."),
    click.option("--host", "hosts", multiple=True, metavar="HOST=ROUTE", help="A host's route in the forks."),
    click.option("--step", metavar="N", help="The model call for --context."),
    click.option("--context", is_flag=True, help="Find what its answer depended on, by leaving things out."),
    click.option("--model", metavar="NAME", help="Another model for the live calls."),
    click.option("--base-url", metavar="URL", help="Another provider of the same API."),
    click.option("--key-env", metavar="NAME", help="The variable that holds the provider's key."),
    click.option("--max-forks", type=int, metavar="N", help="Make at most N forks."),
    click.option("--max-calls", type=int, metavar="N", help="Make at most N live requests in all."),
    click.option("--max-tokens", type=int, metavar="N", help="Stop once live model calls have used N tokens."),
    click.option("--dry-run", is_flag=True, help="Show the budget, and spend nothing."),
    cluster_option,
    options.recorded_code_option,
    click.option("-y", "--yes", is_flag=True, help="Spend the budget without asking, and trust a run from elsewhere."),
)


def experiment_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def with_experiments(rank: Callable[[], Why], run: str, against: str | os.PathLike[str] | None, **flags: Any) -> Why:
    """The offline ranking alone, unless the flags ask for more."""
    if all(value is None or value is False or value == () for value in flags.values()):
        return rank()
    from unspool.experiments.root_cause.experimenting import experiment
    from unspool.experiments.root_cause.spending import Audience

    check, step, yes = flags.pop("check"), flags.pop("step"), flags.pop("yes")
    if flags.pop("context") != (step is not None):
        raise UnspoolError("--step and --context go together; write --step N --context")
    flags |= {name: options.pairs(flags[name], "route", "live") for name in ("routes", "hosts")}
    flags |= {"command": list(flags.pop("program")), "trusted": yes}
    audience = Audience(approve=partial(_approve, asks=not yes), progress=say, trust=options.ask_to_trust)
    return experiment(
        rank, run, store=Store(), against=against, check=check, context=step, options=flags, audience=audience
    )


def cost_in_words(cost: Cost) -> str:
    forks = f"{counted(cost.forks, 'fork')}, " * bool(cost.forks)
    return f"{forks}{counted(cost.calls, 'live call')} and {counted(cost.tokens, 'token')}"


def budget_in_words(budget: Allowance) -> list[str]:
    lines = [f"budget: about {cost_in_words(budget.expected)}; at most {cost_in_words(budget.limit)}"]
    return lines + [f"warning: each fork may call these again, for real: {', '.join(budget.live)}"] * bool(budget.live)


def _approve(budget: Allowance, *, asks: bool) -> bool:
    for line in budget_in_words(budget):
        say(line)
    return not (asks and options.in_a_terminal()) or ask("Go on?")
