"""The one thread that touches the store. However slow that is, no request waits for it."""

from __future__ import annotations

import logging
import os
from _queue import Empty, SimpleQueue
from _thread import allocate_lock, start_new_thread
from base64 import b64decode, b64encode
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from time import monotonic
from typing import TYPE_CHECKING, Any

from unspool.engine.scope import muted
from unspool.model.run import Event
from unspool.service.recording.pending import Pending, Room
from unspool.service.recording.preamble import Preamble
from unspool.service.recording.safeguards import Safeguards
from unspool.store.credentials import Credentials
from unspool.store.folder import Store
from unspool.store.journal import Journal
from unspool.store.secret_rules import looks_random
from unspool.store.stamps import stamp
from unspool.store.tags import change_tags
from unspool.store.writer import RunWriter, encode_json

if TYPE_CHECKING:
    from unspool.store.remote.uploader import Uploader

_TICK = 0.5
_LONG_RUN = 5.0  # seconds after which a run's entries are written as it goes, so that a kill leaves them
_LARGE_RUN = 1 << 20  # and likewise bytes
_MAX_OPEN = 32  # such runs, since each takes two of the service's descriptors
_LOG_EVERY = 60.0
_log = logging.getLogger("unspool")


@dataclass(eq=False)
class Unwritten:
    """A run on its way to the store. `header` lacks its tags, which may change until it ends."""

    header: Event
    pending: Pending
    input: Any
    tags: dict[str, str]
    is_wanted: bool
    ending: Event | None = None
    journal: Journal | None = None
    files: ExitStack = field(default_factory=ExitStack)
    written_tags: dict[str, str] = field(default_factory=dict)


class Writer:
    def __init__(
        self, store: Store, room: Room, preamble: Preamble, safeguards: Safeguards, uploader: Uploader | None
    ) -> None:
        self.counts = Counter[str]()
        self.is_switched_off = os.path.exists(store.path / "off")
        self._store, self._room, self._preamble = store, room, preamble
        self._safeguards, self._uploader = safeguards, uploader
        self._running: set[Unwritten] = set()
        self._queue: SimpleQueue[Any] = SimpleQueue()
        self._logged, self._open = -_LOG_EVERY, 0
        start_new_thread(self._work, ())

    def begun(self, run: Unwritten) -> None:
        self._running.add(run)

    def ended(self, run: Unwritten) -> None:
        self._running.discard(run)
        if run.pending.is_lost and run.journal is None:
            return  # it must not wait in a queue that nobody may be serving
        self._queue.put(run)

    def lost(self, cause: str) -> None:
        """Any thread may call this, since the writer's own may be stuck."""
        self.counts["lost"] += 1
        if monotonic() - self._logged >= _LOG_EVERY:
            self._logged = monotonic()
            with muted():
                _log.warning("a run was lost (%s); %d so far in this process", cause, self.counts["lost"])

    def flush(self, timeout: float) -> bool:
        done = allocate_lock()
        done.acquire()
        self._queue.put(done)
        return done.acquire(timeout=timeout)

    def _work(self) -> None:
        looked = monotonic()
        with muted():
            while True:
                with suppress(Empty):
                    item = self._queue.get(timeout=_TICK)
                    self._write(item, final=True) if isinstance(item, Unwritten) else item.release()
                    del item
                if monotonic() - looked >= _TICK:
                    looked = monotonic()
                    self.is_switched_off = os.path.exists(self._store.path / "off")
                    self._write_long_runs()

    def _write_long_runs(self) -> None:
        for run in list(self._running):
            pending = run.pending
            is_due = pending.size > _LARGE_RUN or monotonic() - pending.since > (_TICK if run.journal else _LONG_RUN)
            if pending.size and is_due and (run.journal or self._open < _MAX_OPEN):
                self._write(run, final=False)

    def _write(self, run: Unwritten, *, final: bool) -> None:
        entries, size = run.pending.take()
        try:
            if not run.pending.is_lost and (run.is_wanted or not final):
                journal = run.journal or self._begin_file(run)
                for method, args, kwargs in entries:
                    getattr(journal, method)(*args, **kwargs)
                if final and run.ending:
                    journal.add(run.ending)
                journal.seal() if final else journal.flush()
            if final:
                self._close(run)
        except Exception as error:
            run.pending.fail(error)
            with suppress(Exception):
                self._close(run)
        finally:
            self._room.take(-size)

    def _begin_file(self, run: Unwritten) -> Journal:
        run_id = run.header["id"]
        if self._uploader:
            self._uploader.check_room()
        _, path = run.files.enter_context(self._store.new_run(run_id))
        self._store.mark_for_upload(run_id)
        credentials = self._preamble.credentials()
        run.written_tags = dict(run.tags)
        writer = RunWriter.create(str(path), self._safeguards.begin(run.written_tags, run.files))
        journal = run.journal = Journal(str(path), writer, credentials, on_fault=run.pending.fail)
        journal.writes_each_step, self._open = False, self._open + 1
        run.files.callback(journal.close)
        # Before anything is written, so that the request's own credentials need no purge.
        given = _without_credentials(run.input, credentials)
        learnt = credentials.take_learnt()
        run.input = None
        header = run.header | {"tags": run.written_tags, "stamp": stamp(self._store, run_id)}
        header = self._preamble.header(header, credentials)
        writer.begin_with(header, self._preamble.without(learnt, credentials))
        writer.write([{"type": "input", "body": given}])
        return journal

    def _close(self, run: Unwritten) -> None:
        journal, run.journal = run.journal, None
        self._open -= journal is not None
        run_id = run.header["id"]
        with run.files:
            if journal and not run.is_wanted and run.ending:
                self._store.path_of(run_id).unlink()
            elif journal:
                self._finish_file(run, journal)
        if not run.pending.is_lost:
            self.counts["written" if run.is_wanted else "sampled_out"] += 1
        elif journal:
            with suppress(OSError):  # a full disk would leave an empty file for each call
                if self._store.path_of(run_id).stat().st_size < 512:
                    self._store.path_of(run_id).unlink()
        if journal and self._uploader:
            self._uploader.take(run_id)

    def _finish_file(self, run: Unwritten, journal: Journal) -> None:
        run_id, digest, is_sealed = run.header["id"], journal.digest, journal.open and not run.pending.is_lost
        if run.tags != run.written_tags:
            digest = self._safeguards.retagged(journal.path, run.tags, run.files) or digest
            change_tags(self._store, run_id, {key: journal.hide(key, value) for key, value in run.tags.items()})
        if is_sealed and self._safeguards.signer:
            self._safeguards.signer.sign(self._store, run_id, digest)


def _basic(header: str, credentials: Credentials) -> str | None:
    """HTTP Basic with only its password replaced, so that the app can still read it."""
    with suppress(ValueError):
        user, _, password = b64decode(header.removeprefix("Basic ")).decode().partition(":")
        hidden = credentials.variable("password", password) if header.startswith("Basic ") else password
        if hidden != password and not looks_random(user.encode()):
            return "Basic " + b64encode(f"{user}:{hidden}".encode()).decode()
    return None


def _without_credentials(given: Any, credentials: Credentials) -> bytes:
    if given.keys() >= {"method", "url", "headers", "scope"}:
        hidden = zip(given["headers"], credentials.headers(given["headers"]), strict=True)
        headers = [[name, _basic(value, credentials) or clean] for (name, value), (_, clean) in hidden]
        body = given["body"]  # by itself, since a form's fields are not found once it is escaped
        if isinstance(body, str):
            body = credentials.scrub(body.encode(), hide_short=True).decode(errors="replace")
        else:
            body = body | {
                "value": credentials.scrub(body["value"].encode("latin-1"), hide_short=True).decode("latin-1")
            }
        given = given | {"headers": headers, "url": credentials.url(given["url"]), "body": body}
    elif type(given.get("cookie")) is str:  # the header, as a web framework's argument
        given = given | {"cookie": credentials.headers([["cookie", given["cookie"]]])[0][1]}
    return credentials.scrub(encode_json(given).encode(), hide_short=True)
