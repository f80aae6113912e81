"""Recording each call of an entry point as a run of its own. Nothing that goes wrong here reaches the request."""

from __future__ import annotations

import logging
import os
import re
import sys
import time
import zlib
from _thread import RLock
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any

from unspool.capture import providers, seams
from unspool.capture.environment import peek
from unspool.capture.tools import discovery
from unspool.engine.gate import Gate, Patience
from unspool.engine.project import Project
from unspool.engine.scope import cover_start_up, muted
from unspool.engine.session import Session
from unspool.model.errors import UnspoolError
from unspool.model.version import VERSION
from unspool.service.hosting import command_line
from unspool.service.outside import texts_in, without_fetched_work
from unspool.service.recording.early_names import rebinding
from unspool.service.recording.globals import Globals
from unspool.service.recording.leaving import before_leaving
from unspool.service.recording.pending import Pending, Room
from unspool.service.recording.preamble import Preamble
from unspool.service.recording.safeguards import Safeguards
from unspool.service.recording.writer import Unwritten, Writer
from unspool.service.running import Entry, Running
from unspool.service.values import global_names, is_incomplete, own_modules
from unspool.store.folder import Store
from unspool.store.ids import new_id
from unspool.store.settings import find_root, load_settings

if TYPE_CHECKING:
    from unspool.store.remote.uploader import Uploader

_START_UP_ROOM = 2 << 20
_AT_EXIT = 5.0  # seconds given to the writer
_UPLOADS_AT_EXIT = 2.0
_REQUESTS = ("asgi", "wsgi")
_APP = re.compile(r"([A-Za-z_][\w.]*):[A-Za-z_][\w.]*(\(\))?")
_TRACE = re.compile(r"[0-9a-f]{2}-([0-9a-f]{32})-")
_log = logging.getLogger("unspool")


def start_recorder(file: str | None) -> Recorder | None:
    try:
        return Recorder(file)
    except Exception as error:
        _log.error("recording could not start (%s); the service runs without it", error)
        return None


class Recorder:
    _uploader: Uploader | None

    def __init__(self, file: str | None) -> None:
        root = find_root(os.getcwd())
        self.settings = settings = asdict(chosen := load_settings(root))
        self._safeguards = Safeguards(chosen, root)
        self._rate = _sample_rate(settings["sample_rate"])
        self._project, self._store = Project(str(root), settings["own_packages"]), Store()
        self._new_uploader = _uploaders_for(self._store)
        if file and "-packages/" in file:
            settings["own_packages"].append(file.rpartition("-packages/")[2].partition("/")[0].removesuffix(".py"))
            self._project.adopt(settings["own_packages"][-1])
        variables: dict[str, bool] = {}
        self._globals = Globals(self._project)
        self._preamble = Preamble(self._project, settings, variables, self._globals)
        self._tags = {key: value for key in ("release", "cohort") if (value := peek(f"UNSPOOL_{key.upper()}"))}
        self._directory = os.path.relpath(os.getcwd(), root)
        self._checked: set[str] = set()
        self._app: dict[str, Any] | None = None
        self._begin_process()
        self._start_up = Pending(Room(_START_UP_ROOM), lambda _: self._end_start_up())
        gate = Gate(Patience.OFF, self._project.is_running_in, shares_loops=True)
        self._starting = Session(self._project, gate, journal=self._start_up)
        with rebinding():
            seams.install(settings, [str(self._store.path)], {"exec": _executing}, variables=variables)
        cover_start_up(self._starting)
        providers.catch_up()
        before_leaving(self._leave)
        os.register_at_fork(after_in_child=self._begin_process)
        with muted():  # else no thread is started before the first run, since a server may be about to fork
            if self._store.archive and any(self._store.path.glob("outbox/*")):
                self._uploader = self._new_uploader()

    def counts(self) -> dict[str, Any]:
        writer = self._writer
        counted: dict[str, Any] = (
            {name: writer.counts[name] for name in ("written", "sampled_out", "lost")} if writer else {}
        )
        if uploader := self._uploader:
            counted |= {"uploaded": uploader.uploaded, "waiting": uploader.waiting, "refused": uploader.refused}
            counted |= {"upload_error": uploader.trouble}
        return counted | {"enabled": not (writer and writer.is_switched_off), "buffered_bytes": self._room.used}

    def flush(self, timeout: float) -> bool:
        with muted():
            deadline = time.monotonic() + timeout
            is_written = self._writer is None or self._writer.flush(timeout)
            return is_written and (self._uploader is None or self._uploader.flush(deadline - time.monotonic()))

    def _leave(self) -> None:
        with muted():
            if self._writer:
                self._writer.flush(_AT_EXIT)
            if self._uploader:
                self._uploader.flush(_UPLOADS_AT_EXIT)

    def begin(self, entry: Entry, given: Callable[[Session], Any], trace: str | None = None) -> Running | None:
        with muted():
            try:
                writer = self._writer or self._first_run(entry, given)
            except Exception as error:  # no thread could be started, say; the next call tries again
                _log.error("this call is not recorded (%s)", error)
                return None
            if writer.is_switched_off:
                return None
            pending = Pending(self._room, writer.lost)
            try:
                return self._begin(writer, pending, entry, given, _trace_id(trace))
            except Exception as error:
                pending.fail(error)
                return None

    def _begin(
        self, writer: Writer, pending: Pending, entry: Entry, given: Callable[[Session], Any], trace: str | None
    ) -> Running | None:
        patience = Patience.RECORDING if self.settings["gate"] else Patience.OFF
        session = Session(
            self._project, Gate(patience, self._project.is_running_in, shares_loops=True), journal=pending
        )
        run_id, stored = new_id(), given(session)
        called = {"kind": entry.kind, "name": entry.name, "earlier_runs": next(self._serial), **(self._app or {})}
        header = {"type": "run", "id": run_id, "name": entry.label, "created": time.time(), "entry": called}
        header |= {"root": self._project.root, "cwd": self._directory, "unspool": VERSION}
        # By the trace where there is one, so that services keep the same requests.
        is_sampled = zlib.crc32((trace or run_id).encode()) < self._rate * (1 << 32)
        run = Unwritten(header, pending, stored, self._tags | ({"trace": trace} if trace else {}), is_sampled)
        pending.add({"type": "reading", "source": "machine", "key": "run id", "values": [run_id]})
        if entry.kind not in _REQUESTS and entry.name not in self._checked:
            self._checked.add(entry.name)
            if lost := [name for name, value in stored.items() if is_incomplete(value)]:
                _log.warning("%s may not replay, as its argument %s cannot be stored in full", entry.name, lost[0])
        pending.reserve(_size_of(stored))
        self._globals.note_changes(pending)
        if pending.is_lost:
            return None
        running = Running(session, run_id, partial(self._ended, writer, run))
        running.tags = run.tags
        writer.begun(run)
        return running

    def _ended(self, writer: Writer, run: Unwritten, running: Running) -> None:
        run.is_wanted |= running.failed or "flagged" in run.tags
        run.ending = {"type": "exit", "status": int(running.failed), "at": running.session.elapsed()}
        writer.ended(run)

    def _begin_process(self) -> None:
        """A forked worker has none of its parent's threads or runs."""
        self._writer: Writer | None = None
        self._uploader = None
        self._room, self._serial, self._lock = Room(int(self.settings["max_buffer_mb"] * 1e6)), count(), RLock()

    def _first_run(self, entry: Entry, given: Callable[[Session], Any]) -> Writer:
        with self._lock:
            if self._writer is None:
                self._end_start_up()
                texts = self._globals.first_callers = [] if entry.kind in _REQUESTS else texts_in(given(self._starting))
                self._preamble.start_up += without_fetched_work(self._start_up.take()[0], texts)
                discovery.resolve_now(self.settings["tools"])
                self._app = self._find_app()
                self._uploader = self._uploader or self._new_uploader()
                self._writer = Writer(self._store, self._room, self._preamble, self._safeguards, self._uploader)
            return self._writer

    def _end_start_up(self) -> None:
        self._starting.active = False

    def _find_app(self) -> dict[str, Any]:
        """How a replay gets the service started: the app that the server was given, or else one that a module holds."""
        named = (word for word in command_line() if _APP.fullmatch(word) and word.partition(":")[0] in sys.modules)
        modules = own_modules(self._project)
        apps = (value for _, held in modules for value in list(held.values()) if _is_an_app(value))
        app = next(named, None) or next((name for each in apps for name in global_names(self._project, each)), None)
        script = next((held.get("__file__") for name, held in modules if name == "__main__"), None)
        found: dict[str, Any] = {"app": app, "script": script and self._project.portable(script)}
        found |= {"package": sys.modules["__main__"].__package__, "factory": "--factory" in command_line()}
        return {name: value for name, value in found.items() if value}


def _uploaders_for(store: Store) -> Callable[[], Uploader | None]:
    if not store.archive:
        return lambda: None
    from unspool.store.remote.uploader import Uploader, spool_limit

    return partial(Uploader, store, spool_limit(), partial(_log.warning, "%s"), muted)


def _is_an_app(value: Any) -> bool:
    return any(cls.__name__ in ("Starlette", "Middleware", "Litestar", "Quart", "Flask") for cls in type(value).__mro__)


def _executing(code: Any) -> None:
    if getattr(code, "co_name", "") == "<module>" and "-packages/" not in code.co_filename:
        discovery.note_new_module()


def _sample_rate(configured: float) -> float:
    text = peek("UNSPOOL_SAMPLE_RATE")
    if text and not (re.fullmatch(r"\d*\.?\d+", text) and float(text) <= 1):
        raise UnspoolError(f"UNSPOOL_SAMPLE_RATE cannot be {text!r}; make it a number from 0 to 1")
    return float(text) if text else configured


def _trace_id(header: str | None) -> str | None:
    """From a W3C `traceparent`, or else from OpenTelemetry's current span."""
    if found := _TRACE.match(header or ""):
        return found[1]
    tracing = sys.modules.get("opentelemetry.trace")
    number = tracing.get_current_span().get_span_context().trace_id if tracing else 0
    return f"{number:032x}" if number else None


def _size_of(stored: Any) -> int:
    if isinstance(stored, dict | list):
        return 100 + sum(map(_size_of, stored.values() if isinstance(stored, dict) else stored))
    return len(stored) if isinstance(stored, str) else 30
