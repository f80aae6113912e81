"""`unspool completion`, and what a shell is offered for an argument that names a run, a case or a file."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import click
from click.shell_completion import CompletionItem, get_completion_class

from unspool.model.errors import RunFileError, UnspoolError
from unspool.store.folder import Store
from unspool.store.reader import RunFile
from unspool.store.settings import find_root

_NEWEST = 200
_RUNS = ("run", "runs", "a", "b", "against", "fixed_by", "on")
_FILES = ("FILE", "FOLDER", "DIR", "PATH", "CMD")
_PLAIN = re.compile(r"[\w./-]+", re.ASCII)  # a shell would split, expand or run anything else


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the script with which a shell completes commands, options, and the names of runs and cases.

    \b
    Examples:
      unspool completion bash > ~/.local/share/bash-completion/completions/unspool
      unspool completion zsh > "${fpath[1]}/_unspool"
      unspool completion fish > ~/.config/fish/completions/unspool.fish
    """
    completer = get_completion_class(shell)
    assert completer
    script = completer(context.find_root().command, {}, "unspool", "_UNSPOOL_COMPLETE").source()
    # From zsh's fpath, click's script would register itself at the second Tab, and complete nothing then.
    call = '_unspool_completion "$@"'
    click.echo(script.replace(call, f"compdef _unspool_completion unspool\n    {call}"))


class _WordOrFile(click.types.StringParamType):
    def __init__(self, words: Callable[[], Iterable[object]]) -> None:
        self._words = words

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        words = []
        with suppress(UnspoolError, OSError):
            words = [each for each in self._words() if isinstance(each, str) and _PLAIN.fullmatch(each)]
        found = [CompletionItem(word) for word in dict.fromkeys(words) if word.startswith(incomplete)]
        return found or [CompletionItem(incomplete, type="file")]


def teach(taught: click.Command) -> None:
    for parameter in taught.params:
        if parameter.name in _RUNS and parameter.type is click.STRING:
            parameter.type = _WordOrFile(_references)
        elif parameter.name in ("cases", "case"):
            parameter.type = _WordOrFile(_cases)
        elif parameter.name == "format_name":
            parameter.type = _WordOrFile(_formats)
        elif any(word in (parameter.metavar or "") for word in _FILES):
            parameter.type = click.Path()


def _references() -> list[object]:
    """A server is not asked, and no secret command is run: the answer has to come at once."""
    ids, names = (store := Store()).ids()[:_NEWEST], []
    for run_id in ids:
        with suppress(RunFileError), RunFile(store.path_of(run_id)) as file:
            names.append(None if file.envelope else file.header().get("name"))
    return ["latest", *names, *ids]


def _cases() -> list[str]:
    from unspool.experiments.cases.folder import cases_folder

    folder = cases_folder(find_root(Path.cwd()))
    return sorted({str(path.parent.relative_to(folder)) for path in folder.rglob("*.spool")})


def _formats() -> list[str]:
    from unspool.exchange.exports.formats import FORMATS

    return [each.name for each in FORMATS]
