"""Copying runs from one store to another, byte for byte, with their notes and holds."""

from __future__ import annotations

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from time import sleep

from unspool.analysis.views import Printable
from unspool.archives.admission import unnamed
from unspool.archives.backend import Viewer, open_backend
from unspool.archives.folder import FolderArchive
from unspool.archives.grants import DEFAULT_PROJECT, check_project
from unspool.archives.receipts import Receipts
from unspool.model.errors import UnspoolError
from unspool.store.access_log import current_user
from unspool.store.archive import Archive, Json, Query, UnavailableError, is_plain_id
from unspool.store.mirror import every_run
from unspool.store.remote.client import DeniedError, Server
from unspool.store.remote.uploader import pauses

_AT_A_TIME = 100  # runs in one entry of the access log, and in one hold
_TRIES = 6  # which span about five seconds


@dataclass(kw_only=True)
class Copied(Printable):
    """`left` gives the reason for each run that was not copied, and `stopped` why the rest were not tried.

    `holds` has the target's new holds, and `unheld` the source's hold on each run that has none like it in the target.
    """

    source: str
    target: str
    copied: int = 0
    already_there: int = 0
    left: dict[str, str] = field(default_factory=dict)
    holds: list[str] = field(default_factory=list)
    unheld: dict[str, str] = field(default_factory=dict)
    stopped: str | None = None

    @property
    def ok(self) -> bool:
        return not (self.left or self.unheld or self.stopped)


def is_a_server(address: str) -> bool:
    return address.startswith(("http://", "https://"))


@contextmanager
def archive_at(address: str, project: str | None, token: str | None) -> Iterator[Archive]:
    """A server, a `postgresql://` back end or a folder."""
    if project is not None:
        check_project(project)
    if is_a_server(address):
        yield Server(address, token, project)
        return
    with open_backend(address) as backend:
        archive = backend.archive(project or DEFAULT_PROJECT, Viewer(name=current_user()))
        archive.location = backend.location + f" (project {project})" * bool(project)
        yield archive


def copy_runs(
    source: Archive,
    target: Archive,
    runs: Sequence[str] | Query,
    *,
    redacted: bool = False,
    workers: int = 4,
    progress: Callable[[Copied], object] = lambda _: None,
) -> Copied:
    """`redacted` allows for a source that gives only redacted copies."""
    if isinstance(source, Server) and not source.can("originals") and not redacted:
        raise UnspoolError(
            f"{source.location} gives the role {source.role} only redacted copies, which would take the ids of the"
            " originals; use the token of an engineer or admin, or add --allow-redacted if those never go to the target"
        )
    if isinstance(target, Server):
        target.require("upload", "copying runs to it")
    copier, lines = _Copier(source, target), _chosen(source, runs)
    with ThreadPoolExecutor(workers) as pool, tempfile.TemporaryDirectory(prefix="unspool-") as folder:
        try:
            while not copier.done.stopped and (batch := list(islice(lines, _AT_A_TIME))):
                copier.take(batch, pool, Path(folder), progress)
        except (UnavailableError, DeniedError) as error:
            if not (copier.done.copied or copier.done.already_there):
                raise
            copier.done.stopped = str(error)
    return copier.done


def _chosen(source: Archive, runs: Sequence[str] | Query) -> Iterator[Json]:
    if isinstance(runs, Query):
        # A folder reads all its names for each page, and may have some that sort unlike ids.
        return iter(source.runs(runs)) if isinstance(source, FolderArchive) else every_run(source, runs)
    ids = dict.fromkeys(source.find(run)[0] for run in runs)
    return (line for run_id in ids for line in source.runs(Query(prefix=run_id)) if line["id"] == run_id)


class _Copier:
    def __init__(self, source: Archive, target: Archive) -> None:
        self.done = Copied(source=source.location, target=target.location)
        self._source, self._target, self._receipts = source, target, Receipts(source, target)
        self._may_be_held = True
        with suppress(DeniedError):  # an engineer may only ask run by run
            self._may_be_held = bool(source.holds())

    def take(self, lines: list[Json], pool: ThreadPoolExecutor, folder: Path, tell: Callable[[Copied], object]) -> None:
        done, new, held = self.done, [], defaultdict[str, list[str]](list)
        futures = {line["id"]: pool.submit(self._copy, line, folder) for line in lines}
        try:
            for run_id, future in futures.items():
                try:
                    if future.cancelled():
                        continue
                    is_new, reasons = future.result()
                except (UnavailableError, DeniedError) as error:
                    done.stopped = str(error)
                    for each in futures.values():
                        each.cancel()
                except UnspoolError as error:
                    done.left[run_id] = str(error)
                else:
                    new += [run_id] * is_new
                    done.copied, done.already_there = done.copied + is_new, done.already_there + (not is_new)
                    for reason in reasons:
                        held[reason].append(run_id)
                tell(done)
        finally:
            for each in futures.values():
                each.cancel()
            for reason, run_ids in held.items():
                self._hold(reason, run_ids)
            if new and not isinstance(self._source, Server):  # which has logged each download
                with suppress(UnavailableError, OSError):  # a backup on a read-only disk must be restorable
                    self._source.log("export", new, {"format": "copy"})

    def _copy(self, line: Json, folder: Path) -> tuple[bool, set[str]]:
        """Whether it is new to the target, and the reasons of the holds on it."""
        if line["status"] == "running":
            raise UnspoolError("it is still being recorded; copy it once it has ended")
        if not is_plain_id(run_id := line["id"]):
            raise UnspoolError("its file is not named by its id; bring it in with `unspool import`")
        path = folder / run_id
        for pause in islice(pauses(), _TRIES - 1):
            try:
                return self._transfer(run_id, path)
            except UnavailableError:
                sleep(pause)
        return self._transfer(run_id, path)

    def _transfer(self, run_id: str, path: Path) -> tuple[bool, set[str]]:
        try:
            holds = self._source.holds(run_id) if self._may_be_held else []
            # A viewer is not told the reason.
            reasons = {hold["reason"] or f"the hold {hold['id']} of {self._source.location}" for hold in holds}
            if self._receipts.has(run_id, version := self._receipts.source_version(run_id)):
                return False, reasons
            with unnamed(path):
                is_new = self._target.upload(path, self._source.download(run_id, path))
            with suppress(UnspoolError):  # it has arrived, and another try would count it as already there
                self._receipts.add(run_id, version)
            return is_new, reasons
        finally:
            path.unlink(missing_ok=True)

    def _hold(self, reason: str, run_ids: list[str]) -> None:
        """By their ids: a hold by tag would cover runs of the target's own, too."""
        lacking = run_ids
        try:
            lacking = [run for run in run_ids if all(hold["reason"] != reason for hold in self._target.holds(run))]
            if lacking:
                self.done.holds.append(self._target.hold(reason, lacking, {})["id"])
        except UnspoolError as error:
            self.done.unheld |= dict.fromkeys(lacking, f"held in the source for {reason!r}, but {error}")
