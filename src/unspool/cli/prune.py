"""`unspool prune`: applying the retention rules."""

from __future__ import annotations

import sys

import click

from unspool.cli import output
from unspool.cli.plans import consent_options, go_ahead, print_rows, say_reasons
from unspool.cli.progress import progress
from unspool.experiments.retention.pruning import prune
from unspool.experiments.retention.views import Pruned
from unspool.model.words import counted


@click.command()
@consent_options
@output.json_option
def command(yes: bool, dry_run: bool, as_json: bool) -> None:
    """Redact and delete the runs that are due by the [retention] settings. It shows its plan, and asks first.

    Exits 1 if a run could not be judged or changed.

    \b
    Examples:
      unspool prune --dry-run
      unspool prune --yes
    """

    def confirm(plan: Pruned) -> bool:
        if not as_json or not (yes or dry_run):
            _show(plan, to_stderr=as_json)
        return go_ahead(yes=yes, dry_run=dry_run, has_work=bool(plan.runs))

    with progress("pruning"):
        result = prune(confirm=confirm)
    if as_json:
        output.print_json(result.to_json())
    else:
        say_reasons("kept", result.kept)
        say_reasons("left", result.problems)
        if result.done and result.runs:
            deleted, redacted = _counts(result)
            output.say(f"deleted {deleted} and redacted {redacted}, which freed {output.size(max(result.freed, 0))}")
    sys.exit(0 if result.ok else 1)


def _show(plan: Pruned, *, to_stderr: bool) -> None:
    if not plan.runs:
        output.say(f"no run in {plan.store} is to be redacted or deleted")
        return
    rows = [
        (run.action, run.id, output.local_time(run.created, "%Y-%m-%d"), output.size(run.size), run.rule)
        for run in plan.runs
    ]
    print_rows([("action", "run", "began", "size", "rule"), *rows], to_stderr=to_stderr)
    deleted, redacted = _counts(plan)
    output.say(f"the plan for {plan.store}: delete {deleted}, which frees {output.size(plan.freed)}; redact {redacted}")


def _counts(result: Pruned) -> tuple[str, str]:
    deleted = sum(run.action == "delete" for run in result.runs)
    return counted(deleted, "run"), counted(len(result.runs) - deleted, "run")
