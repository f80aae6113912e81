"""`unspool erase`: removing every run of one user."""

from __future__ import annotations

import sys

import click

from unspool.cli import output
from unspool.cli.plans import consent_options, go_ahead, print_rows, say_reasons
from unspool.cli.progress import progress
from unspool.experiments.retention.erasing import erase
from unspool.experiments.retention.views import Erased
from unspool.model.words import counted


@click.command()
@click.argument("user")
@click.option("--tag", default="user", metavar="KEY", help="The tag that holds USER (default: user).")
@consent_options
@output.json_option
def command(user: str, tag: str, yes: bool, dry_run: bool, as_json: bool) -> None:
    """Delete every run tagged user=USER, with its forks, child runs, notes and catalog rows. It asks first.

    The access log gets a record that names USER only by a keyed hash.
    Exits 1 if anything of the user's remains, or a run could not be checked.

    \b
    Examples:
      unspool erase u_81
      unspool erase s_2207 --tag session --yes
    """

    def confirm(plan: Erased) -> bool:
        if plan.runs and (not as_json or not (yes or dry_run)):
            print_rows([("run", "because"), *plan.runs.items()], to_stderr=as_json)
            output.say(f"the plan for {plan.store}: erase {counted(len(plan.runs), 'run')}")
        return go_ahead(yes=yes, dry_run=dry_run, has_work=bool(plan.runs))

    with progress("erasing"):
        result = erase(user, tag=tag, confirm=confirm)
    if as_json:
        output.print_json(result.to_json())
    else:
        _report(result, tag)
    sys.exit(0 if result.ok else 1)


def _report(result: Erased, tag: str) -> None:
    say_reasons("left", result.left)
    say_reasons("could not check", result.unchecked)
    say_reasons("kept", dict.fromkeys(result.mentions, f"it mentions the user, but not in its {tag} tag"))
    if not result.runs and not result.left:
        output.say(f"found no run in {result.store} with that {tag} tag")
    if result.done:
        erased = counted(len(result.runs), "run")
        output.say(f"erased {erased}; the access log names the user as {result.subject}")
