"""Write docs/commands.md from the commands' own help. A test checks that it is current."""

import sys
from collections.abc import Iterator
from pathlib import Path

import click

from unspool.cli import group
from unspool.cli.tasks import TASKS

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"
_OPENING = """# Commands

This is what `unspool COMMAND --help` prints; `python scripts/reference.py` writes it anew.

RUN is [an id, the start of one, a name, `latest` or a run file](reading.md#naming-a-run). A program's own output stays
on stdout, and Unspool's messages go to stderr. With `--json`, stdout is one JSON value and nothing else.

| exit | means |
|---|---|
| 0 | Fine. `record` exits as its program did, and `replay` exits 0 when it is faithful, even to a crash. |
| 1 | Diverged, not captured, differs or failed. |
| 2 | Bad use or input, with one line that says why. |
| 130 | Ctrl-C. |
"""


def page() -> str:
    root, parts = click.Context(group, info_name="unspool", terminal_width=110), [_OPENING]
    for task, names in TASKS.items():
        parts.append(f"## {task}\n")
        for name in names:
            parts += _sections(group.get_command(root, name), root)
    return "\n".join(parts)


def _sections(command: click.Command, parent: click.Context) -> Iterator[str]:
    context = click.Context(command, parent, info_name=command.name, help_option_names=[])
    yield f"### {context.command_path.removeprefix('unspool ')}\n\n```text\n{command.get_help(context)}\n```\n"
    for inner in getattr(command, "commands", {}).values():
        yield from _sections(inner, context)


if __name__ == "__main__":
    sys.exit(PAGE.write_text(page(), encoding="utf-8") == 0)
