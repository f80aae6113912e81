"""`unspool completion`, and what a shell is offered for an argument that names a run or a file."""

from __future__ import annotations

from contextlib import suppress
from itertools import islice

import click
from click.shell_completion import CompletionItem, get_completion_class

from unspool.model.errors import RunFileError, UnspoolError
from unspool.store.folder import Store
from unspool.store.reader import RunFile

_NEWEST = 200
_RUNS = ("run", "runs", "a", "b", "against", "fixed_by", "on")
_FILES = ("FILE", "FOLDER", "DIR", "PATH", "CMD", "CASE")


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the script with which a shell completes commands, options, and the ids and names of runs.

    \b
    Examples:
      unspool completion bash > ~/.local/share/bash-completion/completions/unspool
      unspool completion zsh > "${fpath[1]}/_unspool"
      unspool completion fish > ~/.config/fish/completions/unspool.fish
    """
    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(context.find_root().command, {}, "unspool", "_UNSPOOL_COMPLETE").source())


class _Run(click.types.StringParamType):
    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        found = [CompletionItem(word) for word in _references() if word.startswith(incomplete)]
        return found or [CompletionItem(incomplete, type="file")]


def teach(taught: click.Command) -> None:
    for parameter in taught.params:
        if parameter.name in _RUNS and parameter.type is click.STRING:
            parameter.type = _Run()
        elif any(word in (parameter.metavar or "") for word in _FILES):
            parameter.type = click.Path()


def _references() -> list[str]:
    """A server is not asked, and no secret command is run: the answer has to come at once."""
    with suppress(UnspoolError, OSError):
        ids, names = list(islice((store := Store()).listed(), _NEWEST)), []
        for run_id in ids:
            with suppress(RunFileError), RunFile(store.path_of(run_id)) as file:
                names.append(None if file.envelope else file.header().get("name"))
        # A shell would split, expand or run anything else.
        words = (each for each in ("latest", *names, *ids) if isinstance(each, str) and each.isascii())
        return list(dict.fromkeys(each for each in words if each.translate(dict.fromkeys(b"-_.")).isalnum()))
    return []
