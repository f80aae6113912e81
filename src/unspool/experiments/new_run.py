"""The supervisor's part of a run file: its first events before the program starts, and its last ones after."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unspool.experiments import checkout, trust
from unspool.model.errors import UnspoolError
from unspool.model.run import Event, status_of
from unspool.model.version import VERSION
from unspool.store.credentials import Credentials, flag_values
from unspool.store.folder import Store
from unspool.store.journal import Journal
from unspool.store.keys.data_key import Protection
from unspool.store.keys.keyring import holding
from unspool.store.reader import RunFile
from unspool.store.signatures import Signer
from unspool.store.stamps import stamp
from unspool.store.writer import Position, RunWriter


@dataclass(frozen=True)
class NewRun:
    """`in_git` lists the source files that the commit holds as they are, so that the run need not."""

    id: str
    path: Path
    in_git: list[str]
    store: Store
    signer: Signer | None

    def close(self, closing: list[Event]) -> tuple[str, Position]:
        """Add these events, the last of them `exit`, and the seal. The program has run, so a fault raises nothing."""
        position, is_sealed = Position(), False
        with suppress(OSError, UnspoolError):
            Path(f"{self.path}.rewriting").unlink(missing_ok=True)
            with RunFile(self.path) as file:
                position = file.position()
            writer = RunWriter.reopen(str(self.path), position)
            try:
                writer.write(closing)
                writer.seal()
                is_sealed = True
            finally:
                writer.close()
            if self.signer:
                self.signer.sign(self.store, self.id, writer.digest)
            if self.store.archive:  # its stamp will not count once it has been away
                trust.remember(self.store, self.path, as_own=True)
        return status_of(position.summary.get("finish"), closing[-1] if is_sealed else None), position


def check_name(name: str | None) -> None:
    if name is not None and (name in ("", "latest") or not name.isprintable()):
        raise UnspoolError(f"a run cannot be named {name!r}; choose another name")


@contextmanager
def new_run(
    store: Store,
    root: Path,
    header: Event,
    conditions: Event,
    *,
    protection: Protection | None,
    signer: Signer | None = None,
    variables: Mapping[str, str] | None = None,
    has_code: bool = True,
    is_real: bool = False,
) -> Iterator[NewRun]:
    """Inside the block, the run is `running` and its key is held.

    `variables` may hold credentials, beside the environment. A run that `is_real` is no experiment, so it reaches
    a server even if it is killed.
    """
    check_name(header["name"])
    git, settings = checkout.git_state(root) if has_code else None, conditions["settings"]
    known = {"git": git and git.facts, "lock": checkout.lock_file(root), "image": checkout.container_image()}
    known = known if has_code else {}
    named = {**os.environ, **flag_values(header["command"]), **(variables or {})}
    credentials = Credentials(named, settings["secrets"], settings["not_secrets"])
    with holding(protection) as envelope, store.new_run() as (run_id, path):
        first: dict[str, Any] = {"type": "run", "id": run_id, "created": time.time(), "root": str(root), **header}
        events: list[Event] = [
            first | {"unspool": VERSION, "stamp": stamp(store, run_id)},
            {"type": "conditions", "host_prefix": sys.prefix} | {k: v for k, v in known.items() if v} | conditions,
            *([{"type": "patch", "body": git.patch}] if git and git.patch else []),
        ]
        try:
            if is_real:
                store.mark_for_upload(run_id)
            journal = Journal(str(path), RunWriter.create(str(path), envelope), credentials, on_fault=_refuse)
            for event in events:
                journal.add(event)
            journal.close()
        except BaseException:
            path.unlink(missing_ok=True)
            raise
        yield NewRun(run_id, path, git.unchanged_sources if git else [], store, signer)


def _refuse(error: BaseException) -> None:
    raise error
