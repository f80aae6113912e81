"""`fork` at the prompt of `unspool debug`, which lives on and so can keep a checkpoint for the next one."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import click

from unspool.cli import branch, fork
from unspool.experiments import whereabouts
from unspool.experiments.forks.api import checked
from unspool.experiments.forks.growing import grow
from unspool.experiments.forks.options import ForkOptions
from unspool.experiments.forks.plan import plan_fork
from unspool.experiments.forks.points import ForkPoints
from unspool.experiments.program import Program
from unspool.model.errors import UnspoolError
from unspool.model.forked import Forked
from unspool.model.run import Recording

# The session has settled the first five, and the others need a command of their own.
_LEFT_OUT = ("run", "at", "program", "recorded_code", "yes", "samples", "as_json")
_PARSER = click.Command(
    "fork", params=[each for each in fork.command.params if each.name not in _LEFT_OUT], add_help_option=False
)


class PromptForker:
    def __init__(self, program: Program, command: Sequence[str]) -> None:
        """`command` is the one given after `--`, if any."""
        self._program, self._command, self._points = program, command, ForkPoints()

    def close(self) -> None:
        self._points.close()

    def fork(self, step: str, line: str) -> tuple[Forked, list[str]]:
        """With the branch come the warnings that were given before it ran."""
        flags = _parsed(line) | {"program": self._command, "recorded_code": self._program.recorded_code, "yes": False}
        options = checked(branch.common_options(flags) | fork.changes_in(flags), ForkOptions)
        plan = replace(plan_fork(self._as_it_is_now(), step, options, self._run), points=self._points)
        branch.print_warnings(plan.warnings)
        return grow(plan, name=options.get("name"), capture=True, has_stdin=False), plan.warnings

    @cached_property
    def _run(self) -> Recording:
        return self._program.file.load()

    def _as_it_is_now(self) -> Program:
        """The code may have been edited since the session began."""
        program = self._program
        if program.recorded_code:
            return program
        changed = whereabouts.changed_sources(program.run, program.root)
        return replace(program, changed=changed, edited=bool(changed or self._command))


def _parsed(line: str) -> dict[str, Any]:
    try:
        return _PARSER.make_context("fork", shlex.split(line)).params
    except click.ClickException as error:
        cause = error.format_message().partition(". ")[0].rstrip(".")
    except ValueError as error:
        cause = str(error)
    raise UnspoolError(f"{cause[0].lower()}{cause[1:]}; give only changes and routes, such as `fork --model NAME`")
