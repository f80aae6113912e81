"""Recording through the proxy: a run's file and session, and a command whose requests make one run."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import asdict
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

from unspool.engine.gate import Gate, Patience
from unspool.engine.project import Project
from unspool.engine.session import Session
from unspool.experiments import supervisor
from unspool.experiments.new_run import new_run
from unspool.experiments.record import Recorded
from unspool.model.run import Event
from unspool.proxy.client import Client, our_terminals
from unspool.proxy.server import Proxy
from unspool.proxy.traffic import Traffic
from unspool.proxy.upstreams import PROVIDERS, configured, variable_for
from unspool.proxy.variables import key_variables
from unspool.store.credentials import Credentials, flag_values
from unspool.store.folder import Store
from unspool.store.journal import Journal
from unspool.store.keys.policy import project_policy
from unspool.store.reader import RunFile
from unspool.store.settings import find_root, load_settings
from unspool.store.signatures import Signer
from unspool.store.writer import RunWriter

_SCRIPTS = (".js", ".mjs", ".cjs", ".ts", ".mts", ".cts", ".py", ".rb", ".go", ".java", ".kts", ".php", ".sh", ".exs")


class Setup:
    """The project, its settings and its store, as the current folder has them."""

    def __init__(self, upstreams: Mapping[str, str]) -> None:
        self.root, self.store = find_root(os.getcwd()), Store()
        self.settings = asdict(settings := load_settings(self.root))
        self.chosen: dict[str, str] = self.settings.get("upstreams", {}) | dict(upstreams)
        self.upstreams = configured(self.chosen)
        self.policy, self.signer = project_policy(self.root), Signer.of(settings, self.root)


class OpenRun:
    """A run that is being recorded. `proxy` is what its conditions say of the proxy."""

    def __init__(
        self, setup: Setup, name: str | None, tags: Mapping[str, str], command: list[str], proxy: dict[str, Any]
    ) -> None:
        settings, directory = setup.settings, os.path.relpath(os.getcwd(), setup.root)
        header = {"name": name, "tags": dict(tags), "command": command, "cwd": directory}
        conditions = {"settings": settings, "directory": directory, "proxy": proxy}
        known = {**os.environ, **flag_values(command)}
        self.credentials = Credentials(known, settings["secrets"], settings["not_secrets"])
        with ExitStack() as resources:
            self._run = run = resources.enter_context(
                new_run(
                    setup.store,
                    setup.root,
                    header,
                    conditions,
                    protection=setup.policy.for_run(tags),
                    signer=setup.signer,
                    is_real=True,
                )
            )
            with RunFile(run.path) as file:
                self.journal = Journal(
                    str(run.path), RunWriter.reopen(str(run.path), file.position()), self.credentials
                )
            self._resources = resources.pop_all()
        self.traffic = traffic_into(self.journal, setup.root)

    def close(self, status: int, at: float | None = None) -> Recorded:
        with self._resources:
            self.traffic.finish()
            ending = {"type": "exit", "status": status, "at": at or self.traffic.session.elapsed()}
            run_status, position = self._run.close([ending])
        gaps = list(position.gaps)
        return Recorded(
            id=self._run.id, status=run_status, exit_status=status, step_count=position.steps, not_captured=gaps
        )

    def discard(self) -> None:
        with self._resources:
            self.journal.close()
            self._run.path.unlink(missing_ok=True)


def traffic_into(journal: Journal, root: Path) -> Traffic:
    """The gate is off: holding an answer back would order nothing in a client that runs elsewhere."""
    project = Project(str(root))
    return Traffic(Session(project, Gate(Patience.OFF, project.is_running_in), journal=journal))


def script_events(command: Sequence[str], project: Project) -> list[Event]:
    """The digests of the scripts that the command names. What they load is not seen."""
    scripts = [
        word for word in command if word.endswith(_SCRIPTS) and os.path.isfile(word) and os.access(word, os.R_OK)
    ]
    return [
        {"type": "source", "path": project.portable(word), "sha256": sha256(Path(word).read_bytes()).hexdigest()}
        for word in scripts
    ]


def record_through_proxy(
    command: Sequence[str], *, name: str | None, tags: Mapping[str, str], upstreams: Mapping[str, str]
) -> Recorded:
    """Run any program in the current folder, with its base URLs pointed at a proxy of its own."""
    supervisor.check_given(command)
    setup, terminals = Setup(upstreams), our_terminals()
    with Proxy(setup.upstreams) as proxy:
        facts = {"upstreams": setup.upstreams, "port": proxy.port, "terminals": terminals}
        run = OpenRun(setup, name, tags, list(command), facts)
        journal, session = run.journal, run.traffic.session
        # With these, a fork finds today's key and today's provider.
        bases = {each: os.environ.get(each) for each in map(variable_for, PROVIDERS.keys() - setup.chosen.keys())}
        for variable, value in sorted((dict(key_variables(run.credentials)) | bases).items()):
            journal.reading("env", variable, None, None, value)
        for event in script_events(command, session.project):
            journal.add(event)
        journal.flush()
        client = Client(terminals, partial(session.output, None))
        with proxy.serving(lambda _: nullcontext(run.traffic)):
            try:
                process = client.launch(command, env=os.environ | proxy.variables)
            except BaseException:
                run.discard()
                raise
            status = supervisor.wait(process)
            client.drain()
        recorded = run.close(status)
    setup.store.send([recorded.id])
    return recorded
