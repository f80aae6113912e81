"""`unspool access`: the access log."""

from __future__ import annotations

import json
from contextlib import suppress
from datetime import datetime

import click

from unspool.analysis.filters import moment
from unspool.cli import output
from unspool.cli.screen import Screen, piece
from unspool.model.errors import RunNotFoundError, UnspoolError
from unspool.store.access_log import ACTIONS, AccessLog, Entry, read_log
from unspool.store.folder import Store
from unspool.store.settings import suggest

_RUNS_SHOWN = 3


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
    """
    store = Store()
    log = read_log(store)
    known = list(dict.fromkeys([*ACTIONS, *(entry["action"] for entry in log.entries)]))
    for action in actions:
        if action not in known:
            raise UnspoolError(f"there is no action {action!r}; {suggest(action, known)}")
    if head is not None and not log.holds(head):
        log.problems.append(f"no entry has the hash {head}: the log was cut back or written anew since")
    entries = log.select(
        run=None if run is None else _run_id(run, store, log),
        actions=actions,
        since=None if since is None else moment(since),
        until=None if until is None else moment(until, end_of_day=True),
    )
    if as_json:
        state = {"intact": not log.problems, "problems": log.problems, "torn": log.torn, "head": log.head}
        output.print_json({"entries": entries} | state)
    else:
        _print(entries, log)
    return 1 if log.problems else 0


def _run_id(given: str, store: Store, log: AccessLog) -> str:
    logged: set[str] = {run_id for entry in log.entries for run_id in entry["runs"]}
    if given in logged:
        return given
    try:
        return store.resolve(given).stem
    except RunNotFoundError:
        if len(begun := [run_id for run_id in logged if given and run_id.startswith(given)]) == 1:
            return begun[0]
        raise


def _print(entries: list[Entry], log: AccessLog) -> None:
    if entries:
        header = ("entry", "time", "who", "action", "runs", "details")
        Screen().table(header, [list(map(piece, _cells(entry))) for entry in entries], right=("entry",))
    else:
        output.say("no entry fits" if log.entries else "the access log is empty")
    for problem in log.problems:
        output.say(f"the access log is broken: {problem}")
    if log.torn:
        output.say(f"{output.counted(log.torn, 'line')} of the log broke off in a crash, and cannot be read")
    if log.head and not log.problems:
        output.say(f"the log's chain is whole; its head is {log.head}")


def _cells(entry: Entry) -> list[object]:
    time, runs = entry["time"], entry["runs"]
    with suppress(ValueError):
        time = output.local_time(datetime.fromisoformat(time), "%Y-%m-%d %H:%M:%S")
    listed = " ".join(runs[:_RUNS_SHOWN]) + (f" +{len(runs) - _RUNS_SHOWN}" if len(runs) > _RUNS_SHOWN else "")
    details = (
        f"{name}={value if isinstance(value, str) else json.dumps(value)}" for name, value in entry["details"].items()
    )
    return [entry["number"], time, f"{entry['user']}@{entry['host']}", entry["action"], listed, " ".join(details)]
