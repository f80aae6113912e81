"""`unspool test`."""

from __future__ import annotations

from collections import Counter
from itertools import count
from pathlib import Path

import click

from unspool.cli import options
from unspool.cli.cluster import cluster_option
from unspool.cli.output import duration, json_option, one_line, print_json, say
from unspool.cli.progress import aside, progress
from unspool.cli.promote import point_out
from unspool.experiments.cases import report
from unspool.experiments.cases.folder import find_cases
from unspool.experiments.cases.results import CaseResult, CaseResults
from unspool.experiments.cases.running import test
from unspool.model.errors import UnspoolError
from unspool.model.words import counted

_COLOURS = {"passed": "green", "updated": "cyan", "failed": "red", "error": "red"}
_SIGNS = {"  - ": "red", "  + ": "green"}


@click.command()
@click.argument("cases", nargs=-1, metavar="[CASE]...")
@click.option("--live", is_flag=True, help="Ask the models for real, against the recorded tools.")
@click.option("--times", type=int, default=1, metavar="K", help="Run each case K times, and give a pass rate.")
@click.option("--update", is_flag=True, help="Record anew the cases that fail, from where they differ.")
@click.option("--tool", "tools", multiple=True, metavar="NAME=ROUTE", help="A tool's route in a live try, as for fork.")
@click.option("--host", "hosts", multiple=True, metavar="HOST=ROUTE", help="A host's route in a live try.")
@click.option("--max-calls", type=int, metavar="N", help="The most live calls for one case.")
@click.option("--max-tokens", type=int, metavar="N", help="The most live tokens for one case.")
@click.option("--workers", type=int, metavar="N", help="How many cases run at once. By default, one for each core.")
@cluster_option
@click.option("--junit", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE", help="Write JUnit XML.")
@click.option("--fetch-model", is_flag=True, help="Download the embedding model that `means` needs, and stop.")
@json_option
def command(
    cases: tuple[str, ...],
    live: bool,
    times: int,
    update: bool,
    tools: tuple[str, ...],
    hosts: tuple[str, ...],
    max_calls: int | None,
    max_tokens: int | None,
    workers: int | None,
    cluster: str | None,
    junit: Path | None,
    fetch_model: bool,
    as_json: bool,
) -> int:
    """Run the project's regression cases, with no keys, network or store. Exits 0 if they all pass.

    \b
    Examples:
      unspool test
      unspool test refund-bug --live --times 10
      unspool test --update

    CASE is a name, or the path of a case or of a folder of them.
    """
    if fetch_model:
        return _fetch_model(as_json)
    total, numbers = len(find_cases(cases)), count(1)
    if junit:
        _write(junit, b"")  # before anything is paid for, and so that no earlier report stands for this one
    with progress(f"running {counted(total, 'case')}"):
        results = test(
            *cases,
            live=live,
            times=times,
            update=update,
            routes=options.pairs(tools, "route", "recorded"),
            hosts=options.pairs(hosts, "route", "recorded"),
            max_calls=max_calls,
            max_tokens=max_tokens,
            workers=workers,
            cluster=cluster,
            on_result=lambda result: _show(result, f"[{next(numbers):>{len(str(total))}}/{total}]"),
        )
    if as_json:
        print_json(results.to_json())
    if junit:
        _write(junit, report.junit(results))
    say(_tally(results))
    return 0 if results.ok else 1


def _fetch_model(as_json: bool) -> int:
    from unspool.experiments.cases.meaning import chosen_model, fetch_model

    folder = fetch_model()
    if as_json:
        print_json({"model": chosen_model(), "path": str(folder)})
    say(f"the embedding model {chosen_model()} is in {folder}")
    return 0


def _write(path: Path, data: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    except OSError as error:
        raise UnspoolError(f"cannot write {path} ({error.strerror}); give --junit another file") from None


def _show(result: CaseResult, place: str) -> None:
    lines = report.details(result)
    word = click.style(result.result, fg=_COLOURS[result.result], bold=True)
    is_repeated = any(result.summary in line for line in lines)
    summary = "" if is_repeated else f": {one_line(result.summary)}"
    with aside():
        click.echo(f"{place} {word} {one_line(result.name)}{summary} ({duration(result.duration)})", err=True)
        for line in lines:
            click.echo("    " + click.style(line, fg=_SIGNS.get(line[:4])), err=True)
    point_out(result.personal_data, result.name)


def _tally(results: CaseResults) -> str:
    tally = Counter(case.result.replace("error", "could not be run") for case in results.cases)
    calls, tokens = sum(case.model_calls for case in results.cases), sum(case.tokens for case in results.cases)
    spent = f"; live: {counted(calls, 'model call')} ({counted(tokens, 'token')})" * bool(calls)
    return ", ".join(f"{number} {result}" for result, number in tally.most_common()) + spent
