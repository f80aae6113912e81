"""Starting a service so that Unspool loads before it, in each of its processes."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from unspool.experiments import supervisor
from unspool.store.keys.policy import project_policy
from unspool.store.settings import find_root

_BOOTSTRAP = Path(__file__).resolve().parent.parent / "capture" / "bootstrap"


def record_service(command: Sequence[str]) -> int:
    """Returns its exit status, which is negative for a signal."""
    supervisor.check_command(command)
    project_policy(find_root(os.getcwd()))  # a mistake in the settings is better told now than logged later
    seed = os.environ.get("PYTHONHASHSEED", "")
    added = {
        "PYTHONPATH": os.pathsep.join(filter(None, (str(_BOOTSTRAP), os.environ.get("PYTHONPATH")))),
        "PYTHONHASHSEED": seed if seed.isdecimal() else str(int.from_bytes(os.urandom(4)) or 1),
        "UNSPOOL_SERVICE": "1",
    }
    return supervisor.wait(supervisor.launch(command, env={**os.environ, **added}))
