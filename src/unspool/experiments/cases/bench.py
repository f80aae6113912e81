"""Running a case's program against today's code. Whatever that writes goes to a store that is thrown away."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from itertools import count
from pathlib import Path
from typing import Any, cast

from unspool.analysis.expectations.checks import Failure
from unspool.analysis.expectations.reading import Expectations
from unspool.experiments import whereabouts
from unspool.experiments.answers import recorded_answers
from unspool.experiments.cases import copies
from unspool.experiments.cases.folder import OUR_PYTHON, Case
from unspool.experiments.cases.prompt_files import files_read
from unspool.experiments.cases.verdicts import failures_of
from unspool.experiments.cluster.metering import budget_for
from unspool.experiments.forks.api import grow_samples
from unspool.experiments.forks.options import ForkOptions
from unspool.experiments.forks.plan import plan_fork
from unspool.experiments.program import Program, find_program
from unspool.experiments.replay import replay_routes
from unspool.experiments.warm.pool import replay_quietly
from unspool.model.errors import UnspoolError
from unspool.model.forked import Forked
from unspool.model.run import Step
from unspool.model.verdict import Verdict
from unspool.store.folder import Store
from unspool.store.reader import RunFile
from unspool.store.settings import load_settings, suggest

_STDERR_KEPT = 4000
_SPARE_CALLS = 10  # a live try may make twice the recorded model calls, and these


@dataclass(frozen=True, kw_only=True)
class Live:
    """What the user allows the live tries of one case, together."""

    routes: dict[str, str] = field(default_factory=dict)
    hosts: dict[str, str] = field(default_factory=dict)
    max_calls: int | None = None
    max_tokens: int | None = None


class Bench:
    """`path` is the case's run, or one that is to take its place."""

    def __init__(self, case: Case, path: Path, expected: Expectations, scratch: Path) -> None:
        self.case, self.expected, self.store = case, expected, Store(scratch / "store")
        self._names = (scratch / f"{path.stem}-{number}.spool" for number in count())
        self._log = scratch / f"{path.stem}.log"
        with RunFile(path) as file:
            self.outline = file.outline()
            changed = self._changed_files(file)
            self.path = next(self._names) if changed else path
            if changed:
                copies.write_copy(self.path, copies.with_files(copies.events_of(file), changed), file)
        self.changed_files = list(changed)
        self.models: list[Step] = [step for step in self.outline.steps.values() if step.kind == "model"]

    def _changed_files(self, file: RunFile) -> dict[str, bytes]:
        names = self.expected.case.get("files", ())
        recorded, changed = files_read(file.load()) if names else {}, {}
        for name in names:
            if name not in recorded:
                way_out = suggest(name, recorded) if recorded else "take it out"
                raise UnspoolError(f"case.files names {name}, which the run did not read, or also wrote; {way_out}")
            try:
                today = (self.case.project / name).read_bytes()
            except OSError as error:
                raise UnspoolError(
                    f"cannot read {name} ({error.strerror}); commit it, or take it out of case.files"
                ) from None
            if today.replace(b"\r\n", b"\n") != recorded[name].replace(b"\r\n", b"\n"):
                changed[name] = today
        return changed

    @contextmanager
    def program(self, path: Path | None = None, *, is_live: bool = False) -> Iterator[Program]:
        """No route or host in the project's settings makes anything of a case real."""
        how, project = self.expected.case, self.case.project
        command = [sys.executable if word == OUR_PYTHON else word for word in how.get("command", ())]
        entry = [] if command or "imported" in self.outline.header else whereabouts.own_sources(self.outline)[:1]
        if entry and not (project / entry[0]).is_file():
            raise UnspoolError(f"{entry[0]} is not in {project}; if it has moved, give its `command` under [case]")
        with find_program(
            path or self.path, self.store, command=command, recorded_code=False, ask=lambda _: True, checkout=project
        ) as program:
            allowed = ("recorded", "rerun", "sandbox") if is_live else ("recorded", "rerun")
            today = load_settings(project)
            settings = program.settings | {"tolerances": today.tolerances, "sandboxes": today.sandboxes}
            for key, routes in (("routes", today.routes), ("hosts", today.hosts)):
                settings[key] = {name: route for name, route in routes.items() if route in allowed}
            tools = sorted({step.name for step in self.outline.steps.values() if step.kind == "tool"})
            for pattern in how.get("rerun", ()):
                named = [tool for tool in tools if tool == pattern or fnmatchcase(tool, pattern)]
                if not named and path is None and pattern != "*":
                    way_out = suggest(pattern, tools) if tools else "take it out"
                    raise UnspoolError(f"case.rerun names {pattern}, which the run does not call; {way_out}")
                settings["routes"] |= dict.fromkeys(named, "rerun")
            directory = project / how.get("directory", ".") if command else program.directory
            if directory and not directory.is_dir():
                raise UnspoolError(f"{directory} is not a folder; mend `directory` under [case]")
            with self._log.open("ab") as log:
                places: dict[str, Any] = {"project": project, "root": project, "directory": directory}
                yield replace(program, settings=settings, stderr=log.fileno(), **places)

    def stderr(self) -> str:
        """The end of what the program has written there."""
        with self._log.open("a+b") as log:
            log.seek(max(log.tell() - _STDERR_KEPT, 0))
            return log.read().decode(errors="replace")

    def replay(self, routes: Mapping[str, str] | None = None, *, is_repeat: bool = False) -> Verdict:
        with self.program() as program:
            job = {"routes": replay_routes(program, {}) | dict(routes or {})}
            return replay_quietly(program, job, fresh=is_repeat).verdict

    def play_loosely(self) -> Forked:
        """Each call gets the answer of the step in its place, whatever it asks. Nothing is live."""
        return self._fork(copies.last_place(self.outline), {"hosts": {"*": "recorded"}, "max_calls": 0}, 1, False)[0]

    def go_live(self, at: str, live: Live, times: int) -> list[Forked]:
        """Models are live from this step on, and people answer as they did."""
        first = next((step.id for step in self.outline.steps.values() if step.number == at), None)
        with RunFile(self.path) as file:
            answers = recorded_answers(step for step in file.load().steps.values() if first and step.id >= first)
        usual = times * (2 * len(self.models) + _SPARE_CALLS)
        options: dict[str, Any] = {"routes": live.routes, "hosts": live.hosts, "max_tokens": live.max_tokens}
        options["max_calls"] = usual if live.max_calls is None else live.max_calls
        options["answers"] = answers or None
        return self._fork(at, options, times, True)

    def _fork(self, at: str, options: Mapping[str, Any], times: int, is_live: bool) -> list[Forked]:
        path = self.path
        if at == copies.last_place(self.outline):
            with RunFile(self.path) as file:
                events = copies.with_a_last_place(copies.events_of(file), self.outline)
                copies.write_copy(path := next(self._names), events, file)
        given = cast(ForkOptions, {name: value for name, value in options.items() if value is not None})
        with self.program(path, is_live=is_live) as program:
            # As for edited code, a route may name a tool that this case never calls.
            plan = plan_fork(replace(program, edited=True) if is_live else program, at, given)
            return grow_samples(replace(plan, budget=budget_for(given)) if is_live else plan, times).branches

    def failures(self, path: Path | None = None) -> list[Failure]:
        if not self.expected.state:
            return failures_of(path or self.path, self.expected, project=self.case.project)
        with self.program(path) as program:
            return failures_of(program.path, self.expected, program)

    def failures_of_branch(self, branch: Forked) -> list[Failure]:
        if branch.result == "stopped" or branch.id is None:
            step = int(branch.step) if branch.step and branch.step.isdecimal() else branch.step
            advice = f". {branch.advice}" if branch.advice and "ork " not in branch.advice else ""
            return [Failure(expectation="run", message=f"stopped: {branch.summary}{advice}", step=step)]
        return self.failures(self.store.path_of(branch.id))
