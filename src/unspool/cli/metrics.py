"""`unspool metrics`."""

from __future__ import annotations

from typing import Any

import click

from unspool.cli import cohort, options
from unspool.cli.output import duration, print_json, say
from unspool.cli.progress import tally
from unspool.cli.screen import Screen, piece
from unspool.experiments.metrics.api import measure
from unspool.experiments.metrics.views import TITLES, Metrics
from unspool.model.errors import UnspoolError
from unspool.model.objectives import FLOORS, RATES
from unspool.model.words import counted

_COLUMNS = ("fidelity", "prompt drift", "tool drift", "nondeterministic", "coverage", "to explain")


@click.command(cls=cohort.CohortCommand)
@click.option("--objective", "objectives", multiple=True, metavar="NAME=X", help="A bound, over that in the settings.")
@click.option("--times", type=click.IntRange(1), default=1, metavar="K", help="Replay each run at least K times.")
@click.option("--tool", "routes", multiple=True, metavar="NAME=ROUTE", help="A tool's route: recorded or rerun.")
@click.option("--prometheus", is_flag=True, help="Print Prometheus's text format.")
@cohort.cohort_options
def command(**flags: Any) -> int:
    """Replay runs offline against today's code, and measure how well they still fit.

    Exits 1 if an objective is missed, or a run cannot be replayed. With no RUN, it takes the newest recordings
    that meet the filters.

    \b
    Examples:
      unspool metrics --since 7d --tag release=v12
      unspool metrics cases/*.spool --yes --objective replay_fidelity=0.95
      unspool metrics --history
    """
    if flags["prometheus"] and (flags["as_json"] or flags["history"]):
        raise UnspoolError("--prometheus gives today's metrics in a format of its own; leave out --json and --history")
    if flags["history"]:
        return cohort.show_history("metrics", flags, ["runs", *_COLUMNS, "objectives"], _history_cells)
    objectives = {name: _number(text) for name, text in options.pairs(flags["objectives"], "bound", "0.95").items()}
    setup = cohort.setup_of(flags)
    runs = cohort.chosen(flags, setup.store, imported=bool(flags["program"]))
    with tally(f"replaying {counted(len(runs.members), 'run')}") as advance:
        given = {name: flags[name] for name in ("times", "label", "workers", "cluster")}
        result = measure(runs, setup, flags["program"], objectives=objectives, on_result=advance, **given)
    if flags["as_json"]:
        print_json(result.to_json())
    elif flags["prometheus"]:
        from unspool.experiments.metrics.prometheus import exposition

        click.echo(exposition(result), nl=False)
        for run, reason in result.unreplayable.items():
            say(f"{run} could not be replayed: {reason}")
    else:
        _print(result)
    cohort.say_warnings(result.warnings, result.left_out)
    if result.missed:
        say(f"objectives missed: {', '.join(result.missed)}")
    return 0 if result.ok else 1


def _number(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _shown(name: str, value: float | None) -> str:
    if value is None or name in RATES:
        return cohort.percent(value)
    return duration(value) if name == "time_to_explain" else f"{value:,.12g}"


def _print(result: Metrics) -> None:
    def row(name: str, title: str, value: float | None, basis: str) -> list[Any]:
        bound = result.objectives.get(name)
        wanted = "" if bound is None else f"{'at least' if name in FLOORS else 'at most'} {_shown(name, bound)}"
        mark = piece("missed", "red") if name in result.missed else piece("met" * (None not in (bound, value)), "green")
        return [piece(title), piece(_shown(name, value), "bold"), piece(wanted), mark, piece(basis, "dim")]

    screen, runs = Screen(), f"of {counted(result.replayed, 'run')} replayed"
    bases = {
        "fixture_coverage": counted(len(result.gaps), "gap"),
        "time_to_explain": f"of {counted(result.explained_incidents, 'incident')}; {result.open_incidents} more open",
    }
    rows = [row(name, title, getattr(result, name), bases.get(name, runs)) for name, title in TITLES.items()]
    rows.append(row("unreplayable", "runs that cannot be replayed", len(result.unreplayable), ""))
    screen.table(("metric", "value", "objective", " ", "basis"), rows, right=("value",))
    cohort.print_divergences(screen, result.divergences)
    steps = {run: ", ".join(map(cohort.place, places)) for run, places in result.nondeterministic.items()}
    cohort.print_reasons(screen, "Nondeterministic", steps, "two replays differ there")
    cohort.print_reasons(screen, "Fixture gaps", result.gaps)
    cohort.print_reasons(screen, "Not replayed", result.unreplayable)


def _history_cells(kept: dict[str, Any]) -> list[Any]:
    values = [piece(_shown(name, kept[name]), "red" * (name in kept["missed"])) for name in TITLES]
    outcome = piece(f"missed {', '.join(kept['missed'])}", "red") if kept["missed"] else piece("met", "green")
    return [piece(kept["replayed"]), *values, outcome]
