"""What the commands that run a recorded program again have in common."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import click

from unspool.cli.output import ask, say, verbatim
from unspool.model.errors import UnspoolError
from unspool.store.settings import read_text

program_argument = click.argument("program", nargs=-1, type=click.UNPROCESSED, metavar="[-- CMD...]")
recorded_code_option = click.option("--recorded-code", is_flag=True, help="Run the code as it was, not today's.")
redact_option = click.option("--redact", is_flag=True, help="Replace personal data with pseudonyms.")
yes_option = click.option("-y", "--yes", is_flag=True, help="Trust a run that was not recorded in this store.")
replay_routes_option = click.option(
    "--tool", "tools", multiple=True, metavar="NAME=ROUTE", help="A tool's route: recorded or rerun."
)


def pairs(words: Iterable[str], what: str, example: str) -> dict[str, str]:
    """`NAME=VALUE` words. `what` and `example` describe the value, for one that lacks it."""
    for word in (words := list(words)):
        if "=" not in word:
            raise UnspoolError(f"{word!r} names no {what}; write it as {word}={example}")
    return dict(word.split("=", 1) for word in words)


def read_json(word: str, what: str) -> Any:
    """JSON, or `@FILE` for a file that holds it."""
    text = read_text(word[1:]) if word.startswith("@") else word
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        way_out = "mend it" if text.lstrip().startswith(("{", "[")) else "put a text in double quotes, as in '\"yes\"'"
        raise UnspoolError(f"{what} is not JSON ({error}); {way_out}") from None


def json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def system_prompt(text: str | None, path: str | None) -> str | None:
    if path is None:
        return text
    if text is not None:
        raise UnspoolError("--system and --system-file both give the prompt; leave one out")
    if not (text := read_text(path).strip()):
        raise UnspoolError(f"{path} is empty; to send no system prompt, write --system ''")
    return text


def say_redacted(replaced: Mapping[str, int], dropped: Mapping[str, int]) -> None:
    def listed(counts: Mapping[str, int]) -> str:
        return ", ".join(f"{kind} {count}" for kind, count in counts.items())

    found = f"values replaced: {listed(replaced)}" if replaced else "no personal data was found"
    blanked = f"; blanked unread: {listed(dropped)}" if dropped else ""
    say(f"{found}{blanked}. Detectors miss things, such as names in free text, so read it before you share it")


def in_a_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())


def ask_to_trust(shown: str) -> bool:
    question = f"This run was not recorded here. Replaying it runs `{verbatim(shown)}`. Go on?"
    return in_a_terminal() and ask(question)
