"""`unspool diff`: how one run differs from another."""

from __future__ import annotations

import sys

import click

from unspool import api
from unspool.cli import options, output
from unspool.cli.progress import progress


@click.command()
@click.argument("a")
@click.argument("b")
@click.option(
    "--noise", is_flag=True, help="Count fresh ids, clock times, key order and whitespace as differences too."
)
@click.option("--no-tolerances", is_flag=True, help="Apply no tolerance, not even the shipped incidental hosts.")
@click.option("--full", is_flag=True, help="Show every step and change, and long texts whole.")
@options.redact_option
@output.json_option
def command(a: str, b: str, noise: bool, no_tolerances: bool, full: bool, redact: bool, as_json: bool) -> None:
    """Compare run B with run A, step by step. Exits 0 if they are the same, and 1 if they differ.

    \b
    Examples:
      unspool diff incident latest
      unspool diff before after --json
    """
    with progress(f"comparing {a} with {b}"):
        found = api.diff(
            a, b, noise=noise, tolerances={"default_hosts": False} if no_tolerances else None, redact=redact
        )
    if as_json:
        output.print_json(found.to_json())
    else:
        from unspool.cli.diff_report import print_diff  # rich is slow to load

        print_diff(found, full=full)
    sys.exit(0 if found.same else 1)
