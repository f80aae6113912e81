"""`unspool copy`: runs from one store to another."""

from __future__ import annotations

import os
from typing import Any

import click

from unspool.analysis.filters import query_of
from unspool.archives.copying import Copied, archive_at, copy_runs, is_a_server
from unspool.cli import output, selection
from unspool.cli.plans import say_reasons
from unspool.cli.progress import progress
from unspool.model.errors import UnspoolError
from unspool.model.words import counted


@click.command()
@click.argument("source")
@click.argument("target")
@click.argument("runs", nargs=-1, metavar="[RUN]...")
@selection.filter_options
@click.option("--from-project", metavar="NAME", help="The project in SOURCE.")
@click.option("--to-project", metavar="NAME", help="The project in TARGET.")
@click.option("--allow-redacted", is_flag=True, help="Take redacted copies, if SOURCE gives your role no others.")
@click.option("--workers", type=click.IntRange(1, 64), default=4, metavar="N", help="Runs at a time (4).")
@output.json_option
def command(source: str, target: str, runs: tuple[str, ...], as_json: bool, **flags: Any) -> int:
    """Copy runs byte for byte, with their notes and holds: those named, those that fit the filters, or all.

    A store is a folder, a server's https:// address or a postgresql:// address. A server's token is UNSPOOL_TOKEN;
    between two servers, set UNSPOOL_SOURCE_TOKEN and UNSPOOL_TARGET_TOKEN.

    It can be repeated. Exits 1 if a run or a hold was not copied.

    \b
    Examples:
      unspool copy .unspool https://unspool.example.com
      unspool copy https://unspool.example.com ./failures --status failed --since 7d
    """
    filters = selection.filters_of(flags)
    if runs and (filters or flags["limit"] is not None):
        raise UnspoolError("runs are named, and filters given too; leave out one or the other")
    if not (source and target):
        raise UnspoolError("a store's name is empty; give a folder or an address")
    if "://" not in source and not os.path.isdir(os.path.expanduser(source)):
        raise UnspoolError(f"there is no store at {source}; give a folder such as .unspool, or an address")
    if (source, flags["from_project"]) == (target, flags["to_project"]):
        raise UnspoolError("the source is the target; give another store, or --to-project")
    source_token, target_token = _tokens(source, target)
    with (
        progress("copying") as show,
        archive_at(source, flags["from_project"], source_token) as giver,
        archive_at(target, flags["to_project"], target_token) as taker,
    ):
        chosen = runs or query_of(limit=flags["limit"], **filters)
        how = {"redacted": flags["allow_redacted"], "workers": flags["workers"]}
        done = copy_runs(giver, taker, chosen, **how, progress=lambda so_far: show(_so_far(so_far)))
    output.print_json(done.to_json()) if as_json else _report(done)
    return 0 if done.ok else 1


command.params = [each for each in command.params if each.name != "everything"]
vars(next(each for each in command.params if each.name == "limit"))["help"] = "Only the newest N runs."


def _tokens(source: str, target: str) -> tuple[str | None, str | None]:
    """None stands for UNSPOOL_TOKEN, which must not be shown to a server that it is not for."""
    given = os.environ.get("UNSPOOL_SOURCE_TOKEN") or None, os.environ.get("UNSPOOL_TARGET_TOKEN") or None
    if is_a_server(source) and is_a_server(target) and source.rstrip("/") != target.rstrip("/") and not all(given):
        raise UnspoolError("each of two servers has its own token; set UNSPOOL_SOURCE_TOKEN and UNSPOOL_TARGET_TOKEN")
    return given


def _report(done: Copied) -> None:
    say_reasons("left", done.left)
    say_reasons("placed no hold on", done.unheld)
    there = f"; {done.already_there:,} already there" * bool(done.already_there)
    output.say(f"copied {counted(done.copied, 'run')} from {done.source} to {done.target}{there}")
    if done.holds:
        output.say(f"placed {counted(len(done.holds), 'hold')} there, as in the source; see `unspool hold`")
    if done.stopped:
        output.say(f"stopped early, so run it again: {done.stopped}")


def _so_far(done: Copied) -> str:
    return f"so far: {done.copied:,} copied, {done.already_there:,} already there, {len(done.left):,} left"
