"""The process that stands in for the program in a replay or a fork of a proxied run.

To the supervisor it is the program: it takes the job, leaves the report and ends as the client does. It
holds the session, answers through the proxy, and starts the client under the seal, with the proxy as its one way out.
"""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import closing, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

from unspool.capture.branching import Branching
from unspool.engine.gate import Gate, Patience
from unspool.engine.judge import Judge
from unspool.engine.project import Project
from unspool.engine.routes import Routes
from unspool.engine.script import Script
from unspool.engine.session import Session
from unspool.experiments import supervisor
from unspool.experiments.seal import Seal
from unspool.model.errors import UnspoolError
from unspool.model.run import Recording
from unspool.model.tolerances import Tolerances
from unspool.proxy import stalls
from unspool.proxy.client import Client
from unspool.proxy.recording import script_events
from unspool.proxy.server import Proxy
from unspool.proxy.traffic import Traffic
from unspool.proxy.variables import Keyless
from unspool.store.credentials import Credentials, flag_values
from unspool.store.journal import Journal
from unspool.store.keys import keyring
from unspool.store.reader import RunFile
from unspool.store.writer import RunWriter


class _Branching(Branching):
    @property
    def chosen_variables(self) -> dict[str, str]:
        return dict(self._given["variables"])


class _Host:
    def __init__(self, job: dict[str, Any]) -> None:
        self._job, self._folder, settings = job, Path(job["folder"]), job["settings"]
        self._project = Project(job["root"])
        known = {**os.environ, **flag_values(job["command"])}
        self._credentials = Credentials(known, settings["secrets"], settings["not_secrets"])
        self._branching = _Branching(job, self._credentials) if "fork" in job else None
        self._run = self._branching.cut.run if self._branching else RunFile(job["run"]).load_for_replay()
        self._facts = self._run.conditions["proxy"]
        self._proxy = _listening(self._facts)
        self._seal = Seal(open_port=self._proxy.port)
        self._process: subprocess.Popen[bytes] | None = None
        self._is_stopping = False

    def run(self) -> int:
        job, facts = self._job, self._facts
        chosen = self._branching.chosen_variables if self._branching else {}
        keyless = Keyless(self._run, self._credentials, chosen, is_foreign=job["foreign"])
        session = self._fork(self._branching) if self._branching else self._replay()
        assert session.script
        lock = session.journal.lock if session.journal else session.script.lock

        def with_keys(url: str, headers: list[list[str]]) -> tuple[str, list[list[str]]]:
            with lock:
                return keyless.with_keys(url, headers)

        traffic = Traffic(session, self._run.top_level, with_keys if session.fork else None)
        if session.journal:
            for name, value in keyless.new_keys.items():
                session.journal.reading("env", name, None, None, value)
        has_output = session.fork or not facts.get("standing")
        client = Client(facts.get("terminals", {}), partial(session.output, None) if has_output else lambda *_: None)
        (scratch := self._folder / "tmp").mkdir()
        environment = keyless.variables | self._proxy.variables | {"TMPDIR": str(scratch)}
        with self._proxy.serving(lambda _: nullcontext(traffic)), closing(self._seal):
            self._process = process = self._seal.start(
                [scratch], lambda: client.launch(job["command"], env=environment, start_new_session=True)
            )
            threading.Thread(target=stalls.watch, args=(session,), daemon=True).start()
            status = supervisor.wait(process, hears_the_terminal=False)
            while self._is_stopping:  # the judge is ending this process
                signal.pause()
            client.drain()
            self._kill_client()
            traffic.finish()
        return status

    def _replay(self) -> Session:
        script, gate = self._script(self._run)
        return Session(self._project, gate, script=script, judge=Judge(script, gate, self._project, self._report))

    def _fork(self, branching: Branching) -> Session:
        path, project = self._job["fork"]["branch"], self._project
        with RunFile(path) as file:
            journal = Journal(path, RunWriter.reopen(path, file.position()), self._credentials)
        facts = self._facts | {"port": self._proxy.port, "standing": False}
        journal.add({"type": "conditions", "proxy": facts, "directory": project.portable(os.getcwd())})
        for event in script_events(self._job["command"], project):
            journal.add(event)
        return branching.session(project, *self._script(branching.cut.prefix()), journal, self._report)

    def _script(self, run: Recording) -> tuple[Script, Gate]:
        routes = Routes(run, {}, sealed=self._seal.is_available, edited=self._job["edited"])
        tolerances = Tolerances.from_table(self._job["settings"]["tolerances"])
        gate = Gate(Patience.REPLAYING, self._project.is_running_in, run.turns, realtime=self._job["realtime"])
        return Script(run, self._project.root, self._credentials, routes, tolerances), gate

    def _report(self, report: dict[str, Any]) -> None:
        """Once there is a verdict, the client must not go on to handle the loss of its proxy."""
        if not report.get("provisional"):
            self._is_stopping = True
            self._kill_client()
        (self._folder / "report").write_text(json.dumps(report | {"refused": self._seal.refused}), encoding="utf-8")

    def _kill_client(self) -> None:
        if self._process:
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)


def _listening(facts: dict[str, Any]) -> Proxy:
    """On the recorded port where it is free, for a client that prints its base URL or has it built in."""
    try:
        return Proxy(facts["upstreams"], facts["port"])
    except UnspoolError:
        return Proxy(facts["upstreams"])


def _main(folder: Path) -> None:
    try:
        keyring.take_over()
        status = _Host(json.loads((folder / "job").rename(folder / "claimed").read_text(encoding="utf-8"))).run()
    except UnspoolError as error:
        (folder / "refusal").write_text(str(error), encoding="utf-8")
        status = 2
    except Exception as error:
        (folder / "failed").write_text(getattr(error, "strerror", None) or repr(error), encoding="utf-8")
        status = 2
    if status < 0:
        supervisor.end_by_signal(-status)
    os._exit(status)


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
