"""An ordinary replay that also writes down what it imports, as the plan for a warm process."""

from __future__ import annotations

import json
import os
import sys
import threading
from importlib.machinery import ModuleSpec
from typing import Any

from unspool.capture.agent import Agent, Job
from unspool.capture.patching import Function
from unspool.capture.warm import PLAN
from unspool.capture.warm.loading import IMPORT_SYSTEM, Fingerprint, fingerprint, intercept, owner_of
from unspool.engine.scope import muted
from unspool.engine.session import Session

_open = open


def start(job: Job) -> None:
    agent = Agent(job)
    agent.install()
    intercept(IMPORT_SYSTEM, "_load_unlocked", _Scout(agent.session, os.path.join(job["folder"], PLAN)).load)
    agent.begin()


class _Import(threading.local):
    prints: dict[str, Fingerprint] | None = None  # of the modules that the import in progress has loaded


class _Scout:
    def __init__(self, session: Session, path: str) -> None:
        assert session.script
        self._project, self._unclaimed, self._path = session.project, session.script.unclaimed, path
        self._steps = len(self._unclaimed)
        self._import = _Import()

    def load(self, real: Function, spec: ModuleSpec) -> Any:
        owner = owner_of(spec, self._project)
        if owner == "user":
            return real(spec)
        if (prints := self._import.prints) is not None:
            module = real(spec)
            prints[spec.name] = fingerprint(module)
            return module
        is_chosen = owner == "library" and self._project.caller() != "library"
        # What the program imports after its first step may depend on what it was told, so it is left to each replay.
        is_late = is_chosen and len(self._unclaimed) < self._steps
        entry = {"name": spec.name, "path": list(map(str, sys.path)), "is_required": is_chosen}
        self._import.prints = prints = {}
        try:
            module = self.load(real, spec)
        finally:
            self._import.prints = None
        if not is_late:
            with muted(), _open(self._path, "a", encoding="utf-8") as plan:  # at once: a replay can end at any time
                plan.write(json.dumps(entry | {"prints": prints}) + "\n")
        return module
