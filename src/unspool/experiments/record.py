"""Recording a program."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass

from unspool.experiments import supervisor
from unspool.experiments.new_run import new_run
from unspool.model.errors import UnspoolError
from unspool.model.run import Event
from unspool.store.folder import Store
from unspool.store.keys.policy import project_policy
from unspool.store.settings import find_root, load_settings
from unspool.store.signatures import Signer
from unspool.store.stamps import stamp

_SECOND_PROCESS = "Record each Python program by itself: only the first that the command starts is recorded."


@dataclass(frozen=True, kw_only=True)
class Recorded:
    """A finished recording. `exit_status` is the program's, negative if a signal ended it."""

    id: str
    status: str
    exit_status: int
    step_count: int
    not_captured: list[str]


def record(
    command: Sequence[str],
    *,
    name: str | None = None,
    tags: Mapping[str, str] | None = None,
    scope: str | None = None,
    store: str | os.PathLike[str] | None = None,
) -> Recorded:
    """Run a Python program in the current folder, with this process's input and output, and record it.

    `scope` names the encryption scope whose keys are to protect the run.
    """
    if isinstance(command, str):
        raise UnspoolError('the command is one string; give its words as a list, such as ["python", "agent.py"]')
    command = [os.fspath(word) for word in command]
    supervisor.check_command(command)
    root, home = find_root(os.getcwd()), Store(store)
    settings = asdict(chosen := load_settings(root))
    protection = project_policy(root, scope).for_run(tags or {})
    signer = Signer.of(chosen, root)
    hash_seed = _hash_seed(home)
    header = {"name": name, "tags": dict(tags or {}), "command": command, "cwd": os.path.relpath(os.getcwd(), root)}
    conditions = {"hash_seed": hash_seed, "settings": settings}

    with (
        supervisor.job_folder() as folder,
        new_run(home, root, header, conditions, protection=protection, signer=signer, is_real=True) as run,
    ):
        job = {"mode": "record", "run": str(run.path), "root": str(root), "store": str(home.path), "settings": settings}
        environment = None
        try:
            environment = supervisor.prepare(folder, job | {"in_git": run.in_git}, os.environ, hash_seed)
            began = time.monotonic()
            status = supervisor.wait(supervisor.launch(command, env=environment))
            if status == -signal.SIGINT and (folder / "job").exists():
                raise KeyboardInterrupt
            supervisor.check_attached(folder, command)
        except BaseException:
            if environment is None or (folder / "job").exists():  # no program took the job
                run.path.unlink(missing_ok=True)
            raise
        closing: list[Event] = [{"type": "exit", "status": status, "at": round(time.monotonic() - began, 4)}]
        if (folder / "others").exists():
            closing.insert(0, {"type": "escape", "what": "a second Python program", "advice": _SECOND_PROCESS})
        run_status, position = run.close(closing)
    home.send([run.id])
    return Recorded(
        id=run.id, status=run_status, exit_status=status, step_count=position.steps, not_captured=list(position.gaps)
    )


def _hash_seed(store: Store) -> str:
    """One store's recordings share a secret seed, so that their replays can be forks of one warm process."""
    chosen = os.environ.get("PYTHONHASHSEED", "")
    if chosen.isdecimal():
        return chosen
    drawn = os.urandom(4).hex()
    if chosen != "random":
        with suppress(OSError):  # `new_run` says what is wrong with the store
            drawn = stamp(store, "hash seed")[:8]
    return str(int(drawn, 16) or 1)
