"""`unspool fork`."""

from __future__ import annotations

from typing import Any

import click

from unspool.cli import branch, options
from unspool.cli.output import json_option, print_json, verbatim
from unspool.cli.progress import progress
from unspool.experiments.forks import api
from unspool.experiments.forks.growing import grow
from unspool.experiments.forks.options import ForkOptions
from unspool.experiments.forks.overrides import ERRORS
from unspool.experiments.forks.plan import plan_fork
from unspool.formats.loose import table
from unspool.model.errors import UnspoolError


@click.command()
@click.argument("run")
@options.program_argument
@click.option(
    "--at", "--step", "at", required=True, metavar="N", help="The first step to go live, such as 12, or 12.1 inside it."
)
@click.option("--system", metavar="TEXT", help="A new system prompt.")
@click.option("--system-file", metavar="FILE", help="A new system prompt, from a file.")
@click.option("--system-replace", nargs=2, multiple=True, metavar="OLD NEW", help="Replace text in the system prompt.")
@click.option("--message", multiple=True, metavar="N=TEXT", help="A new text for a message, as `show --step` counts.")
@click.option("--model", metavar="NAME", help="Another model.")
@click.option("--base-url", metavar="URL", help="Another provider of the same API.")
@click.option("--key-env", metavar="NAME", help="The variable that holds the provider's key.")
@click.option("--temperature", type=float, metavar="X", help="Short for --set temperature=X.")
@click.option("--seed", type=int, metavar="N", help="Short for --set seed=N.")
@click.option("--set", "parameters", multiple=True, metavar="NAME=JSON", help="A sampling parameter; null removes it.")
@click.option("--schema", multiple=True, metavar="TOOL=JSON", help="A tool's schema; null takes the tool away.")
@click.option("--all-calls", is_flag=True, help="Change the calls of other agents and models too.")
@click.option("--result", metavar="JSON", help="What step N gives. Any JSON may be written as @FILE.")
@click.option("--error", metavar="KIND", help=f"What step N meets: {ERRORS}.")
@click.option("--input", "input_text", metavar="TEXT", help="The run's input: its stdin, or else its last argument.")
@click.option("--env", multiple=True, metavar="NAME=VALUE", help="An environment variable, from the run's start.")
@click.option("--flag", "features", multiple=True, metavar="NAME=JSON", help="What `unspool.flag` gives for NAME.")
@click.option("--file", "files", multiple=True, metavar="PATH[=OTHER]", help="Read today's file, or another for it.")
@click.option("--now", is_flag=True, help="Use the present time from step N on, not the recorded day's.")
@click.option("--samples", type=int, metavar="K", help="Run K branches side by side, and sum up how they ended.")
@branch.run_options
@json_option
def command(run: str, at: str, samples: int | None, as_json: bool, **flags: Any) -> int:
    """Make a new run that takes the steps before N from RUN, and goes live from there with your changes.

    Models are live from N on. A tool with an outside effect stops the branch unless you allow it.
    An imported run needs no program: its tool calls are answered from the trace.
    Exits 0 if the branch runs to its end and its program exits 0.

    \b
    Examples:
      unspool fork refund-bug --at 3 --system-file better.txt
      unspool fork refund-bug --at 2 --result '{"total": 48}' --tool issue_refund=sandbox:fakes:refund
      unspool fork refund-bug --at 3 --model gpt-5 --samples 5 --max-calls 30
    """
    given = api.checked(branch.common_options(flags) | changes_in(flags), ForkOptions)
    if samples is not None:
        api.check_count(samples)
    with api.program_for(run, given, options.ask_to_trust) as program:
        plan = plan_fork(program, at, given)
        if samples and samples > 1 and plan.routing.live_tools:
            plan.warnings.append(
                f"each of the {samples} branches may call {', '.join(plan.routing.live_tools)} for real"
            )
        branch.print_warnings(plan.warnings)
        if samples is None:
            allow = branch.ask_to_allow if options.in_a_terminal() else None
            grown = grow(plan, name=given.get("name"), capture=as_json, has_stdin=True, allow=allow)
            if plan.opening and not as_json:  # there was no program to print it
                click.echo("\n".join(map(verbatim, grown.output.split("\n"))), nl=False)
            return branch.report(grown, plan.warnings, as_json=as_json)
        with progress(f"running {samples} branches"):
            summed = api.grow_samples(plan, samples)
    print_json(summed.to_json()) if as_json else branch.print_samples(summed, plan.warnings)
    return 0 if all(each.ok for each in summed.branches) else 1


def changes_in(flags: dict[str, Any]) -> dict[str, Any]:
    changes = {name: flags[name] for name in ("model", "base_url", "key_env", "error")}
    changes["system"] = options.system_prompt(flags["system"], flags["system_file"])
    if flags["result"] is not None:
        changes["result"] = options.read_json(flags["result"], "the result")
    messages = options.pairs(flags["message"], "text", "TEXT")
    if wrong := next((number for number in messages if not number.isdecimal()), None):
        raise UnspoolError(f"{wrong!r} is not a message's number; write it as --message 2=TEXT")
    parameters = {
        name: options.json_or_text(text) for name, text in options.pairs(flags["parameters"], "value", "1").items()
    }
    parameters |= {name: flags[name] for name in ("temperature", "seed") if flags[name] is not None}
    schemas = options.pairs(flags["schema"], "schema", "@schema.json")
    more = {
        "system_replace": dict(flags["system_replace"]),
        "messages": {int(number): text for number, text in messages.items()},
        "parameters": parameters,
        "schemas": {name: _schema(name, text) for name, text in schemas.items()},
        "env": options.pairs(flags["env"], "value", "VALUE"),
        "flags": {
            name: options.json_or_text(text) for name, text in options.pairs(flags["features"], "value", "true").items()
        },
        "files": {word.partition("=")[0]: word.partition("=")[2] or word for word in flags["files"]},
        "all_calls": flags["all_calls"],
        "now": flags["now"],
    }
    return changes | {"input": flags["input_text"]} | {name: value for name, value in more.items() if value}


def _schema(name: str, text: str) -> dict[str, Any] | None:
    given = options.read_json(text, f"the schema for {name}")
    return None if given is None else table(given)
