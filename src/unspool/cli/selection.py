"""The options by which commands choose runs from the store."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import click

from unspool.analysis.filters import filters_of as filters_of
from unspool.analysis.views import STATUSES

_Command = TypeVar("_Command", bound=Callable[..., Any])

_USUAL_LIMIT = 100
_OPTIONS = (
    click.option("--limit", type=click.IntRange(0), metavar="N", help="The newest N runs (default 100)."),
    click.option("--all", "everything", is_flag=True, help="No limit."),
    click.option("--status", type=click.Choice(STATUSES), metavar="STATUS", help=f"One of {', '.join(STATUSES)}."),
    click.option(
        "--tag", "tags", multiple=True, metavar="KEY[=VALUE]", help="Runs with this tag. Repeat it for several."
    ),
    click.option(
        "--since", metavar="TIME", help="Runs begun at or after TIME: 2026-03-01, 2026-03-01T14:30, 3d, today."
    ),
    click.option("--until", metavar="TIME", help="Runs begun before TIME. A date takes in that whole day."),
    click.option("--model", metavar="NAME", help="Runs that called a model with NAME in its name."),
    click.option("--tool", metavar="NAME", help="Runs that called this tool."),
    click.option("--text", metavar="TEXT", help="Runs with TEXT in a prompt, answer, result, error or their output."),
    click.option(
        "--used", multiple=True, metavar="WHAT", help="Runs with this name, version or digest in their lineage."
    ),
)


def filter_options(command: _Command, **renamed: str) -> _Command:
    """`renamed` gives a filter another flag, where the command needs its own for something else."""
    for option in reversed(_OPTIONS):
        command = option(command)
    for parameter in command.__click_params__:  # type: ignore[attr-defined]
        if parameter.name in renamed:
            parameter.opts = [renamed[parameter.name]]
    return command


def limit_of(flags: dict[str, Any]) -> int | None:
    return None if flags["everything"] else _USUAL_LIMIT if flags["limit"] is None else int(flags["limit"])
