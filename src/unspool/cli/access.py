"""`unspool access`: the access log."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any

import click

from unspool.analysis.filters import moment
from unspool.cli import output
from unspool.cli.screen import Screen, piece
from unspool.model.errors import RunNotFoundError, UnspoolError
from unspool.model.words import counted
from unspool.store.access_log import ACTIONS, Entry, access_report
from unspool.store.archive import LogQuery
from unspool.store.folder import Store
from unspool.store.settings import suggest

_RUNS_SHOWN = 3
_SERVERS_LIMIT = 10_000  # entries in one answer


@click.command()
@click.argument("run", required=False)
@click.option("--action", "actions", multiple=True, metavar="NAME", help=f"One of {', '.join(ACTIONS)}. Repeatable.")
@click.option("--since", metavar="TIME", help="A date, a date and time, or an age such as 2h or 3d.")
@click.option("--until", metavar="TIME", help="Likewise.")
@click.option("--head", metavar="HASH", help="An earlier head of the log, such as a packet's, that it must still hold.")
@output.json_option
def command(
    run: str | None, actions: tuple[str, ...], since: str | None, until: str | None, head: str | None, as_json: bool
) -> int:
    """List who revealed, exported, held or removed which runs, oldest first. RUN may be one that is gone.

    Exits 1 if the log's hash chain is broken, wherever the break is.

    \b
    Examples:
      unspool access refund-bug
      unspool access --action export --since 7d
    """
    store = Store()
    query = LogQuery(
        run=run,
        actions=actions,
        since=None if since is None else moment(since),
        until=None if until is None else moment(until, end_of_day=True),
        head=head,
    )
    for action in actions:
        if action not in ACTIONS and not _entries(store, LogQuery(actions=[action], limit=1)):
            raise UnspoolError(f"there is no action {action!r}; {suggest(action, ACTIONS)}")
    report = access_report(store, replace(query, run=None if run is None else _run_id(run, store)))
    output.print_json(report) if as_json else _print(report)
    if store.archive and len(report["entries"]) >= _SERVERS_LIMIT:
        output.say(f"these are only the newest {len(report['entries']):,} entries; for earlier ones, use --until")
    return 1 if report["problems"] else 0


def _entries(store: Store, query: LogQuery) -> list[Entry]:
    return list(access_report(store, query)["entries"])


def _run_id(given: str, store: Store) -> str:
    if given and _entries(store, LogQuery(run=given, limit=1)):
        return given
    try:
        return store.archive.find(given)[0] if store.archive else store.resolve(given).stem
    except RunNotFoundError:
        logged: set[str] = {run_id for entry in _entries(store, LogQuery()) for run_id in entry["runs"]}
        if len(begun := [run_id for run_id in logged if given and run_id.startswith(given)]) == 1:
            return begun[0]
        raise


def _print(report: dict[str, Any]) -> None:
    if entries := report["entries"]:
        header = ("entry", "time", "who", "action", "runs", "details")
        Screen().table(header, [list(map(piece, _cells(entry))) for entry in entries], right=("entry",))
    else:
        output.say("no entry fits" if report["total"] else "the access log is empty")
    for problem in report["problems"]:
        output.say(f"the access log is broken: {problem}")
    if report["torn"]:
        output.say(f"{counted(report['torn'], 'line')} of the log broke off in a crash, and cannot be read")
    if report["head"] and not report["problems"]:
        output.say(f"the log's chain is whole; its head is {report['head']}")


def _cells(entry: Entry) -> list[object]:
    time, runs = entry["time"], entry["runs"]
    with suppress(ValueError):
        time = output.local_time(datetime.fromisoformat(time), "%Y-%m-%d %H:%M:%S")
    listed = " ".join(runs[:_RUNS_SHOWN]) + (f" +{len(runs) - _RUNS_SHOWN}" if len(runs) > _RUNS_SHOWN else "")
    details = (
        f"{name}={value if isinstance(value, str) else json.dumps(value)}" for name, value in entry["details"].items()
    )
    return [entry["number"], time, f"{entry['user']}@{entry['host']}", entry["action"], listed, " ".join(details)]
