"""`unspool runs`: the store's runs, newest first."""

from __future__ import annotations

import shlex
from typing import Any

import click

from unspool import api
from unspool.analysis.branches import parentage
from unspool.analysis.views import RunInfo
from unspool.cli import options, output, selection
from unspool.cli.progress import progress
from unspool.model.words import counted
from unspool.store.archive import Query
from unspool.store.folder import Store


@click.command()
@selection.filter_options
@click.option("--anomalous", is_flag=True, help="Runs in which `why` blames a step.")
@click.option("--ids", is_flag=True, help="Print only the ids.")
@options.redact_option
@output.json_option
def command(anomalous: bool, ids: bool, redact: bool, as_json: bool, **flags: Any) -> None:
    """List the runs in the store, newest first.

    \b
    Examples:
      unspool runs --status failed --since 3d
      unspool runs --tool refund --text "order 1042"
      unspool runs --anomalous --since 1d
      unspool runs --used prompt:support@v12
    """
    limit = selection.limit_of(flags)
    with progress("reading the runs"):
        found = api.runs(limit=limit, anomalous=anomalous, redact=redact and not ids, **selection.filters_of(flags))
    if as_json:
        output.print_json([run.id if ids else run.to_json() for run in found])
    elif ids:
        for run in found:
            click.echo(output.one_line(run.id))
    elif found:
        _print_table(found, marks_copies=not redact)
        if len(found) == limit and _has_more_than(limit):
            output.say(f"stopped at the newest {limit}; for more, use --limit or --all")
    elif _has_more_than(0):
        output.say("no run matches")
    else:
        output.say(f"{Store().location} holds no runs; record one with `unspool record -- CMD`")
    if (store := Store()).archive:
        asks_for_content = anomalous or selection.filters_of(flags).keys() - {"since", "until"}
        if asks_for_content and flags["status"] != "locked" and store.archive.runs(Query(status="locked", limit=1)):
            output.say("the server cannot search its encrypted runs, so they are left out; see --status locked")
        if not (as_json or ids):
            _mention_unsent(store)


def _has_more_than(count: int) -> bool:
    store = Store()
    return len(store.archive.runs(Query(limit=count + 1))) > count if store.archive else store.holds_more_than(count)


def _mention_unsent(store: Store) -> None:
    from unspool.store.remote.outbox import Outbox

    if unsent := len((outbox := Outbox(store)).waiting()) + len(outbox.refused()):
        output.say(f"not listed: {counted(unsent, 'run')} in this machine's spool; see `unspool upload`")


def _anomaly(run: RunInfo) -> str:
    return f"{run.anomaly['finding']} at {run.anomaly['step']}" if run.anomaly else "" if run.examined else "?"


def _print_table(found: list[RunInfo], *, marks_copies: bool) -> None:
    from unspool.cli.screen import Screen, clipped, joined, piece, status_piece  # rich is slow to load

    screen = Screen()
    wide = screen.width >= 110
    has_anomalies = any(run.anomaly for run in found)
    rows = [
        [
            piece(run.id, "bold"),
            clipped(piece(run.name or ""), 32 if wide else 16),
            status_piece(run.status),
            piece(output.local_time(run.created, "%Y-%m-%d %H:%M" if wide else "%b %d %H:%M")),
            piece(output.duration(run.duration) if wide else ""),
            piece("" if run.status in ("damaged", "unreadable") else f"{run.step_count:,}"),
            piece(output.tokens(run.input_tokens, run.output_tokens) if wide else ""),
            piece(_anomaly(run) if has_anomalies else "", "yellow" if run.anomaly else "dim"),
            joined(
                piece(f"branch {parentage(run)}" if run.parent else "", "yellow"),
                piece(f"imported {run.imported['format']}" if run.imported else "", "dim"),
                piece("redacted" if run.redacted and marks_copies else "", "yellow"),
                piece(run.entry.get("name", "") if run.entry else shlex.join(run.command)),
                piece(run.stop_reason or "", "dim"),
                piece(" ".join(output.tag_list(run.tags)), "cyan"),
            ),
        ]
        for run in found
    ]
    header = ("id", "name", "status", "started", "took", "steps", "tokens", "anomaly", "command and tags")
    screen.table(header, rows, right=("took", "steps", "tokens"))
