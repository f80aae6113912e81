"""`unspool canary`."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from functools import partial
from typing import Any

import click

from unspool.cli import cohort, options
from unspool.cli.output import print_json, say
from unspool.cli.progress import tally
from unspool.cli.screen import Screen, piece
from unspool.experiments.canary.api import arms_of, run_canary, takes_imports
from unspool.experiments.canary.live import Budget
from unspool.experiments.canary.views import Canary
from unspool.experiments.cohorts.variants import Variant
from unspool.model.errors import UnspoolError
from unspool.model.words import counted

_STYLES = {"passed": "green", "blocked": "bold red", "inconclusive": "yellow"}
_ARM: dict[str, dict[str, Any]] = {
    "command": {"metavar": "'CMD'", "help": "The candidate's command; the same as giving it after --."},
    "folder": {"metavar": "DIR", "help": "A copy of the project that holds the candidate's code."},
    "recorded-code": {"is_flag": True, "help": "The candidate is each run's code as it was."},
    "env": {"multiple": True, "metavar": "NAME=VALUE", "help": "A variable of the candidate's."},
    "model": {"metavar": "NAME", "help": "Live: the candidate's model."},
    "system": {"metavar": "TEXT", "help": "Live: its system prompt."},
    "system-file": {"metavar": "FILE", "help": "Live: its system prompt, from a file."},
    "system-replace": {"nargs": 2, "multiple": True, "metavar": "OLD NEW", "help": "Live: text in its system prompt."},
    "set": {"multiple": True, "metavar": "NAME=JSON", "help": "Live: a sampling parameter; null removes it."},
    "base-url": {"metavar": "URL", "help": "Live: another provider of the same API."},
    "key-env": {"metavar": "NAME", "help": "Live: the variable that holds that provider's key."},
}


def _arm_options(command: Callable[..., int]) -> Callable[..., int]:
    for name, traits in reversed(_ARM.items()):
        command = click.option(f"--control-{name}", **traits, hidden=True)(command)
        command = click.option(f"--{name}", f"candidate_{name.replace('-', '_')}", **traits)(command)
    return command


@click.command(cls=cohort.CohortCommand)
@_arm_options
@click.option(
    "--threshold", type=float, default=0, metavar="SHARE", help="The drop to accept, such as 0.05 (default 0)."
)
@click.option("--check", metavar="CMD", help="Reads a run's output on stdin, and exits 0 if it is good.")
@click.option("--expect", metavar="FILE", help="Expectations that every run has to meet, as in a case.")
@click.option("--live", is_flag=True, help="Call the models for real, against the recorded tools.")
@click.option("--samples", type=int, metavar="K", help="Live: trials of each run in each arm (default 3).")
@click.option("--max-calls", type=click.IntRange(0), metavar="N", help="Live: the most requests in all.")
@click.option("--max-tokens", type=click.IntRange(0), metavar="N", help="Live: the most tokens in all.")
@click.option("--tool", "routes", multiple=True, metavar="NAME=ROUTE", help="A tool's route, as in `replay` or `fork`.")
@click.option("--host", "hosts", multiple=True, metavar="HOST=ROUTE", help="Live: a host's route, as in `fork`.")
@click.option("--max-unreplayable", type=click.IntRange(0), default=0, metavar="N", help="Pass without N of the runs.")
@cohort.cohort_options
def command(**flags: Any) -> int:
    """Run a cohort under a control and a candidate, and exit 1 unless the candidate does as well.

    The options up to --key-env describe the candidate. Each has a twin for the control, such as --control-folder.
    An arm with none is today's code. With none at all, today's code is compared with the recorded.

    \b
    Examples:
      unspool canary --since 7d
      unspool canary --control-folder ../main --tag suite=smoke
      unspool canary --env PLANNER=v2 -- python agent.py
      unspool canary --live --model gpt-5-mini --limit 20 --check ./is_right.sh
    """
    if flags["history"]:
        header = ("runs", "control", "candidate", "result", "compared")
        return cohort.show_history("canary", flags, header, _history_cells)
    setup, chosen = cohort.setup_of(flags), {name: flags[name] for name in ("live", "samples", "check", "expect")}
    arms = arms_of(_variant(flags, "control", None), _variant(flags, "candidate", flags["program"]), setup, **chosen)
    runs = cohort.chosen(flags, setup.store, imported=takes_imports(arms))
    names = ("threshold", "max_calls", "max_tokens", "max_unreplayable", "label", "workers", "cluster")
    show_budget = partial(_show_budget, is_set=flags["max_calls"] is not None or flags["max_tokens"] is not None)
    with tally("making live trials" if arms.live else f"comparing {counted(len(runs.members), 'run')}") as advance:
        result = run_canary(
            runs, arms, **{name: flags[name] for name in names}, on_budget=show_budget, on_result=advance
        )
    print_json(result.to_json()) if flags["as_json"] else _print(result)
    cohort.say_warnings(result.warnings, result.left_out)
    say(f"{result.result}: {result.summary}")
    return 0 if result.ok else 1


def _variant(flags: dict[str, Any], role: str, program: list[str] | None) -> Variant | None:
    own = {name.removeprefix(f"{role}_"): value for name, value in flags.items() if name.startswith(f"{role}_")}
    if program is None and all(value in (None, False, ()) for value in own.values()):
        return None
    if own["command"] is not None:
        if program is not None:
            raise UnspoolError("--command and what follows -- both give the command; leave one out")
        try:
            program = shlex.split(own["command"])
        except ValueError as error:
            raise UnspoolError(f"the {role}'s command cannot be read ({error}); mend its quotes") from None
    return Variant(
        command=program,
        env=options.pairs(own["env"], "value", "VALUE"),
        system=options.system_prompt(own["system"], own["system_file"]),
        system_replace=dict(own["system_replace"]),
        parameters={name: options.json_or_text(text) for name, text in options.pairs(own["set"], "value", "1").items()},
        **{name: own[name] for name in ("folder", "recorded_code", "model", "base_url", "key_env")},
    )


def _show_budget(budget: Budget, *, is_set: bool) -> None:
    expected = counted(budget.calls, "model call") + f" and {counted(budget.tokens, 'token')}" * bool(budget.tokens)
    caps = counted(budget.max_calls, "live request")
    caps += "" if budget.max_tokens is None else f" and {counted(budget.max_tokens, 'token')}"
    say(f"budget: {counted(budget.trials, 'trial')}, about {expected}; at most {caps}")
    if budget.for_real:
        say(f"warning: every trial may use these for real: {', '.join(budget.for_real)}")
    if options.in_a_terminal() and (budget.for_real or not is_set) and not click.confirm("Go on?", err=True):
        raise UnspoolError("nothing was spent; to spend less, lower --samples or --limit")


def _print(result: Canary) -> None:
    screen, percent = Screen(), cohort.percent
    drop = f"{percent(result.drop)}, with a threshold of {percent(result.threshold)}" * (result.drop is not None)
    if result.interval:
        low, high = map(percent, result.interval)
        drop += f" · 95% interval {low} to {high} · p = {result.p_value:.2g}"
    how = f"live, {counted(result.samples, 'trial')} of each in each arm" if result.live else "offline"
    spent = f"{counted(result.spent.model_calls, 'model call')}, {counted(result.spent.tokens, 'token')}"
    rows = [
        ("result", piece(result.result, _STYLES[result.result])),
        ("compared", piece(f"{counted(len(result.scores), 'run')} · {how}")),
        ("control", piece(f"{percent(result.control_rate)} good · {result.control}")),
        ("candidate", piece(f"{percent(result.candidate_rate)} good · {result.candidate}")),
        ("drop", piece(drop)),
        ("spent", piece(spent * result.live)),
    ]
    screen.fields(rows, indent=0)
    cohort.print_divergences(screen, result.divergences)
    shown = {run: f"unspool diff {run} {branch}" for run, branch in result.branches.items()}
    cohort.print_reasons(screen, "Failed trials", shown, "one of each run is kept")
    cohort.print_reasons(screen, "Not compared", result.unreplayable)


def _history_cells(kept: dict[str, Any]) -> list[Any]:
    rates = [piece(cohort.percent(kept[name])) for name in ("control_rate", "candidate_rate")]
    arms = piece(f"{kept['control']} → {kept['candidate']}" + " (live)" * kept["live"])
    return [piece(len(kept["scores"])), *rates, piece(kept["result"], _STYLES[kept["result"]]), arms]
