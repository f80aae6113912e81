"""Starting a recording or a replay inside the program's interpreter. Only the standard library is loaded."""

from __future__ import annotations

import atexit
import gc
import json
import os
import sys
from collections.abc import Callable, Container
from contextlib import suppress
from importlib import import_module
from types import CodeType
from typing import Any

from unspool.capture import conditions, large_imports, seams
from unspool.capture.errors import uncaught
from unspool.capture.files.overlay import Overlay
from unspool.capture.patching import Function, for_another_run, wraps
from unspool.capture.tools import discovery, instrument
from unspool.engine.gate import Gate, Patience
from unspool.engine.judge import Judge
from unspool.engine.project import Project
from unspool.engine.routes import Routes
from unspool.engine.scope import cover_process, cover_start_up, current, muted
from unspool.engine.script import Script
from unspool.engine.session import Session
from unspool.engine.start_up import start_up_session
from unspool.engine.waits import Wait
from unspool.model.run import Recording
from unspool.model.tolerances import Tolerances
from unspool.store.credentials import Credentials, flag_values
from unspool.store.journal import Journal
from unspool.store.keys import keyring
from unspool.store.reader import RunFile
from unspool.store.writer import RunWriter

Job = dict[str, Any]

_open = open

before_its_call: tuple[Session, Job] | None = None  # in the replay of a call in a service


def start(job_file: str) -> None:
    with _open(job_file, encoding="utf-8") as file:
        job: Job = json.load(file)
    keyring.take_over()
    for name, value in job["environment"].items():  # as it was before the supervisor added to it
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    if "warm" in job:  # a scout, or a warm process, in whose forks this returns
        import_module(f"unspool.capture.warm.{job['warm']}").start(job)
    else:
        agent = Agent(job)
        agent.install()
        agent.begin()


def _write_report(job: Job, report: dict[str, Any]) -> None:
    with _open(os.path.join(job["folder"], "report"), "w", encoding="utf-8") as file:
        json.dump(report, file)


class Agent:
    def __init__(self, job: Job) -> None:
        self._job, self._settings = job, job["settings"]
        self._project = Project(job["root"], self._settings["own_packages"])
        if package := conditions.entry_package():
            self._project.adopt(package)
        known = {**os.environ, **flag_values(sys.orig_argv)}
        self._credentials = Credentials(known, self._settings["secrets"], self._settings["not_secrets"])
        self._run: Recording | None = None
        self._overlay: Overlay | None = None
        self._error: dict[str, Any] | None = None
        self._in_git = set(job.get("in_git", ()))
        self._session = self._record() if job["mode"] == "record" else self._fork() if "fork" in job else self._replay()

    @property
    def session(self) -> Session:
        return self._session

    def take_another(self, job: Job) -> None:
        """In a fork of a warm process: another replay, with the seams that are in already."""
        overlay, before = self._overlay, self._session.judge
        Agent.__init__(self, job)
        assert overlay
        assert before
        assert self._session.judge
        assert self._run
        overlay.move(job["folder"], self._project)
        self._session.judge.outputs.printers = before.outputs.printers
        for begin_anew in for_another_run:
            begin_anew(self._run)

    def _journal(self, path: str, scratch: str | None = None) -> Journal:
        with RunFile(path) as file:
            journal = Journal(path, RunWriter.reopen(path, file.position()), self._credentials, scratch=scratch)
        is_wrapped = os.getppid() != self._job["supervisor"]
        journal.add({"type": "conditions", "wrapped": is_wrapped} | conditions.of_interpreter(self._project))
        journal.flush()
        return journal

    def _record(self) -> Session:
        journal = self._journal(self._job["run"])
        gate = Gate(Patience.RECORDING if self._settings["gate"] else Patience.OFF, self._project.is_running_in)
        return Session(self._project, gate, journal=journal)

    def _replay(self) -> Session:
        run = RunFile(self._job["run"]).load_for_replay()
        script_class, judge_class = Script, Judge
        if "imported" in run.header:
            judge_class = import_module("unspool.engine.imported.judge").TraceJudge
        elif "drift" in self._job:
            import_module("unspool.capture.surroundings").amend_from_here(run, **self._job["drift"])
            drift = import_module("unspool.engine.drift")
            script_class, judge_class = drift.DriftScript, drift.DriftJudge
        script, gate = self._script(run, script_class=script_class)
        judge = judge_class(script, gate, self._project, self._reporter())
        return Session(self._project, gate, script=script, judge=judge)

    def _fork(self) -> Session:
        from unspool.capture.branching import Branching

        branching = Branching(self._job, self._credentials)
        cut = branching.cut
        script, gate = self._script(cut.prefix(), cut.reopened)
        journal = self._journal(self._job["fork"]["branch"], self._job["folder"])
        return branching.session(self._project, script, gate, journal, self._reporter())

    def _script(
        self, run: Recording, reopened: Container[int] = (), script_class: type[Script] = Script
    ) -> tuple[Script, Gate]:
        job, project, self._run = self._job, self._project, run
        sys.dont_write_bytecode = True
        gc.set_threshold(20_000)  # most of a replay is imports, in which the collector finds nothing
        for root, home in run.places:
            project.alias(root or project.root, home or project.home)
        project.first_root = run.places[0][0] or project.root
        if zone := run.conditions.get("timezone"):
            conditions.restore_time_zone(zone, run.began)
        self._overlay = Overlay(job["folder"], project)
        if "imported" in run.header:
            from unspool.capture.imported import script_for

            return script_for(run, job, project, self._credentials, reopened)
        routes = Routes(run, job["routes"], sealed=job["sealed"], edited=job["edited"], reopened=reopened)
        tolerances = Tolerances.from_table(self._settings["tolerances"])
        gate = Gate(
            Patience.REPLAYING,
            project.is_running_in,
            run.turns,
            realtime=job["realtime"],
            shares_loops="entry" in run.header,
        )
        return script_class(run, project.root, self._credentials, routes, tolerances), gate

    def _reporter(self) -> Callable[[dict[str, Any]], None]:
        today = {"python": sys.version.split()[0], "packages": conditions.installed_packages()}
        return lambda report: _write_report(self._job, report | today | _loaded())

    def install(self) -> None:
        session, run = self._session, self._run
        events: dict[str, Callable[..., None]] = {"exec": self._executing, "sys.excepthook": self._uncaught}
        ours = [self._job["store"], self._job["folder"]]
        seams.install(self._settings, ours, events, session=session, run=run, overlay=self._overlay)
        discovery.watch(self._settings["tools"])
        large_imports.install()
        if run and not session.fork:
            import_module("unspool.capture.certificates").install()
        atexit.register(self._finish)
        wraps(sys, "exit")(self._note_exit)
        wraps(os, "_exit")(self._exit_now)
        os.register_at_fork(after_in_child=self._leave)

    def begin(self) -> None:
        session, run = self._session, self._run
        if "rewind" in self._job:
            import_module("unspool.capture.rewind.probe").install(session, self._job["rewind"], self._job["folder"])
        if "checkpoint" in self._job:
            import_module("unspool.capture.checkpoints.forks").install(session, self._job)
        if run and "entry" in run.header:  # the run begins when its entry point is called
            global before_its_call
            before_its_call = session, self._job
            cover_start_up(start_up_session(session))
            return
        if session.judge:
            session.judge.watch()
        cover_process(session)
        if session.fork:
            session.fork.ended(None)

    def _executing(self, code: Any) -> None:
        if not isinstance(code, CodeType) or code.co_name != "<module>" or code.co_filename.startswith("<"):
            return
        if self._project.owner(code.co_filename) == "user" and self._session.active:
            discovery.note_new_module()
            if journal := self._session.journal:
                with muted():
                    if event := conditions.source_event(self._project, code.co_filename, self._in_git):
                        journal.add(event)

    def _uncaught(self, _: Any, __: type, error: BaseException, trace: Any) -> None:
        self._error = uncaught(self._session, error, trace)
        if type(error) is KeyboardInterrupt and self._run and not self._job.get("fork", {}).get("resumes"):
            raise RuntimeError  # from an audit hook, this leaves the traceback out: Ctrl-C was for our command

    def _finish(self) -> None:
        if scope := current():  # daemon threads get as far in a replay as they had got
            Wait(scope, " exit").block(lambda _: True, None)
        with muted():
            if self._session.journal and self._session.active:
                for name in discovery.never_found():
                    os.write(2, f"unspool: the setting `tools` names {name}, which the program did not load\n".encode())
            self._session.finish(self._error)
            instrument.restore_all()
            if self._error and self._error["type"] == "KeyboardInterrupt":
                # Python ends by SIGINT if the last source that it ran raised this, and our imports have run others.
                with suppress(KeyboardInterrupt):
                    exec("raise KeyboardInterrupt")

    def _note_exit(self, real: Function, status: object = None) -> None:
        """Behind a wrapper such as a shell script, the supervisor cannot see Python's own status."""
        self._session.exit_call = status if isinstance(status, int) else int(status is not None)
        real(status)

    def _exit_now(self, real: Function, status: int) -> None:
        self._finish()
        real(status)

    def _leave(self) -> None:
        """A forked child is no part of the run."""
        self._session.active = False
        if self._session.journal:
            self._session.journal.open = False


def _loaded() -> dict[str, Any]:
    return {"loaded": sorted({name.partition(".")[0] for name in list(sys.modules)})}
