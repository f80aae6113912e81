"""What `metrics` and `canary` have in common: how runs are chosen, and how their divergences are shown."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click

from unspool import api
from unspool.cli import options, selection
from unspool.cli.cluster import cluster_option
from unspool.cli.output import json_option, print_json, say
from unspool.cli.screen import Screen, piece
from unspool.experiments.cohorts.causes import Divergence, runs_by_cause
from unspool.experiments.cohorts.members import Cohort, cohort_of, listed
from unspool.experiments.cohorts.variants import Setup
from unspool.model.errors import UnspoolError
from unspool.model.words import counted
from unspool.store.folder import Store
from unspool.store.results import kept_results

_SHOWN = 20  # rows under one heading
_OPTIONS = (
    click.option(
        "--file", "files", multiple=True, metavar="PATH", help="Read this file as it is now, not as recorded."
    ),
    click.option("--workers", type=click.IntRange(1), metavar="N", help="Runs at a time (default: one for each core)."),
    cluster_option,
    options.yes_option,
    click.option("--label", help="A name for this series of results, such as nightly."),
    click.option("--history", is_flag=True, help="Replay nothing, and list the kept results, the oldest first."),
    json_option,
)


class CohortCommand(click.Command):
    """Takes any number of runs, and a command after `--`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.params["program"] = args[end + 1 :] if end < len(args) else None
        return super().parse_args(ctx, args[:end])


def cohort_options(command: Callable[..., int]) -> Callable[..., int]:
    for option in reversed(_OPTIONS):
        command = option(command)
    # `--model` and `--tool` mean here what they do in `fork` and `replay`.
    command = selection.filter_options(command, model="--with-model", tool="--with-tool")
    return click.argument("runs", nargs=-1, metavar="[RUN...] [-- CMD...]")(command)


def setup_of(flags: dict[str, Any]) -> Setup:
    return Setup(
        store=Store(),
        trusted=flags["yes"],
        routes=options.pairs(flags["routes"], "route", "rerun"),
        hosts=options.pairs(flags.get("hosts", ()), "route", "live"),
        files=flags["files"],
    )


def chosen(flags: dict[str, Any], store: Store, *, imported: bool) -> Cohort:
    filters = selection.filters_of(flags)
    if not flags["runs"]:
        return listed(lambda limit: api.runs(limit=limit, **filters), selection.limit_of(flags), store, imported)
    if filters or flags["limit"] is not None or flags["everything"]:
        raise UnspoolError("runs are chosen by name or by filters, not both; leave one out")
    return cohort_of(flags["runs"], store, imported=imported)


def show_history(
    kind: str, flags: dict[str, Any], header: Sequence[str], cells: Callable[[dict[str, Any]], list[Any]]
) -> int:
    if flags["runs"] or flags["program"] or selection.filters_of(flags):
        raise UnspoolError("--history replays nothing, and takes only --label, --limit, --all and --json")
    results = [each for each in kept_results(Store(), kind) if flags["label"] in (None, each.get("label"))]
    if (limit := selection.limit_of(flags)) is not None:
        results = results[max(len(results) - limit, 0) :]
    if flags["as_json"]:
        print_json(results)
        return 0
    rows = []
    for each in results:
        try:
            known = [each["created"][:16].replace("T", " "), each["label"] or "", (each["commit"] or "")[:8]]
            rows.append([*map(piece, known), *cells(each)])
        except (LookupError, TypeError, ValueError):
            say("warning: a kept result is damaged, and was left out")
    Screen().table(["when (UTC)", "label", "commit", *header], rows) if rows else say("no result has been kept yet")
    return 0


def percent(rate: float | None) -> str:
    """Only all and none are shown as 100% and 0%."""
    if rate is None:
        return "-"
    shown = round(rate * 100, 1)
    return f"{min(max(shown, 0.1), 99.9) if 0 < rate < 1 else shown:g}%"


def print_reasons(screen: Screen, title: str, reasons: Mapping[str, str], remark: str = "") -> None:
    if reasons:
        screen.heading(title, remark)
        screen.fields([(name, piece(reason)) for name, reason in list(reasons.items())[:_SHOWN]])
        _print_rest(screen, len(reasons))


def print_divergences(screen: Screen, divergences: list[Divergence]) -> None:
    for cause, runs in runs_by_cause(divergences).items():
        found = [each for each in divergences if each.cause == cause]
        screen.heading(f"Cause: {cause}", counted(runs, "run"))
        screen.fields([(f"{each.run} {place(each.step)}", piece(each.summary)) for each in found[:_SHOWN]])
        _print_rest(screen, len(found))


def place(step: str | None) -> str:
    return "ending" if step is None else f"step {step}"


def say_warnings(warnings: list[str], left_out: Mapping[str, int]) -> None:
    if left_out:
        say(f"note: left out, unless you name them: {', '.join(f'{n} {what}' for what, n in left_out.items())}")
    for warning in warnings:
        say(f"warning: {warning}")


def _print_rest(screen: Screen, total: int) -> None:
    if total > _SHOWN:
        screen.line(piece(f"and {total - _SHOWN:,} more; --json has all", "dim"), indent=2)
