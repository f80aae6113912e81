"""`unspool promote`."""

from __future__ import annotations

import os

import click

from unspool.cli import options
from unspool.cli.output import json_option, one_line, print_json, say
from unspool.cli.progress import progress
from unspool.experiments.cases.promoting import promote
from unspool.experiments.cases.results import PersonalData
from unspool.experiments.cases.writing import OUTPUT_KEYS
from unspool.model.words import counted

_MOST_SHOWN = 12


@click.command()
@click.argument("run")
@options.program_argument
@click.option("--name", metavar="NAME", help="The case's name. By default, the run's.")
@click.option(
    "--fixed-by", metavar="FORK", help="Expect what this fork did, so that the case fails until the fix is in."
)
@click.option(
    "--expect-output",
    type=click.Choice(list(OUTPUT_KEYS)),
    default="exact",
    help="How the final output has to match (default: exact).",
)
@click.option("--loose", is_flag=True, help="Let requests differ from the recorded, so that only expectations count.")
@click.option("--replace", is_flag=True, help="Take the place of a case with this name.")
@options.redact_option
@json_option
def command(
    run: str,
    program: tuple[str, ...],
    name: str | None,
    fixed_by: str | None,
    expect_output: str,
    loose: bool,
    replace: bool,
    redact: bool,
    as_json: bool,
) -> None:
    """Keep a run in this project as a regression case, for `unspool test`.

    \b
    Examples:
      unspool promote latest
      unspool promote latest --redact
      unspool promote refund-bug --fixed-by fixed
      unspool promote imported-trace -- python agent.py
    """
    with progress(f"making a case of {run}"):
        case = promote(
            run,
            name=name,
            fixed_by=fixed_by,
            command=program,
            expect_output=expect_output,
            strict=not loose,
            replace=replace,
            redact=redact,
        )
    if as_json:
        print_json(case.to_json())
    say(f"wrote the case {case.name} to {os.path.relpath(case.path)}; run it with `unspool test`")
    if case.replaced is not None:
        options.say_redacted(case.replaced, case.dropped or {})
    for failure in case.faulty[:3]:
        say(f"the faulty run fails {failure.expectation}: {failure.message}")
    for note in case.notes:
        say(f"note: {note}")
    for warning in case.warnings:
        say(f"warning: {warning}")
    point_out(case.personal_data, case.name)


def point_out(found: list[PersonalData], name: str) -> None:
    if found:
        say(f"warning: the case {name} seems to hold personal data; look before you commit it:")
    for each in found[:_MOST_SHOWN]:
        click.echo("  " + one_line(f"{each.kind} {each.sample} in {each.file}, {each.where}"), err=True)
    if len(found) > _MOST_SHOWN:
        click.echo(f"  and {counted(len(found) - _MOST_SHOWN, 'other')}, which --json lists", err=True)
