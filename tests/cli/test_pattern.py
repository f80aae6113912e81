"""What docs/commands.md says of all commands."""

import click
import pytest

from unspool.cli import group
from unspool.cli.tasks import COMMANDS

# They print a program's own output or a script, talk with a person, or serve.
WITHOUT_JSON = {"record", "ui", "debug", "serve", "demo", "completion"}


@pytest.mark.parametrize("name", COMMANDS)
def test_options_follow_the_pattern(name):
    top = group.get_command(click.Context(group), name)
    for command in getattr(top, "commands", {name: top}).values():
        flags = {flag: each for each in command.params for flag in each.opts}
        assert ("--json" in flags) == (name not in WITHOUT_JSON)
        assert flags.get("-y") is flags.get("--yes")
        assert flags.get("-o") is flags.get("--output")
        assert "--output" not in flags or flags["--output"].metavar == "FILE"
        assert "--at" not in flags or "--step" in flags
