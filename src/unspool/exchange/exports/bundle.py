"""`.spool`: a run file that needs nothing else."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from unspool.exchange.exports.outgoing import Outgoing
from unspool.model.run import Event
from unspool.store.keys.data_key import Envelope, Protection
from unspool.store.writer import RunWriter


def write_bundle(run: Outgoing, out: BinaryIO) -> None:
    with tempfile.TemporaryDirectory(prefix="unspool-") as folder:
        path = Path(folder, "bundle")
        write_run_file(path, run.events(), sealed=run.sealed, protection=run.protection)
        with path.open("rb") as file:
            shutil.copyfileobj(file, out)


def write_run_file(
    path: Path, events: Iterable[Event], *, sealed: bool, protection: Protection | Envelope | None = None
) -> None:
    """A run that had no seal gets none: a seal says that nothing was lost at the end."""
    writer = RunWriter.create(str(path), protection)
    try:
        writer.write(events)
        if sealed:
            writer.seal(sync=False)
    finally:
        writer.close()
