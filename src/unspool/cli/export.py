"""`unspool export`: one run as a file for somebody else, or as spans for a collector."""

from __future__ import annotations

import sys
from contextlib import nullcontext

import click

from unspool.cli import options, output
from unspool.cli.progress import progress
from unspool.exchange.exports.api import export
from unspool.exchange.exports.formats import FORMATS, choose_format
from unspool.exchange.exports.markdown import DEFAULT_SIZE
from unspool.model.errors import UnspoolError
from unspool.model.words import counted

_NAMES = ", ".join(each.name for each in FORMATS)


@click.command()
@click.argument("run")
@click.option("-o", "--output", "file", metavar="FILE", help="The file to write, or - for standard output.")
@click.option("--format", "format_name", metavar="NAME", help=f"One of {_NAMES}. By default, FILE's ending tells.")
@click.option("--max-chars", type=int, metavar="N", help=f"Markdown's size: {DEFAULT_SIZE} by default, 0 for no limit.")
@click.option("--collector", metavar="URL", help="Send the run as spans to this OTLP/HTTP collector.")
@options.redact_option
@output.json_option
def command(
    run: str,
    file: str | None,
    format_name: str | None,
    max_chars: int | None,
    collector: str | None,
    redact: bool,
    as_json: bool,
) -> None:
    """Write RUN to a file, or send it to an OpenTelemetry collector.

    \b
    Examples:
      unspool export latest -o bug.spool      replays on another machine
      unspool export latest -o bug.json       for jq; can be imported again
      unspool export latest -o bug.md         for a ticket or a language model
      unspool export latest -o bug.html       the web debugger, offline and read-only
      unspool export latest -o bug.otlp.json  OpenTelemetry spans
      unspool export latest -o bug.spool --redact
      unspool export latest --collector http://localhost:4318
    """
    if file == "-" and as_json:
        raise UnspoolError("--json and `-o -` would both print to standard output; for the run, use --format json")
    if file == "-" and choose_format(format_name, "").binary and sys.stdout.isatty():
        raise UnspoolError(f"the format {format_name} is not text; give -o FILE, or redirect the output")
    target = sys.stdout.buffer if file == "-" else file
    # The run itself may be going to the terminal.
    with nullcontext() if file == "-" else progress(f"exporting {run}"):
        done = export(run, target, format=format_name, max_chars=max_chars, collector=collector, redact=redact)
    if as_json:
        output.print_json(done.to_json())
        return
    if done.path:
        weight = f" ({output.size(done.path.stat().st_size)})" if done.path.is_file() else ""
        output.say(f"exported run {done.id} to {file}{weight}" + ", encrypted as the run is" * done.encrypted)
    if done.spans is not None:
        output.say(f"sent run {done.id} to the collector as {counted(done.spans, 'span')}")
    if done.replaced is not None:
        options.say_redacted(done.replaced, done.dropped or {})
    for note in done.notes:
        output.say(note)
