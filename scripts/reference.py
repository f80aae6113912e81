"""Write docs/commands.md from the commands' own help, and the signatures and fields in docs/python-api.md.

A test checks that both are current.
"""

import inspect
import re
import runpy
from collections.abc import Iterator
from pathlib import Path

import click

import unspool
from unspool.cli import group
from unspool.cli.tasks import TASKS

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"
API_PAGE = PAGE.with_name("python-api.md")
_SURFACE = runpy.run_path(str(Path(__file__).with_name("surface.py")))
_FUNCTION_ROW = re.compile(r"^\| `(\w+)\([^|]*\|[^|]*\|", re.MULTILINE)
_CLASS_ROW = re.compile(r"^\| \(?`([A-Z]\w+)(?<!Error)`\)? \|.*", re.MULTILINE)
_OPENING = """# Commands

This is what `unspool COMMAND --help` prints; `python scripts/reference.py` writes it anew.

RUN is [an id, the start of one, a name, `latest` or a run file](reading.md#naming-a-run). A program's own output stays
on stdout, and Unspool's messages go to stderr. Work that takes over a second shows its progress on a terminal.

| option | means |
|---|---|
| `--json` | stdout is one JSON value and nothing else. |
| `--step N` | A step, such as 12, or 12.1 inside it |
| `-y`, `--yes` | Do not ask. |
| `--dry-run` | Show the plan, and neither change nor spend anything. |
| `-o`, `--output` | The file to write |
| `--redact` | Personal data gets pseudonyms. |
| `--tool`, `--host` | Routes, if the command runs a program. Its filters are then `--with-tool` and `--with-model`. |
| `-- CMD...` | The program to run, in the place of the recorded one |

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


def api_page() -> str:
    """The page with each row's signature or fields renewed. The rest is left as written."""
    public = _SURFACE["public"]()
    text = _FUNCTION_ROW.sub(lambda row: _function_cells(row[1], public[row[1]]), API_PAGE.read_text(encoding="utf-8"))
    return _CLASS_ROW.sub(lambda row: _class_row(row[1], public[row[1]]), text)


def _function_cells(name: str, function: object) -> str:
    words = []
    for each in _SURFACE["arguments"](function):
        if each.kind is each.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        is_worth_saying = isinstance(each.default, (str, int, float)) and each.default
        words.append(stars + each.name + (f"={each.default!r}" if is_worth_saying else ""))
    returns = "None" if inspect.isclass(function) else inspect.signature(function).return_annotation
    cell = " " if returns.startswith(("None", "Any", "Callable")) else f" `{returns}` "
    return f"| `{name}({', '.join(words)})` |{cell}|"


def _class_row(name: str, class_: type) -> str:
    members = (each + "()" * inspect.isfunction(getattr(class_, each, None)) for each in _SURFACE["members"](class_))
    label = f"`{name}`" if name in unspool.__all__ else f"(`{name}`)"
    return f"| {label} | {', '.join(f'`{each}`' for each in members)} |"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
    API_PAGE.write_text(api_page(), encoding="utf-8")
