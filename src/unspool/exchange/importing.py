"""Importing files and folders. What is refused is reported, and costs nothing else."""

from __future__ import annotations

import fcntl
import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

from unspool.analysis.views import Printable
from unspool.exchange.decoding.files import UNKNOWN
from unspool.exchange.known import Known, key_of
from unspool.exchange.routing import NO_TRACE, read_file, surprise
from unspool.exchange.trace_writer import usable_name, write_trace
from unspool.experiments.new_run import check_name
from unspool.formats.traces.pieces import Piece, Pool
from unspool.formats.traces.reader import SURPRISES, Fault, OwnRun
from unspool.formats.traces.trace import Trace
from unspool.model.errors import UnspoolError
from unspool.store import mirror
from unspool.store.credentials import Credentials
from unspool.store.folder import Store
from unspool.store.keys.policy import project_policy
from unspool.store.settings import find_root, load_settings
from unspool.store.tags import change_tags, check_tags

Source = str | os.PathLike[str] | IO[bytes]

_ENDINGS = (".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".pb", ".binpb", ".protobuf", ".bin", ".otlp", ".spool")


@dataclass(frozen=True, kw_only=True)
class Refusal(Printable):
    """A file, or the record at a `place` in it, that was not imported."""

    file: str
    place: str
    cause: str

    def __str__(self) -> str:
        return f"{self.file}{', ' * bool(self.place)}{self.place}: {self.cause}"


@dataclass(frozen=True, kw_only=True)
class Imported(Printable):
    """`runs` has the id of each trace, in the order read, spans last. The store had those in `already_there` before.

    `versions` maps a new run to an earlier one that is another export of the same trace.
    `skipped` lists the files in a folder that are no traces.
    """

    runs: list[str] = field(default_factory=list)
    already_there: list[str] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)
    refused: list[Refusal] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


def import_runs(
    *sources: Source,
    name: str | None = None,
    tags: Mapping[str, str] | None = None,
    store: str | os.PathLike[str] | None = None,
) -> Imported:
    """Store the traces in these files, folders or open binary files as runs. It raises only if there is none."""
    done = Importer(Store(store), name, tags).run(sources)
    if not done.runs:
        raise nothing_imported(done)
    return done


def nothing_imported(done: Imported) -> UnspoolError:
    if not done.refused:
        return UnspoolError("no file there holds a trace; give the files by name, to hear why each is refused")
    more = f" (and {len(done.refused) - 1:,} more refused)" * (len(done.refused) > 1)
    return UnspoolError(f"cannot import {done.refused[0]}{more}")


class Importer:
    """`progress` is called often, with the file being read and the number of runs so far."""

    def __init__(
        self,
        store: Store,
        name: str | None,
        tags: Mapping[str, str] | None,
        progress: Callable[[str, int], None] = lambda file, runs: None,
    ) -> None:
        check_name(name)
        check_tags(tags or {})
        settings = load_settings(root := find_root(os.getcwd()))
        self._policy = project_policy(root)
        self._credentials = Credentials(os.environ, settings.secrets, settings.not_secrets)
        self._store, self._name, self._tags, self._progress = store, name, dict(tags or {}), progress
        self._done, self._listed = Imported(), set[str]()
        self._known: Known | None = None
        self._lock: int | None = None
        self._pools: dict[Callable[[], Pool], Pool] = {}

    def run(self, sources: Iterable[Source]) -> Imported:
        try:
            for source in sources:
                if not isinstance(source, str | os.PathLike):
                    self._file(source, str(getattr(source, "name", "<stream>")))
                elif os.path.isdir(source):
                    self._folder(os.fspath(source))
                else:
                    self._path(os.fspath(source))
            for pool in self._pools.values():
                self._take_joined(pool.finish())
        finally:
            if self._lock is not None:
                os.close(self._lock)
        had = set(self._done.already_there)
        if new := [run_id for run_id in self._done.runs if run_id not in had]:
            self._store.send(new, keep=True)
        return self._done

    def _folder(self, folder: str) -> None:
        done, store = self._done, os.path.realpath(self._store.path)
        for path, inner, names in os.walk(folder, onerror=lambda error: self._cannot_open(error.filename, error)):
            inner[:] = sorted(n for n in inner if n[0] != "." and os.path.realpath(os.path.join(path, n)) != store)
            for file in (os.path.join(path, name) for name in sorted(names) if name[0] != "."):
                if not (file.lower().removesuffix(".gz").endswith(_ENDINGS) and os.path.isfile(file)):
                    done.skipped.append(file)
                    continue
                before = len(done.refused)
                if not self._path(file) and all(each.cause in (UNKNOWN, NO_TRACE) for each in done.refused[before:]):
                    del done.refused[before:]
                    done.skipped.append(file)

    def _path(self, path: str) -> int:
        with self._opened(path) as file:
            return self._file(file, path) if file else 0

    @contextmanager
    def _opened(self, path: str) -> Iterator[IO[bytes] | None]:
        """Only a failure to open it is the file's fault. One while writing is the store's, and ends the import."""
        try:
            file = open(path, "rb")
        except OSError as error:
            self._cannot_open(path, error)
            yield None
            return
        with file:
            yield file

    def _cannot_open(self, path: str, error: OSError) -> None:
        self._refuse(path, Fault("", f"it cannot be opened ({error.strerror}); check the path"))

    def _refuse(self, file: str, fault: Fault) -> None:
        self._done.refused.append(Refusal(file=file, place=fault.place, cause=fault.cause))

    def _file(self, file: IO[bytes], path: str) -> int:
        """How many runs it holds."""
        runs, before, seen = 0, len(self._done.refused), Counter[str]()

        def report() -> None:
            self._progress(path, len(self._done.runs))

        for found in read_file(file, report):
            if isinstance(found, Fault):
                self._refuse(path, found)
                continue
            try:
                if isinstance(found, Piece):
                    self._take_joined(self._pools.setdefault(found.pool, found.pool()).add(path, found.content))
                else:
                    self._take(found, path, seen)
                runs += 1
            except SURPRISES as error:
                self._refuse(path, Fault("" if isinstance(found, Piece) else found.place, surprise(error)))
            report()
        if not runs and len(self._done.refused) == before:
            self._refuse(path, Fault("", NO_TRACE))
        return runs

    def _take_joined(self, joined: Iterable[tuple[str, Trace | Fault]]) -> None:
        for path, found in joined:
            if isinstance(found, Fault):
                self._refuse(path, found)
                continue
            try:
                self._take(found, path, Counter())
            except SURPRISES as error:
                self._refuse(path, Fault(found.place, surprise(error)))
            self._progress(path, len(self._done.runs))

    def _take(self, found: Trace | OwnRun, path: str, seen: Counter[str]) -> None:
        known = self._known_runs()
        if isinstance(found, Trace):
            key = key_of(found, seen)
            run_id, is_new = (had, False) if (had := known.run_of(key)) else self._write(found, path, key, known)
        else:
            name = self._name and self._credentials.twin().variable("", self._name)
            try:
                run_id, is_new = self._put(found, name, known)
            except UnspoolError as error:
                self._refuse(path, Fault(found.place, str(error)))
                return
        if self._tags and not (is_new and isinstance(found, Trace)):
            hidden = {key: self._credentials.twin().variable(key, value) for key, value in self._tags.items()}
            change_tags(self._store, run_id, hidden)
        if is_new:
            self._store.mark_for_upload(run_id)
        if run_id not in self._listed:
            self._listed.add(run_id)
            self._done.runs.append(run_id)
            if not is_new:
                self._done.already_there.append(run_id)

    def _put(self, found: OwnRun, name: str | None, known: Known) -> tuple[str, bool]:
        """An export's id is known only once it is put. If the mirror was wrong about that id, it is put again."""
        run_id, is_new = found.put(self._store.path, name)
        if (is_new or mirror.is_fetched(self._store, run_id)) and known.is_there(run_id) is is_new:
            mirror.drop(self._store, run_id)
            if is_new:
                self._store.resolve(run_id)
            return found.put(self._store.path, name)
        return run_id, is_new

    def _write(self, trace: Trace, path: str, key: str, known: Known) -> tuple[str, bool]:
        is_file = not trace.place and os.path.isfile(path)
        stem = os.path.splitext(os.path.basename(path).removesuffix(".gz"))[0] if is_file else ""
        trace = replace(trace, name=self._name or usable_name(trace.name or stem), tags=trace.tags | self._tags)
        source = os.path.basename(path) + f", {trace.place}" * bool(trace.place)
        run_id = known.by_key[key] = write_trace(
            self._store,
            trace,
            source=source,
            key=key,
            credentials=self._credentials,
            protection=self._policy.for_run(trace.tags),
        )
        if twin := known.twin_of(run_id, key):
            mirror.drop(self._store, run_id)
            known.by_key[key] = twin
            return twin, False
        if trace.id:
            if earlier := known.by_trace.get((trace.format, trace.id)):
                self._done.versions[run_id] = earlier
            known.by_trace[trace.format, trace.id] = run_id
        return run_id, True

    def _known_runs(self) -> Known:
        """Imports into one store take turns, or both would store the same trace."""
        if self._known is None:
            self._lock = os.open(self._store.folder("runs"), os.O_RDONLY)
            with suppress(OSError):  # a file system without locks
                fcntl.flock(self._lock, fcntl.LOCK_EX)
                _remove_drafts(self._store.folder("runs"))
            self._known = Known(self._store)
        return self._known


def _remove_drafts(runs: Path) -> None:
    """Those of an import that was killed. No other is at work while we hold the lock."""
    for draft in [*runs.glob("*.spool.importing"), *runs.glob(".importing-*")]:
        shutil.rmtree(draft) if draft.is_dir() else draft.unlink()
