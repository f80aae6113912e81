"""`unspool tag`: labels on a run that is already recorded."""

from __future__ import annotations

import click

from unspool import api
from unspool.cli import output


@click.command()
@click.argument("run")
@click.argument("tags", nargs=-1, metavar="[KEY[=VALUE]]...")
@click.option("--remove", multiple=True, metavar="KEY", help="Remove this tag. Repeat it for several.")
@output.json_option
def command(run: str, tags: tuple[str, ...], remove: tuple[str, ...], as_json: bool) -> None:
    """Set or remove tags on RUN, and print those that it then has. The run's file does not change.

    \b
    Example:
      unspool tag latest incident=4711 reviewed --remove triage
    """
    given = {key: value for key, _, value in (tag.partition("=") for tag in tags)}
    current = api.tag(run, given, remove=[key.partition("=")[0] for key in remove])
    if as_json:
        output.print_json({"tags": current})
    elif current:
        click.echo("\n".join(map(output.one_line, output.tag_list(current))))
    else:
        output.say("the run has no tags")
