"""`unspool doctor`: what is captured in this environment, and what is not."""

from __future__ import annotations

import sys
from dataclasses import asdict
from typing import Any

import click
from rich.text import Text

from unspool.cli import output
from unspool.cli.progress import progress
from unspool.cli.screen import Screen, piece
from unspool.experiments.doctor.examination import Examination, Library, examine
from unspool.model.words import counted

_STYLES = {"captured": "green", "not captured": "yellow"}
_NO_SEAL = "not available: only Python's audit hooks hold a replay back, and no tool is rerun unless you ask"
_SWITCHED_OFF = "not recorded: UNSPOOL_DISABLED is set, or the store has a file named off"


@click.command()
@click.option("--python", metavar="PATH", help="Examine another environment: its interpreter, or its folder.")
@output.json_option
def command(python: str | None, as_json: bool) -> None:
    """Check the installed libraries and their seams, the kernel's seal, the store and the settings.

    It imports every library that it knows, offline, so it can take half a minute.
    Exits 1 if a seam is not found, or the store or the settings cannot be used.

    \b
    Example:
      unspool doctor
    """
    with progress("importing each library that Unspool knows"):
        found = examine(python)
    if as_json:
        output.print_json(asdict(found))
    else:
        _show(found)
    sys.exit(0 if found.ok else 1)


def _show(found: Examination) -> None:
    screen, store, settings = Screen(), found.store, found.settings
    given = ", ".join(settings["set"]) or "the defaults"
    screen.fields(
        [
            ("python", piece(f"{found.python['version']} at {found.python['path']}")),
            ("kernel's seal", piece("available") if found.seal else piece(_NO_SEAL, "yellow")),
            ("store", _unless(store["problem"], _described(store))),
            ("spool", piece(_spool(store))),
            ("services", piece(_SWITCHED_OFF if store["switched_off"] else "", "yellow")),
            ("settings", _unless(settings["problem"], f"{given}, for {settings['root']}")),
        ],
        indent=0,
    )
    screen.heading("Libraries", "beside the standard library's HTTP, commands, files, clocks and randomness")
    if found.libraries:
        screen.table(["library", "version", "tested", "state", "what"], [_row(each) for each in found.libraries])
    else:
        screen.line(piece("None that Unspool knows is installed. Name the agent's environment with --python."))
    if troubled := [each for each in found.libraries if each.problems]:
        screen.heading("Problems")
        for library in troubled:
            way_out = f"; {library.tested[0]} is tested" if library.tested else ""
            for problem in library.problems:
                screen.line(piece(library.name, "red"), piece(problem + way_out), indent=2)
    if any(each.state == "not captured" for each in found.libraries):
        screen.line()
        screen.line(piece("A run names what was not captured. Inside a tool, a replay answers it from the record."))


def _described(store: dict[str, Any]) -> str:
    if server := store.get("server"):
        return f"{server['address']}, as {server.get('role')} in the project {server.get('project')}"
    return f"{store['path']} ({counted(store['runs'], 'run')})"


def _spool(store: dict[str, Any]) -> str:
    server = store.get("server")
    return f"{store['path']} ({server['waiting']:,} waiting, {server['refused']:,} refused)" if server else ""


def _unless(problem: str | None, text: str) -> Text:
    return piece(problem, "red") if problem else piece(text)


def _row(library: Library) -> list[Text]:
    tested = piece("yes") if library.version in library.tested else piece(", ".join(library.tested) or "no", "yellow")
    state = piece(library.state, _STYLES.get(library.state, "red"))
    return [piece(library.name), piece(library.version or ""), tested, state, piece(library.what)]
