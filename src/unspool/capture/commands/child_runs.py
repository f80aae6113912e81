"""A Python program that the recorded one starts is a run of its own, of which the parent is the supervisor."""

from __future__ import annotations

import atexit
import ctypes
import json
import os
from contextlib import ExitStack, suppress
from itertools import count, takewhile
from pathlib import Path
from time import monotonic, time
from typing import Any

from unspool.engine.calls import Call
from unspool.engine.scope import muted, process_scope
from unspool.model.ids import id_from, millisecond_of
from unspool.model.run import Event
from unspool.store.folder import Store
from unspool.store.journal import Journal
from unspool.store.keys import keyring
from unspool.store.keys.data_key import Envelope
from unspool.store.purge import purge
from unspool.store.reader import RunFile
from unspool.store.settings import Settings
from unspool.store.signatures import Signer
from unspool.store.stamps import stamp
from unspool.store.writer import RunWriter

_BOOTSTRAP = str(Path(__file__).resolve().parent.parent / "bootstrap")
_OF_THE_CHECKOUT = ("type", "host_prefix", "git", "lock", "image", "settings")


def child_run(call: Call, journal: Journal, words: list[str], options: dict[str, Any]) -> ChildRun | None:
    """`options` are those of `Popen`. Call it muted. Whatever goes wrong, the command starts as it would have."""
    with suppress(Exception):
        kept, given = call.session.kept, options.get("env")
        parent = kept["child runs"] = kept.get("child runs") or _Parent(journal)
        if parent.conditions["settings"].get("children", True):
            pairs = _inherited() if given is None else getattr(given, "_data", given).items()  # with no readings
            variables = {os.fsdecode(name): os.fsdecode(value) for name, value in pairs}
            return ChildRun(parent, call, words, variables, os.path.abspath(os.fsdecode(options.get("cwd") or ".")))
    return None


class _Parent:
    """What the supervisor wrote at the start of this run holds for its children too."""

    def __init__(self, journal: Journal) -> None:
        self.journal, self.store = journal, Store(Path(journal.path).parent.parent)
        with RunFile(journal.path) as file:
            self.header, conditions, *more = takewhile(lambda event: "argv" not in event, file.events())
            self.protection = file.protection
            self.patches = [event | {"body": event["body"].read()} for event in more if event["type"] == "patch"]
        self.conditions = {name: value for name, value in conditions.items() if name in _OF_THE_CHECKOUT}
        signing = Settings(signing=self.conditions["settings"].get("signing", {}))
        self.signer = Signer.of(signing, Path(self.header["root"]))
        self.unfinished: set[ChildRun] = set()
        atexit.register(self._leave)

    def _leave(self) -> None:
        if process_scope():  # else this is a forked copy of the parent
            with muted():
                for child in list(self.unfinished):
                    child.leave()


class ChildRun:
    """`variables` is the environment that makes the child record itself. It puts them back as they were."""

    def __init__(
        self, parent: _Parent, call: Call, words: list[str], variables: dict[str, str], directory: str
    ) -> None:
        self._parent, self._call, self._began = parent, call, monotonic()
        self.id = _id_just_before(parent.header["id"])
        self._path, self._folder = parent.store.path_of(self.id), parent.store.folder("running") / f"{self.id}.job"
        seed = variables.get("PYTHONHASHSEED", "")
        added = {
            "PYTHONPATH": os.pathsep.join(filter(None, (_BOOTSTRAP, variables.get("PYTHONPATH")))),
            "PYTHONHASHSEED": seed if seed.isdecimal() else str(int.from_bytes(os.urandom(4)) or 1),
            "UNSPOOL_JOB": str(self._folder),
        }
        with ExitStack() as held, ExitStack() as on_failure:
            on_failure.callback(self._discard)
            envelope = held.enter_context(keyring.holding(parent.protection))
            added |= keyring.handing_over([envelope and keyring.key_of(envelope)])
            held.enter_context(parent.store.new_run(self.id))
            if (parent.store.path / "outbox" / parent.header["id"]).exists():  # and not an experiment
                parent.store.mark_for_upload(self.id)
            self._begin(words, directory, added["PYTHONHASHSEED"], envelope)
            self._leave_job({name: variables.get(name) for name in added})
            self._held, _ = held.pop_all(), on_failure.pop_all()
        self.variables = variables | added
        self._first_size = self._path.stat().st_size
        call.details["child_run"] = self.id
        parent.unfinished.add(self)

    def close(self, status: int | None) -> None:
        """The child has ended, or did not start. A run in which it called nothing is not kept."""
        self._parent.unfinished.discard(self)
        with muted(), suppress(Exception), self._held:
            self._remove_job()
            with RunFile(self._path) as file:
                position, run = file.position(), file.outline()
            if run.conditions.get("wrapped") and not run.finish:  # its shell has ended, and it may still be writing
                return
            if status is None or all(step.kind == "human" for step in run.steps.values()):
                del self._call.details["child_run"]
                self._discard()
                return
            writer, journal = RunWriter.reopen(str(self._path), position), self._parent.journal
            try:
                with journal.lock:  # the child cannot know a credential that only its parent saw named
                    credentials = journal.credentials
                    writer = purge(str(self._path), writer, credentials.known_values(), credentials, None)
                writer.write([{"type": "exit", "status": status, "at": round(monotonic() - self._began, 4)}])
                writer.seal()
            finally:
                writer.close()
            if self._parent.signer:
                self._parent.signer.sign(self._parent.store, self.id, writer.digest)

    def leave(self) -> None:
        """The parent ends without having waited. A child that has yet to start up still needs its job."""
        with suppress(OSError), self._held:
            if self._path.stat().st_size > self._first_size:
                self._remove_job()

    def _begin(self, words: list[str], directory: str, seed: str, envelope: Envelope | None) -> None:
        parent, header = self._parent, self._parent.header
        first: Event = {name: header[name] for name in ("type", "root", "unspool")}
        first |= {"id": self.id, "created": time(), "name": None, "stamp": stamp(parent.store, self.id)}
        first |= {"tags": header["tags"] | {"parent": header["id"], "parent_step": self._call.number}}
        first |= {"command": words, "cwd": os.path.relpath(directory, header["root"])}
        with parent.journal.lock:
            parent.journal.flush()  # it must be the one to hear of what the filter has just learnt
            journal = Journal(
                str(self._path), RunWriter.create(str(self._path), envelope), parent.journal.credentials, _refuse
            )
            try:
                for event in (first, parent.conditions | {"hash_seed": seed}, *parent.patches):
                    journal.add(dict(event))
            finally:
                journal.close()

    def _leave_job(self, original: dict[str, str | None]) -> None:
        parent = self._parent
        job = {"mode": "record", "run": str(self._path), "root": parent.header["root"], "store": str(parent.store.path)}
        job |= {"settings": parent.conditions["settings"], "folder": str(self._folder), "supervisor": os.getpid()}
        self._folder.mkdir(0o700)
        (self._folder / "job").write_text(json.dumps(job | {"environment": original}), encoding="utf-8")

    def _remove_job(self) -> None:
        with suppress(OSError):
            for path in self._folder.iterdir():
                path.unlink()
            self._folder.rmdir()

    def _discard(self) -> None:
        self._remove_job()
        self._path.unlink(missing_ok=True)


def _id_just_before(parent: str) -> str:
    """Ids sort by time, so with that of the millisecond before, `latest` still means the parent."""
    return id_from(millisecond_of(parent) - 1, os.urandom(4))


def _inherited() -> list[tuple[bytes, bytes]]:
    """The process's real environment. `os.environ` lacks what `os.putenv` or native code has set."""
    entries = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.CDLL(None), "environ")
    pairs = (
        entry.partition(b"=") for entry in takewhile(lambda each: each is not None, map(entries.__getitem__, count()))
    )
    return [(name, value) for name, _, value in pairs if name]


def _refuse(error: BaseException) -> None:
    raise error
