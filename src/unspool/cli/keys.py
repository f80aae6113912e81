"""`unspool keys`: the keys that encrypt and sign runs."""

from __future__ import annotations

import json
import os
from collections import Counter
from pathlib import Path

import click

from unspool.cli import output
from unspool.cli.progress import progress
from unspool.experiments.keys import inventory, rotating
from unspool.model.words import counted
from unspool.store.folder import Store
from unspool.store.settings import find_root


@click.group(invoke_without_command=True)
@click.pass_context
def command(context: click.Context) -> object:
    """Create, list and rotate the keys that encrypt and sign runs. With no command, list them.

    \b
    Examples:
      unspool keys create team
      unspool keys create evidence --signing
      unspool keys rotate
    """
    return None if context.invoked_subcommand else context.invoke(list_)


@command.command()
@click.argument("name")
@click.option("--signing", is_flag=True, help="An Ed25519 key that signs, not an X25519 key that encrypts.")
@click.option("--folder", type=Path, metavar="DIR", help="Where to write it, if not in ~/.config/unspool/keys.")
@output.json_option
def create(name: str, signing: bool, folder: Path | None, as_json: bool) -> None:
    """Make a key pair, and print the settings that use it."""
    key = inventory.create_key(name, folder, signs=signing)
    if as_json:
        output.print_json(key.to_json())
        return
    lost = "keep it secret" if signing else "back it up, as no run that is encrypted for it opens without it"
    output.say(f"wrote the key {key.fingerprint} to {key.private}, and its public half beside it; {lost}")
    output.say("add this to unspool.toml (in pyproject.toml, put tool.unspool. before the table's name):")
    file = f"key_file = {json.dumps(key.private, ensure_ascii=False)}"
    click.echo(f"[signing]\n{file}" if signing else f'[encryption]\npublic_keys = ["{key.public}"]')
    if folder and not signing:
        output.say(f"to read the runs, set UNSPOOL_PRIVATE_KEY={key.private}")


@command.command("list")
@output.json_option
def list_(as_json: bool) -> None:
    """Show the keys at hand, those in the settings, and how many runs each opens."""
    faults: list[str] = []
    with progress("counting the runs of each key"):
        keys = inventory.list_keys(Store(), find_root(os.getcwd()), faults)
    for fault in faults:
        output.say(fault)
    if as_json:
        output.print_json([key.to_json() for key in keys])
    elif keys:
        _print_table(keys)
    else:
        output.say("there are no keys; make one with `unspool keys create NAME`")


@command.command()
@click.option("--encrypt", is_flag=True, help="Also encrypt the runs that are in the clear.")
@click.option("--give-away", is_flag=True, help="Go on even if no private key at hand could open the runs afterwards.")
@output.json_option
def rotate(encrypt: bool, give_away: bool, as_json: bool) -> int:
    """Make the stored runs readable by the public keys that the settings name now, and by no others."""
    with progress("rotating"):
        done = rotating.rotate(Store(), find_root(os.getcwd()), encrypt=encrypt, give_away=give_away)
    if as_json:
        output.print_json(done.to_json())
        return int(bool(done.left))
    changed = counted(len(done.rewrapped) + len(done.encrypted), "run")
    output.say(f"put {changed} under today's keys; {done.unchanged:,} had them already")
    if done.clear:
        output.say(f"in the clear: {counted(done.clear, 'run')}" + "; add --encrypt to change that" * (not encrypt))
    for reason, count in Counter(done.left.values()).most_common():
        first = next(run_id for run_id, each in done.left.items() if each == reason)
        output.say(f"left run {first}" + f" and {count - 1:,} more" * (count > 1) + f": {reason}")
    return int(bool(done.left))


def _print_table(keys: list[inventory.Key]) -> None:
    from unspool.cli.screen import Screen, piece

    rows = [
        [
            piece(key.fingerprint, "bold"),
            piece(key.use),
            piece(", ".join("general" if scope is None else scope for scope in key.scopes)),
            piece(f"{key.runs:,}" if key.use == "encryption" else ""),
            piece(key.private) if key.private else piece("not at hand", "dim"),
        ]
        for key in keys
    ]
    Screen().table(("key", "use", "scopes", "runs", "private key"), rows, right=("runs",))
