"""`unspool reindex`: making a store's index anew from its files."""

from __future__ import annotations

import sys
from time import monotonic

import click

from unspool.archives.backend import open_backend
from unspool.cli import output

_SECONDS_BETWEEN_REPORTS = 5.0


@click.command()
@output.json_option
def command(as_json: bool) -> None:
    """Make the store's index anew from its run files. Servers can go on meanwhile.

    The store is a folder, or a postgresql:// address with a bucket in UNSPOOL_OBJECTS. The database may be empty.
    Exits 1 if a file could not be read.

    \b
    Example:
      unspool reindex
    """
    reported = monotonic()

    def report(done: int) -> None:
        nonlocal reported
        if monotonic() - reported >= _SECONDS_BETWEEN_REPORTS:
            reported = monotonic()
            output.say(f"read {output.counted(done, 'run')} so far")

    with open_backend() as backend:
        result = backend.reindex(report)
    if as_json:
        output.print_json(result)
    else:
        for file, problem in result["problems"].items():
            output.say(f"{file}: {problem}")
        output.say(f"indexed {output.counted(result['runs'], 'run')} in {backend.location}")
    if result["problems"]:
        sys.exit(1)
