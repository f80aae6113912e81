"""Printing what runs hold. Recorded text is only ever text: nothing in it may act on the terminal."""

from __future__ import annotations

import json
import signal
from datetime import datetime
from typing import Any

import click

from unspool.cli.progress import aside
from unspool.model.inert import inert as inert
from unspool.model.words import counted

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON value and nothing else.")


def one_line(text: object) -> str:
    return " ".join(inert(text).split())


def verbatim(text: str) -> str:
    """On one line, with its white space as it is: that may be a difference."""
    return inert(text.replace("\r", "\\r")).replace("\n", "\\n")


def print_json(value: Any) -> None:
    try:
        text = json.dumps(value, allow_nan=False)
    except ValueError:  # NaN and Infinity are not JSON, so they become strings
        text = json.dumps(json.loads(json.dumps(value), parse_constant=str))
    click.echo(text)


def say(message: str) -> None:
    """One of Unspool's own messages, which go to stderr."""
    with aside():
        click.echo(f"unspool: {one_line(message)}", err=True)


def ask(question: str) -> bool:
    with aside():
        return click.confirm(question, err=True)


def duration(seconds: float | None) -> str:
    if seconds is None or not seconds < 1e12:
        return ""
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "<1 ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m {rest:02}s" if minutes < 60 else f"{minutes // 60}h {minutes % 60:02}m"


def size(count: int) -> str:
    if count < 1000:
        return counted(count, "byte")
    return f"{count / 1e3:.1f} KB" if count < 999_950 else f"{count / 1e6:.1f} MB"


def tokens(read: int | None, written: int | None) -> str:
    if read is None and written is None:
        return ""
    return "→".join("?" if count is None else f"{count:,}" for count in (read, written))


def local_time(time: datetime | None, pattern: str) -> str:
    try:
        return time.astimezone().strftime(pattern) if time else ""
    except (OverflowError, ValueError):  # the first and last days of the calendar have no local time
        return str(time)


def tag_list(tags: dict[str, str]) -> list[str]:
    return [f"{key}={value}" if value else key for key, value in tags.items()]


def ending(status: int) -> str:
    if status >= 0:
        return f"exit status {status}"
    return "killed by " + next((each.name for each in signal.Signals if each == -status), f"signal {-status}")
