"""`unspool import`: other tools' traces, and Unspool's own exports, as runs."""

from __future__ import annotations

import os
import sys

import click

from unspool.cli import output
from unspool.cli.progress import progress
from unspool.cli.record import tag_option, tags_from
from unspool.exchange.importing import Imported, Importer, Source, nothing_imported
from unspool.model.errors import UnspoolError
from unspool.model.words import counted
from unspool.store.folder import Store

_LISTED = 20  # refusals and notes; --json has all


@click.command()
@click.argument("files", nargs=-1, metavar="FILE...")
@click.option("--name", metavar="NAME", help="A name for the new runs.")
@tag_option
@output.json_option
def command(files: tuple[str, ...], name: str | None, tags: tuple[str, ...], as_json: bool) -> int:
    """Store the traces in each FILE as runs, and print their ids. FILE may be a folder, or - for standard input.

    The format is detected: OpenTelemetry (OTLP, Tempo, Jaeger), Langfuse, ATIF, VCR cassettes, OpenAI and Anthropic
    chat transcripts, incident records, and Unspool's own exports. Importing a trace again makes no second run.

    Exits 1 if some records were refused, and 2 if all were.

    \b
    Examples:
      unspool import incident.json
      unspool import tests/cassettes --tag from=tests
      cat transcripts.jsonl.gz | unspool import -
    """
    if (not files and (sys.stdin is None or sys.stdin.isatty())) or ("-" in files and sys.stdin is None):
        raise UnspoolError("there is nothing to import; give a file or a folder, or pipe a file in")
    sources: list[Source] = [sys.stdin.buffer if each == "-" else each for each in files or "-"]
    with progress("importing") as show:
        done = Importer(Store(), name, tags_from(tags), lambda file, runs: show(_so_far(file, runs))).run(sources)
    if not done.runs and len(done.refused) < 2:
        raise nothing_imported(done)
    _say_some([f"cannot import {each}" for each in done.refused], "refused")
    if not done.runs:
        return 2
    _say_some(
        [f"run {new} is another version of the trace in {old}" for new, old in done.versions.items()], "like that"
    )
    output.print_json(done.to_json()) if as_json else click.echo("\n".join(map(output.one_line, done.runs)))
    output.say(_summary(done))
    return 1 if done.refused else 0


def _say_some(lines: list[str], what: str) -> None:
    for line in lines[:_LISTED]:
        output.say(line)
    if len(lines) > _LISTED:
        output.say(f"and {len(lines) - _LISTED:,} more {what}")


def _summary(done: Imported) -> str:
    counts = [
        f"imported {counted(len(done.runs) - len(done.already_there), 'run')}",
        f"{len(done.already_there):,} already there" * bool(done.already_there),
        f"{len(done.refused):,} refused" * bool(done.refused),
        f"skipped {counted(len(done.skipped), 'file')} with no trace" * bool(done.skipped),
    ]
    see = f"see it with `unspool show {done.runs[0]}`" if len(done.runs) == 1 else "list them with `unspool runs`"
    return f"{', '.join(filter(None, counts))}; {see}"


def _so_far(file: str, runs: int) -> str:
    return f"{counted(runs, 'run')} so far, reading {os.path.basename(file)}"
