"""Knowing a trace again, however its file was saved. A run's header holds its key, so no index can go stale."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields
from datetime import timedelta
from hashlib import sha256
from typing import Any

from unspool.analysis.runs import identity
from unspool.formats import loose
from unspool.formats.traces.times import TIME_FIELDS, epoch
from unspool.formats.traces.trace import ABSENT, Trace, TraceStep
from unspool.model.errors import RunFileError, UnspoolError
from unspool.store.archive import Query
from unspool.store.folder import Store
from unspool.store.mirror import is_fetched
from unspool.store.reader import RunFile

_SLACK = timedelta(milliseconds=2)  # exports round times in different ways


class Known:
    """The runs that a store has imported."""

    def __init__(self, store: Store) -> None:
        self._store, self._server = store, store.archive
        self.by_key: dict[str, str] = {}
        self.by_trace: dict[tuple[str, str], str] = {}  # the newest, by the format and the source's id
        for run_id in reversed(store.ids()):
            with suppress(RunFileError, OSError), RunFile(store.path_of(run_id)) as file:
                header = file.header()
                if (imported := loose.table(header.get("imported"))) and not header.get("fork"):
                    self.by_key[loose.text(imported.get("key"))] = run_id
                    self.by_trace[loose.text(imported.get("format")), loose.text(imported.get("trace"))] = run_id

    def run_of(self, key: str) -> str | None:
        if (run_id := self.by_key.get(key)) and is_fetched(self._store, run_id) and self.is_there(run_id) is False:
            return None
        return run_id

    def is_there(self, run_id: str) -> bool | None:
        """On the server. None if it cannot be asked."""
        with self._asking():
            return None if self._server is None else self._server.version(run_id) is not None
        return None

    def twin_of(self, run_id: str, key: str) -> str | None:
        """The server's run of the same trace as this new one. It is sought by the trace's time, or else its name."""
        if not self._server:
            return None
        with suppress(RunFileError), RunFile(self._store.path_of(run_id)) as file, self._asking():
            ours = identity(file.header())
            if ours["imported"]["dated"] and (began := ours["created"]):
                query = Query(since=began - _SLACK, until=began + _SLACK)
            elif ours["name"]:
                query = Query(name=ours["name"])
            else:
                return None
            for line in self._server.runs(query):
                if line["imported"] and line["imported"]["trace"] == ours["imported"]["trace"]:
                    with suppress(RunFileError), RunFile(self._store.resolve(line["id"])) as other:
                        if loose.table(other.header().get("imported")).get("key") == key:
                            return str(line["id"])
        return None

    @contextmanager
    def _asking(self) -> Iterator[None]:
        """A server that is away, or lets this role only write, is asked no more."""
        try:
            yield
        except UnspoolError:
            self._server = None


def key_of(trace: Trace, earlier: Counter[str]) -> str:
    """`earlier` counts the traces before it in its file: equal ones with no id of their own are still several."""
    content = trace.content
    if content is None:
        # Where there is an id, times are left out: exports round them in different ways.
        left_out = ("format", "place", "steps", *(("started", "ended") if trace.id else ()))
        steps = [_digest(_fields(step, left_out)) for step in trace.steps]
        content = [_fields(trace, left_out), sorted(steps) if trace.id else steps]
    key = _digest([trace.id, content])
    earlier[key] += trace.id is None
    return key if earlier[key] < 2 else f"{key}-{earlier[key]}"


def _fields(value: Trace | TraceStep, left_out: tuple[str, ...]) -> dict[str, Any]:
    return {each.name: getattr(value, each.name) for each in fields(value) if each.name not in left_out}


def _digest(value: Any) -> str:
    return sha256(json.dumps(_canonical(value), sort_keys=True).encode()).hexdigest()[:32]


def _canonical(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            str(key): round(at, 3) if key in TIME_FIELDS and (at := epoch(item)) else _canonical(item)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [item if type(item) is str else _canonical(item) for item in value]
    if isinstance(value, float) and value.is_integer():  # as JavaScript and jq write it
        return int(value)
    if isinstance(value, bytes):
        return sha256(value).hexdigest()
    return {"": "absent"} if value is ABSENT else value
