"""From requests to the inbox, and from the inbox to runs."""

from __future__ import annotations

import logging
import tempfile
from collections import Counter
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from time import monotonic

from unspool.archives.backend import Backend, Viewer
from unspool.archives.inbox import Batch, inbox_of
from unspool.exchange.known import key_of
from unspool.exchange.trace_writer import usable_name, write_trace
from unspool.formats.traces.reader import SURPRISES
from unspool.formats.traces.spans.assembly import assemble
from unspool.formats.traces.spans.span import Span
from unspool.formats.traces.trace import Trace
from unspool.model.errors import RunFileError
from unspool.model.ids import id_from
from unspool.server.problems import RefusedError
from unspool.server.team.monitoring import Meters
from unspool.server.team.otlp import packing
from unspool.store.archive import ConflictError, UnavailableError
from unspool.store.credentials import Credentials
from unspool.store.folder import Store
from unspool.store.keys.policy import project_policy
from unspool.store.settings import load_settings

MAX_WAITING = 2 << 30  # for each project, so that one which floods the inbox shuts no other out

_MEASURED_EVERY = 5.0  # seconds
_log = logging.getLogger("unspool")
_VIEWER = Viewer(name="the OTLP receiver")


class Receiver:
    def __init__(self, backend: Backend, root: Path, quiet: float, meters: Meters) -> None:
        self._backend, self._inbox, self._quiet, self._meters = backend, inbox_of(backend), quiet, meters
        self._policy, self._key = project_policy(root), packing.inbox_key()
        self._sizes: dict[str, tuple[float, int]] = {}
        settings = load_settings(root)
        # The server's environment is not the agent's, and a sender could test guesses against it.
        self._credentials = Credentials({}, settings.secrets, settings.not_secrets)

    def take(self, project: str, spans: list[Span], rejected: int) -> None:
        """Once it returns, the spans are safe."""
        if self._policy.protections and not self._key:
            cause = "runs are encrypted here, and spans would wait for the rest of their trace in the clear"
            raise RefusedError(501, "unavailable", f"{cause}; {packing.MAKE_A_KEY}")
        if spans:
            if self._waiting(project) >= MAX_WAITING:
                cause = f"{MAX_WAITING >> 20} MiB of the project's spans wait to become runs"
                raise RefusedError(429, "too_often", f"{cause}; send these again later")
            self._inbox.add(project, pieces := packing.pack(project, spans, self._credentials.twin(), self._key))
            measured, size = self._sizes[project]
            self._sizes[project] = measured, size + sum(piece.size for piece in pieces)
        self._meters.spans.labels("taken").inc(len(spans))
        self._meters.spans.labels("rejected").inc(rejected)

    def make_runs(self) -> bool:
        """Of some quiet traces; returns whether there were any. One that fails comes up again, and holds up no other.

        A lease that runs out too soon only wastes work, since both copies then arrive at the same id.
        """
        batches, failure = self._inbox.borrow(self._quiet, lease=2 * self._quiet), None
        outcomes: dict[Batch, str] = {}
        for batch in batches:
            try:
                outcomes[batch] = self._make_run(batch)
            except UnavailableError:
                raise
            except Exception as error:
                failure = error
        if outcomes:
            self._inbox.remove(*outcomes)
        for outcome in outcomes.values():
            self._meters.traces.labels(outcome).inc()
        if failure:
            raise failure
        return bool(batches)

    def _waiting(self, project: str) -> int:
        """Measuring reads a row for each piece, so in between this copy adds up what it has taken itself."""
        if project not in self._sizes or monotonic() - self._sizes[project][0] >= _MEASURED_EVERY:
            self._sizes[project] = monotonic(), self._inbox.waiting(project)
        return self._sizes[project][1]

    def _make_run(self, batch: Batch) -> str:
        spans = [span for piece in self._inbox.read(batch) for span in packing.unpack(batch, piece, self._key)]
        if not spans:
            return "repeated"
        run_id, archive = _run_id(batch.trace, spans), self._backend.archive(batch.project, _VIEWER)
        spans.sort(key=lambda span: (span.started or 0, span.id))
        if (found := next((each for _, each in assemble(spans)), None)) is None:
            return "no_agent"
        if archive.version(run_id):
            return "repeated"
        if not isinstance(found, Trace):
            return _unusable(batch, spans, "its shape is that of no convention")
        with tempfile.TemporaryDirectory(prefix="unspool-") as folder:
            try:
                self._write(scratch := Store(folder), found, run_id)
            except SURPRISES as error:
                return _unusable(batch, spans, type(error).__name__)
            try:
                return "stored" if archive.upload(scratch.path_of(run_id)) else "repeated"
            except ConflictError:  # another copy was quicker, and the time of import and the data key differ
                return "repeated"
            except RunFileError as error:
                return _unusable(batch, spans, str(error))

    def _write(self, store: Store, trace: Trace, run_id: str) -> None:
        write_trace(
            store,
            replace(trace, name=usable_name(trace.name)),
            source="OTLP",
            key=key_of(trace, Counter()),
            credentials=self._credentials,
            protection=self._policy.for_run(trace.tags),
            run_id=run_id,
        )


def _run_id(trace: str, spans: list[Span]) -> str:
    """Laid out as any run's id, with a digest in place of chance: the same spans always give the same one."""
    millisecond = min((span.started for span in spans if span.started), default=0) // 1_000_000
    digest = sha256(ascii([trace, sorted({span.id for span in spans})]).encode()).digest()
    return id_from(millisecond, digest)


def _unusable(batch: Batch, spans: list[Span], cause: str) -> str:
    _log.warning("dropped the trace %a of %s, which makes no run: %s", spans[0].trace[:64], batch.project, cause)
    return "unusable"
