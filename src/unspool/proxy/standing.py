"""A proxy that stays up, and sorts the requests of whatever clients come into runs."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from time import monotonic
from urllib.parse import urlsplit

from unspool.experiments.record import Recorded
from unspool.model.errors import UnspoolError
from unspool.proxy.recording import OpenRun, Setup, traffic_into
from unspool.proxy.server import Proxy
from unspool.proxy.traffic import Traffic
from unspool.store.credentials import Credentials
from unspool.store.journal import Journal
from unspool.store.remote.uploader import Uploader, spool_limit
from unspool.store.writer import Position, RunWriter

_TICK = 0.1
_AT_EXIT = 2.0  # seconds given to uploads


@dataclass
class _Group:
    """Requests that belong together. `run` is None if the store failed: they then pass unrecorded."""

    run: OpenRun | None
    traffic: Traffic
    requests: int = 0
    quiet_since: float = 0.0
    lasted: float = 0.0


class Standing:
    """Requests with one name, or with none, are one run until they have paused for `idle` seconds."""

    def __init__(
        self,
        port: int,
        upstreams: Mapping[str, str],
        tags: Mapping[str, str],
        idle: float,
        *,
        recorded: Callable[[Recorded], object],
        warn: Callable[[str], object],
    ) -> None:
        self._setup, self._tags, self._idle, self._recorded, self._warn = Setup(upstreams), tags, idle, recorded, warn
        self._setup.store.folder("runs")
        self.proxy = Proxy(self._setup.upstreams, port)
        for name, url in self.proxy.upstreams.items():
            if urlsplit(url).netloc.lower() in self.proxy.hosts:
                self.proxy.server_close()
                raise UnspoolError(
                    f"the upstream {name} is this proxy itself; give the real one as --upstream {name}=URL"
                )
        self._groups: dict[str | None, _Group] = {}
        self._lock = threading.Lock()
        self._uploader = Uploader(self._setup.store, spool_limit(), warn) if self._setup.store.archive else None

    def serve(self, should_stop: Callable[[], bool]) -> None:
        pause = threading.Event()
        try:
            with self.proxy, self.proxy.serving(self._traffic_for):
                while not should_stop():
                    pause.wait(_TICK)
                    self._close(lambda group: not group.requests and monotonic() - group.quiet_since > self._idle)
        finally:
            self._close(lambda _: True)
            if self._uploader and not self._uploader.flush(_AT_EXIT):
                self._setup.store.send([])

    @contextmanager
    def _traffic_for(self, name: str | None) -> Iterator[Traffic]:
        with self._lock:
            group = self._groups[name] = self._groups.get(name) or self._open(name)
            group.requests += 1
        try:
            yield group.traffic
        finally:
            with self._lock:
                group.requests -= 1
                group.quiet_since, group.lasted = monotonic(), group.traffic.session.elapsed()

    def _open(self, name: str | None) -> _Group:
        facts = {"upstreams": self.proxy.upstreams, "port": self.proxy.port, "standing": True}
        try:
            if self._uploader:
                self._uploader.check_room()
            run = OpenRun(self._setup, name, self._tags, [], facts)
        except (OSError, UnspoolError) as error:
            self._warn(f"a run passes unrecorded: {error}")
            nowhere = Journal(os.devnull, RunWriter(-1, Position()), Credentials({}))
            nowhere.open = False
            return _Group(None, traffic_into(nowhere, self._setup.root))
        return _Group(run, run.traffic)

    def _close(self, is_over: Callable[[_Group], bool]) -> None:
        with self._lock:
            over = [self._groups.pop(name) for name, group in list(self._groups.items()) if is_over(group)]
        for group in over:
            if group.run and group.requests:  # stopped in mid-answer: with no `finish`, the run is incomplete
                group.run.journal.close()
            if group.run:
                self._recorded(done := group.run.close(0, None if group.requests else group.lasted))
                if self._uploader:
                    self._uploader.take(done.id)
