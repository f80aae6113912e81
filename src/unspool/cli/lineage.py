"""`unspool lineage`: what went into a run."""

from __future__ import annotations

import click

from unspool import api
from unspool.analysis.lineage.views import Lineage, by_sort
from unspool.cli import output

_STEPS_SHOWN = 4


@click.command()
@click.argument("run")
@output.json_option
def command(run: str, as_json: bool) -> None:
    """Say which prompts, models, tool schemas, documents, settings and code produced RUN's output.

    \b
    Examples:
      unspool lineage latest
      unspool runs --used prompt:support@v12
    """
    found = api.lineage(run)
    output.print_json(found.to_json()) if as_json else _print_lineage(found)


def _print_lineage(lineage: Lineage) -> None:
    from unspool.cli.screen import Screen, clipped, joined, piece  # rich is slow to load

    rows = [
        [
            piece(sort, "cyan"),
            clipped(piece(each.name, "bold"), 40),
            clipped(piece(each.version or ""), 32),
            piece((each.digest or "")[:16]),
            piece(_numbers(each.steps)),
            joined(piece("not chosen" if each.chosen is False else "", "yellow"), piece(each.excerpt, "dim")),
        ]
        for sort, ingredients in by_sort(lineage).items()
        for each in ingredients
    ]
    if not rows:
        output.say(f"run {lineage.id} holds no model call, document, flag or code")
        return
    screen = Screen()
    screen.line(piece(f"Lineage of run {lineage.id}", "bold"))
    screen.line()
    screen.table(("sort", "name", "version", "digest", "steps", "about"), rows)


def _numbers(steps: list[int | str]) -> str:
    if len(steps) <= _STEPS_SHOWN:
        return ", ".join(map(str, steps))
    return f"{steps[0]} … {steps[-1]} ({len(steps):,})"
