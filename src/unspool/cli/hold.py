"""`unspool hold`: legal holds."""

from __future__ import annotations

import click

from unspool.cli import output
from unspool.experiments.retention import holding
from unspool.model.errors import UnspoolError
from unspool.model.words import counted
from unspool.store.folder import Store
from unspool.store.holds import Hold, Holds


@click.command()
@click.argument("runs", nargs=-1, metavar="[RUN]...")
@click.option("--reason", metavar="TEXT", help="Why, such as a case's number. It is kept for good, in the clear.")
@click.option(
    "--tag", "tags", multiple=True, metavar="KEY[=VALUE]", help="Cover all present and future runs with this tag."
)
@click.option("--release", metavar="HOLD", help="End this hold.")
@click.option("--on", metavar="RUN", help="List the holds that cover this run.")
@click.option("--all", "everything", is_flag=True, help="List the released holds too.")
@output.json_option
def command(
    runs: tuple[str, ...],
    reason: str | None,
    tags: tuple[str, ...],
    release: str | None,
    on: str | None,
    everything: bool,
    as_json: bool,
) -> None:
    """Keep runs, with their forks and child runs, from prune, erase and delete. With no arguments, list the holds.

    \b
    Examples:
      unspool hold refund-bug --reason "case 2026-114"
      unspool hold --tag user=u_81 --reason "case 2026-114"
      unspool hold --release h1
    """
    places = bool(runs or tags or reason is not None)
    if places + (release is not None) + (on is not None) + everything > 1:
        raise UnspoolError("placing a hold, --release, --on and --all do not go together; use one at a time")
    if places:
        pairs = [tag.partition("=") for tag in tags]
        wanted = {key: value if equals else None for key, equals, value in pairs}
        if len(wanted) < len(set(tags)):
            raise UnspoolError("a run must have all of a hold's tags, so no key can come twice; place a hold for each")
        placed = holding.hold(*runs, reason=reason or "", tags=wanted)
        _report(placed, f"placed the hold {placed.id}{_reach(placed, Store())}", as_json)
    elif release is not None:
        _report(holding.release_hold(release), f"released the hold {release}", as_json)
    else:
        _list(holding.holds(on, released=everything), as_json)


def _reach(hold: Hold, store: Store) -> str:
    if store.archive:
        return f" on {store.location}"
    holds = Holds(store)
    return f", which covers {counted(sum(hold in holds.on(run_id) for run_id in store.ids()), 'run')} now"


def _report(hold: Hold, message: str, as_json: bool) -> None:
    if as_json:
        output.print_json(hold.to_json())
    else:
        output.say(message)


def _list(holds: list[Hold], as_json: bool) -> None:
    if as_json:
        output.print_json([hold.to_json() for hold in holds])
        return
    for hold in holds:
        tags = " and ".join(key if value is None else f"{key}={value}" for key, value in hold.tags.items())
        covers = ", ".join([*hold.runs, *filter(None, [tags and f"runs tagged {tags}"])])
        history = f"placed {output.local_time(hold.placed, '%Y-%m-%d')} by {hold.placed_by}"
        if hold.released:
            history += f", released {output.local_time(hold.released, '%Y-%m-%d')} by {hold.released_by}"
        click.echo("  ".join(map(output.one_line, (hold.id, hold.reason, f"({history})", covers))))
    if not holds:
        output.say("there are no holds")
