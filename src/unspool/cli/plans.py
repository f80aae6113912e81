"""What `prune` and `erase` share: showing a plan, and asking before they act on it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import click

from unspool.cli import options, output
from unspool.cli.progress import aside

_Command = TypeVar("_Command", bound=Callable[..., Any])

_NAMED = 5


def consent_options(command: _Command) -> _Command:
    command = click.option("--dry-run", is_flag=True, help="Only show the plan.")(command)
    return click.option("-y", "--yes", is_flag=True, help="Act without asking.")(command)


def go_ahead(*, yes: bool, dry_run: bool, has_work: bool) -> bool:
    if dry_run:
        return False
    if yes or not has_work:
        return True
    if options.in_a_terminal():
        return output.ask("This cannot be undone. Go on?")
    output.say("nothing was changed; add --yes to carry out the plan")
    return False


def print_rows(rows: Sequence[Sequence[str]], *, to_stderr: bool) -> None:
    cells = [[output.one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    with aside():
        click.echo("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells), err=to_stderr)


def say_reasons(verb: str, reasons: Mapping[str, str]) -> None:
    """One line for each reason."""
    grouped = defaultdict(list)
    for name, reason in reasons.items():
        grouped[reason].append(name)
    for reason, names in grouped.items():
        more = f" and {len(names) - _NAMED:,} more (--json lists all)" if len(names) > _NAMED else ""
        output.say(f"{verb} {', '.join(names[:_NAMED])}{more}: {reason}")
