"""`unspool reindex`: making a store's index anew from its files."""

from __future__ import annotations

import sys

import click

from unspool.archives.backend import open_backend
from unspool.cli import output
from unspool.cli.progress import progress
from unspool.model.words import counted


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
    with progress("indexing") as show, open_backend() as backend:
        result = backend.reindex(lambda done: show(f"read {counted(done, 'run')} so far"))
    if as_json:
        output.print_json(result)
    else:
        for file, problem in result["problems"].items():
            output.say(f"{file}: {problem}")
        output.say(f"indexed {counted(result['runs'], 'run')} in {backend.location}")
    if result["problems"]:
        sys.exit(1)
