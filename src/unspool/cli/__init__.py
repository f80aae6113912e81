"""The `unspool` command. A subcommand's module is imported only when it runs, so that `record` starts quickly."""

from __future__ import annotations

import atexit
import errno
import gc
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from keyword import iskeyword
from typing import Any, NoReturn

import click

from unspool.model.errors import UnspoolError

_COMMANDS = {
    "record": "Run a program and record it.",
    "replay": "Run a recorded program again, offline, and give a verdict.",
    "inspect": "See a run's variables, stack and context window at one step.",
    "watch": "See an expression's value at every step of a run.",
    "debug": "Step through a run, forwards and backwards.",
    "fork": "Branch off a run at a step, with another prompt, model or result.",
    "resume": "Carry a crashed or killed run on from its last finished step.",
    "diff": "Compare two runs step by step.",
    "why": "Name the step at fault in a run, with evidence.",
    "incident": "Keep a report on a run that went wrong, and close it on proof.",
    "promote": "Keep a run in the project as a regression case.",
    "test": "Run the project's regression cases, offline.",
    "metrics": "Measure how well today's code still fits the recorded runs.",
    "canary": "Block a candidate that does worse than a control on recorded runs.",
    "branches": "Draw the tree of a run's branches.",
    "ui": "Open the web debugger.",
    "runs": "List the runs in the store.",
    "show": "Show a run's timeline, or one step in full.",
    "lineage": "Say which prompts, models, schemas, documents and commit made a run.",
    "verify": "Check that a run or an audit packet is as it was written or signed.",
    "export": "Write a run as a bundle, JSON, Markdown, a web page or OpenTelemetry spans.",
    "tag": "Add tags to a run, or remove them.",
    "delete": "Delete runs from the store.",
    "prune": "Apply the retention rules: redact old runs, and delete older ones.",
    "erase": "Delete every run of one user, and keep a record that it was done.",
    "hold": "Put runs under a legal hold, list the holds, or release one.",
    "audit": "Write a signed packet: a run, and a report of who did what and why.",
    "access": "Show the log of reveals, exports, deletions and holds.",
    "keys": "Create, list and rotate the keys that encrypt and sign runs.",
    "import": "Bring in other tools' traces, or Unspool's own exports, as runs.",
    "proxy": "Record clients in any language through a loopback proxy.",
    "serve": "Serve the debugger and the API to a team.",
    "tokens": "Create, list and revoke the tokens of a team server.",
    "upload": "Send the runs that wait in the spool to the team server.",
    "copy": "Copy runs from one store to another.",
    "reindex": "Make a store's index anew from its run files.",
    "doctor": "Say what is captured in this environment, and what is not.",
    "demo": "Take a bug from its recording to a test; needs no key.",
}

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
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = import_module(f"unspool.cli.{cmd_name}" + "_" * iskeyword(cmd_name)).command
        command.name = cmd_name
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            from difflib import get_close_matches

            nearest = get_close_matches(args[0], _COMMANDS, n=1)
            advice = f"did you mean `unspool {nearest[0]}`?" if nearest else "see `unspool --help`"
            raise UnspoolError(f"there is no command {args[0]!r}; {advice}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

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


@click.group(cls=_Commands, invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="unspool", message="unspool %(version)s")
@click.pass_context
def group(context: click.Context) -> None:
    """Record an AI agent as it runs, replay it exactly, and fork it from any step.

    RUN is a run's id, the start of one, a name, `latest`, or the path of a run file.
    """
    if context.invoked_subcommand is None:
        click.echo(context.get_help())


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    gc.set_threshold(50_000)  # a command loads many objects and leaves little garbage
    atexit.register(gc.freeze)  # nor does any of it need finalizing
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
