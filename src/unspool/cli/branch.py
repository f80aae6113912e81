"""What `fork` and `resume` have in common: their options, and how a branch is reported."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import click

from unspool.cli import options
from unspool.cli.output import ask, one_line, print_json, say, verbatim
from unspool.model.forked import Forked, Samples, Work
from unspool.model.words import counted

_ANSWERS_SHOWN = 3
_ROUTES = "recorded, rerun, sandbox[:URL] or live"
_OPTIONS = (
    click.option("--answer", "answers", multiple=True, metavar="TEXT", help="A person's next answer; may be repeated."),
    click.option("--tool", "routes", multiple=True, metavar="NAME=ROUTE", help=f"A tool's route: {_ROUTES}."),
    click.option("--host", "hosts", multiple=True, metavar="HOST=ROUTE", help="A host's: recorded, sandbox or live."),
    click.option("--max-calls", type=int, metavar="N", help="Stop before more than N live requests."),
    click.option("--max-tokens", type=int, metavar="N", help="Stop once live model calls have used N tokens."),
    click.option("--name", metavar="NAME", help="A name to find the new run by."),
    click.option("--tag", "tags", multiple=True, metavar="KEY=VALUE", help="A tag for the new run."),
    options.recorded_code_option,
    options.yes_option,
)


def run_options(command: Callable[..., int]) -> Callable[..., int]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def common_options(flags: dict[str, Any]) -> dict[str, Any]:
    given = {name: flags[name] for name in ("name", "max_calls", "max_tokens", "recorded_code")}
    given |= {
        "routes": options.pairs(flags["routes"], "route", "live"),
        "hosts": options.pairs(flags["hosts"], "route", "live"),
        "tags": options.pairs(flags["tags"], "value", "VALUE"),
        "answers": list(flags["answers"]) or None,
        "command": list(flags["program"]) or None,
        "trusted": flags["yes"],
    }
    return given


def ask_to_allow(branch: Forked) -> bool:
    say(branch.summary)
    return ask(f"Allow it, and go on with {verbatim(branch.allow[0])}?")


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        say(f"warning: {warning}")


def report(branch: Forked, said: list[str], *, as_json: bool) -> int:
    """`said` are the warnings that were given before it ran."""
    if as_json:
        print_json(branch.to_json())
    print_warnings(warning for warning in branch.warnings if warning not in said)
    for note in branch.notes:
        say(f"note: {note}")
    result = click.style(branch.result, fg="green" if branch.ok else "red", bold=True)
    click.echo(f"unspool: {result}: {verbatim(branch.summary)}", err=True)
    compare = f"Compare them with `unspool diff {branch.parent} {branch.id}`."
    rows = {
        "at": branch.location and "  ".join(filter(None, (branch.location, branch.source_line))),
        "branch": branch.id and f"{branch.id}, from step {branch.at} of {branch.parent}",
        "from the record": branch.id and _work(branch.saved),
        "live": branch.id and _work(branch.spent),
        "next": branch.advice or (branch.id and compare),
    }
    for label, text in rows.items():
        if text:
            click.echo(f"  {label}: {verbatim(text)}", err=True)
    return 0 if branch.ok else 1


def print_samples(samples: Samples, said: list[str]) -> None:
    branches = samples.branches
    print_warnings(dict.fromkeys(warning for each in branches for warning in each.warnings if warning not in said))
    for note in dict.fromkeys(note for each in branches for note in each.notes):
        say(f"note: {note}")
    for ending in samples.endings:
        click.echo(
            f"{click.style(f'{len(ending.branches)} of {len(branches)}', bold=True)}: {one_line(ending.summary)}"
        )
        click.echo(f"  tools: {one_line(' → '.join(ending.tools)) or 'none'}")
        for answer, times in list(ending.answers.items())[:_ANSWERS_SHOWN]:
            click.echo(f"  answer ({times}): {one_line(answer)[:200]}")
        if (more := len(ending.answers) - _ANSWERS_SHOWN) > 0:
            click.echo(f"  and {counted(more, 'other answer')}; --json has all")
        click.echo(f"  branches: {' '.join(filter(None, ending.branches)) or 'none was kept'}")
    for advice in dict.fromkeys(each.advice for each in branches if each.advice):
        say(advice)
    saved, spent = (_work(_total(getattr(each, part) for each in branches)) for part in ("saved", "spent"))
    say(f"from the record: {saved}; live: {spent}")


def _total(works: Iterable[Work]) -> Work:
    models, others, tokens = map(sum, zip(*((w.model_calls, w.other_calls, w.tokens) for w in works), strict=True))
    return Work(model_calls=models, other_calls=others, tokens=tokens)


def _work(work: Work) -> str:
    tokens = f" ({counted(work.tokens, 'token')})" * bool(work.tokens)
    others = f" and {counted(work.other_calls, 'other call')}" * bool(work.other_calls)
    return counted(work.model_calls, "model call") + tokens + others
