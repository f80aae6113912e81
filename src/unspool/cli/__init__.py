"""The `unspool` command. A subcommand's module is imported only when it runs, so that `record` starts quickly."""

from __future__ import annotations

import atexit
import errno
import gc
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from keyword import iskeyword
from typing import TYPE_CHECKING, Any, NoReturn

import click

from unspool.cli.tasks import COMMANDS, TASKS
from unspool.model.errors import UnspoolError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_YOUNG_OBJECTS = 50_000  # between collections: a command loads many objects and leaves little garbage
_WAYS_OUT = {
    errno.ENOSPC: "free some space, or set UNSPOOL_STORE to a folder on another disk",
    errno.EDQUOT: "free some space, or set UNSPOOL_STORE to a folder on another disk",
    errno.EACCES: "check its owner and rights",
    errno.EPERM: "check its owner and rights",
    errno.EROFS: "set UNSPOOL_STORE to a folder that can be written to",
    errno.ENOENT: "check the path, and that the current folder still exists",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"unspool.cli.{cmd_name}" + "_" * iskeyword(cmd_name)).command
        command.name = cmd_name
        if "_UNSPOOL_COMPLETE" in os.environ:
            import_module("unspool.cli.completion").teach(command)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            from difflib import get_close_matches

            nearest = get_close_matches(args[0], COMMANDS, n=1)
            advice = f"did you mean `unspool {nearest[0]}`?" if nearest else "see `unspool --help`"
            raise UnspoolError(f"there is no command {args[0]!r}; {advice}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for task, commands in TASKS.items():
            with formatter.section(task):
                formatter.write_dl([(name.ljust(width), summary) for name, summary in commands.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        """Click's own would load every command."""
        from click.shell_completion import CompletionItem

        found = [
            CompletionItem(name, help=summary) for name, summary in COMMANDS.items() if name.startswith(incomplete)
        ]
        return found + click.Command.shell_complete(self, ctx, incomplete)

    def invoke(self, ctx: click.Context) -> Any:
        # Left to click, both would exit 1, which means "diverged" here.
        try:
            try:
                return super().invoke(ctx)
            finally:
                if sys.stdout:
                    sys.stdout.flush()
        except BrokenPipeError:
            _discard_output()
            sys.exit(128 + signal.SIGPIPE)
        except KeyboardInterrupt:
            sys.exit(128 + signal.SIGINT)


@click.group(
    cls=_Commands,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="unspool", message="unspool %(version)s")
@click.pass_context
def group(context: click.Context) -> None:
    """Record an AI agent as it runs, replay it exactly, and fork it from any step.

    RUN is a run's id, the start of one, a name, `latest`, or the path of a run file.

    \b
    Examples:
      unspool record -- python agent.py
      unspool replay latest
      unspool why latest
      unspool fork --help
    """
    if context.invoked_subcommand is None:
        click.echo(context.get_help())


def preload(arguments: Sequence[str]) -> None:
    gc.set_threshold(_YOUNG_OBJECTS)
    if arguments:
        with suppress(OSError):  # `main` meets it again, and words it
            group.get_command(click.Context(group), arguments[0])


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    gc.set_threshold(_YOUNG_OBJECTS)
    atexit.register(gc.freeze)  # none of them needs finalizing
    try:
        status = group.main(arguments, prog_name="unspool", standalone_mode=False)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "unspool"
        _refuse(f"{error.format_message().rstrip('.')}; see `{command} --help`")
    except click.ClickException as error:
        _refuse(error.format_message())
    except click.Abort:
        sys.exit(128 + signal.SIGINT)
    except UnspoolError as error:
        _refuse(str(error))
    except OSError as error:
        _discard_output()
        place = f"{error.filename}: " if error.filename else ""
        _refuse(f"{place}{error.strerror or error}; {_WAYS_OUT.get(error.errno or 0, 'mend that and try again')}")
    sys.exit(status if isinstance(status, int) else 0)


def _refuse(message: str) -> NoReturn:
    # A message may quote a run, whose text must not act on the terminal.
    line = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in " ".join(message.splitlines()))
    click.echo(f"unspool: {line}", err=True)
    sys.exit(2)


def _discard_output() -> None:
    """Python flushes stdout once more as it exits, and would report a second failure."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
