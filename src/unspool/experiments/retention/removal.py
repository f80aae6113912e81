"""Taking runs out of the store with all that lies beside them. Call these under the maintenance lock.

One renaming takes a run out. The renamed file goes last, so that it tells the next command what a killed one had begun.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from unspool.model.errors import UnspoolError
from unspool.store import catalog
from unspool.store.files import sync, try_lock
from unspool.store.folder import SUFFIX, Store
from unspool.store.notes import notes_path
from unspool.store.results import unquote_runs

REDACTING = "redacting"
UPLOADING = ".uploading-"  # how the draft of an upload begins
_REMOVING = "removing"
_OTHERS_DRAFTS = ("importing", "rewriting")


def beside(store: Store, run_id: str, ending: str) -> Path:
    return Path(f"{store.path_of(run_id)}.{ending}")


def take_out(store: Store, run_ids: Collection[str]) -> None:
    """Follow it with `clear_away`."""
    for run_id in run_ids:
        store.path_of(run_id).replace(beside(store, run_id, _REMOVING))
    sync(store.path / "runs")


def clear_away(store: Store) -> None:
    """Remove what is left of the runs that were taken out, and the drafts of killed commands."""
    runs, gone, markers = store.path / "runs", set[str](), list[Path]()
    for name in os.listdir(runs):
        run_id, found, ending = name.rpartition(f"{SUFFIX}.")
        if name.startswith(".importing-"):  # an import takes the same lock
            shutil.rmtree(runs / name)
        elif name.startswith(UPLOADING):
            _remove_unless_locked(runs / name)
        elif found and ending == _REMOVING:
            markers.append(runs / name)
            gone |= set() if store.has(run_id) else {run_id}  # else it has been imported again
        elif found and (ending == REDACTING or (ending in _OTHERS_DRAFTS and _is_abandoned(store, run_id))):
            (runs / name).unlink(missing_ok=True)
    if gone:
        _remove_beside(store, gone)
    for marker in markers:
        marker.unlink()
    if markers:
        sync(runs)


def forget_quotes(store: Store, run_ids: Collection[str]) -> None:
    """Where the store repeats what these runs say."""
    unquote_runs(store, run_ids)
    catalog.forget(store, run_ids)


def remove_notes(store: Store, run_ids: Collection[str]) -> None:
    if (store.path / "notes").is_dir():
        for run_id in run_ids:
            Path(f"{notes_path(store, run_id)}.rewriting").unlink(missing_ok=True)
            notes_path(store, run_id).unlink(missing_ok=True)
        sync(store.path / "notes")


@contextmanager
def explaining_failures(store: Store) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnspoolError(
            f"cannot change {error.filename or store.path} ({error.strerror}); mend that, and run the command again"
        ) from None


def _remove_beside(store: Store, run_ids: Collection[str]) -> None:
    remove_notes(store, run_ids)
    forget_quotes(store, run_ids)
    for run_id in run_ids:
        (store.path / "running" / run_id).unlink(missing_ok=True)
        if (job := store.path / "running" / f"{run_id}.job").is_dir():
            shutil.rmtree(job)


def _remove_unless_locked(draft: Path) -> None:
    """An upload does not take the maintenance lock. It locks its own draft, before the first byte."""
    with suppress(FileNotFoundError), draft.open("rb") as file:
        if file.read(1) and try_lock(file.fileno()):
            draft.unlink()


def _is_abandoned(store: Store, run_id: str) -> bool:
    return not store.is_running(run_id) and not store.has(run_id)
