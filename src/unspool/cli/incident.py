"""`unspool incident`: the report on a run that went wrong."""

from __future__ import annotations

from typing import Any

import click

from unspool.analysis.filters import moment
from unspool.analysis.incidents import Incident
from unspool.cli import output
from unspool.cli.progress import progress
from unspool.experiments.incidents import reports
from unspool.experiments.incidents.markdown import as_markdown
from unspool.model.errors import UnspoolError

_STYLES = {"open": "red", "explained": "yellow", "closed": "green"}


@click.command()
@click.argument("run", required=False)
@click.option("--title", metavar="TEXT", help="What happened, in a line.")
@click.option("--cause", metavar="TEXT", help="The root cause. This marks the incident as explained.")
@click.option("--step", type=int, metavar="N", help="The first bad step.")
@click.option("--component", metavar="TEXT", help="The tool, prompt, model or service at fault.")
@click.option("--fix", metavar="TEXT", help="The plan for a fix.")
@click.option("--tag", "tags", multiple=True, metavar="TAG", help="Repeat it for several. They replace earlier ones.")
@click.option("--raised", metavar="TIME", help="When it was raised, if not just now: 2026-03-01T14:30, 2h.")
@click.option("--explained", metavar="TIME", help="When the cause was known. `now` accepts the suggested cause.")
@click.option("--close", is_flag=True, help="Close it, if its case fails on the recorded run and passes today.")
@click.option("--case", metavar="CASE", help="With --close: which case, where the run has several.")
@click.option("--times", type=int, metavar="K", help="With --close: how often the case has to pass (default 5).")
@click.option("--live", is_flag=True, help="With --close: ask the models for real each time.")
@click.option("--reopen", is_flag=True, help="Open it again.")
@click.option("--withdraw", is_flag=True, help="It was no incident: drop it from lists and metrics.")
@output.json_option
def command(run: str | None, close: bool, reopen: bool, withdraw: bool, as_json: bool, **flags: Any) -> int:
    """Open, change or close the incident on RUN, and print its report as Markdown. With no RUN, list them.

    \b
    Examples:
      unspool incident refund-bug --title "Refund 100 times too large"
      unspool incident refund-bug --cause "The shop answered in cents" --fix "Convert units"
      unspool incident refund-bug --close

    A new incident is prefilled from `unspool why`.
    """
    fields = {name: value for name, value in flags.items() if value is not None and value is not False and value != ()}
    proof: dict[str, Any] = {name: fields.pop(name) for name in ("case", "times", "live") if name in fields}
    if proof and not close:
        raise UnspoolError(f"--{next(iter(proof))} is for closing an incident; add --close")
    if close + reopen + withdraw > 1 or (withdraw and fields):
        raise UnspoolError("--close, --reopen and --withdraw exclude each other, and --withdraw any change; give one")
    if run is None:
        if fields or close or reopen or withdraw:
            raise UnspoolError("there is no run to report on; name one, as in `unspool incident latest`")
        return _list(as_json)
    if withdraw:
        return _withdraw(run, as_json)
    if reopen:
        reports.reopen(run)
    for name in fields.keys() & {"raised", "explained"}:
        fields[name] = (name == "explained" or None) if fields[name] == "now" else moment(fields[name])
    if close:
        if fields:
            reports.incident(run, **fields)
        return _close(run, proof, as_json)
    _print(reports.incident(run, **fields), as_json)
    return 0


def _print(incident: Incident, as_json: bool) -> None:
    output.print_json(incident.to_json()) if as_json else click.echo(as_markdown(incident), nl=False)


def _close(run: str, proof: dict[str, Any], as_json: bool) -> int:
    from unspool.experiments.cases.report import details  # only closing runs a program
    from unspool.experiments.incidents.closing import close_incident

    with progress("running its case"):
        closing = close_incident(run, **proof)
    if as_json:
        output.print_json(closing.to_json())
    output.say(("closed: " if closing else "not closed: ") + closing.reason)
    for line in details(closing.result) if closing.result and not closing else ():
        click.echo(f"  {line}", err=True)
    return 0 if closing else 1


def _withdraw(run: str, as_json: bool) -> int:
    run_id = reports.withdraw(run)
    if as_json:
        output.print_json({"withdrawn": run_id})
    output.say(f"the incident on run {run_id} is withdrawn")
    return 0


def _list(as_json: bool) -> int:
    found = reports.incidents()
    if as_json:
        output.print_json([each.to_json() for each in found])
    elif not found:
        output.say("there are no incidents; open one with `unspool incident RUN`")
    else:
        from unspool.cli.screen import Screen, piece  # rich is slow to load

        rows = [
            [
                piece(each.run, "bold"),
                piece(each.status, _STYLES[each.status]),
                piece(output.local_time(each.raised, "%Y-%m-%d %H:%M")),
                piece(output.duration(each.time_to_explain)),
                piece(each.step or ""),
                piece(each.title or each.cause),
            ]
            for each in found
        ]
        Screen().table(["RUN", "STATUS", "RAISED", "EXPLAINED IN", "STEP", "WHAT"], rows, right=["STEP"])
    return 0
