"""Taking Unspool's own exports into a store. The run keeps its id, and is foreign whatever its file says.

This module is a reader, as `formats/traces/reader.py` describes.
"""

from __future__ import annotations

import os
import re
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

from unspool.analysis.runs import timeline
from unspool.exchange.exports.bundle import write_run_file
from unspool.exchange.exports.document import FORMAT, VERSION
from unspool.exchange.exports.records import Digest, body_size, to_events
from unspool.formats import loose
from unspool.formats.traces.reader import SURPRISES, Fault, OwnRun, Record
from unspool.model.errors import RunDamagedError, RunFileError, UnspoolError
from unspool.model.ids import RUN_ID
from unspool.model.run import Event
from unspool.store import frames
from unspool.store.folder import Store
from unspool.store.keys.data_key import Protection
from unspool.store.keys.keyring import holding
from unspool.store.keys.policy import project_policy
from unspool.store.reader import RunFile
from unspool.store.settings import find_root
from unspool.store.writer import encode_json

# Bodies share their bytes, so a small file can stand for any amount. This is 4,000 calls with 2 MB of history each.
MAX_CONTENT = 8 << 30
# Events are held in memory while a run is read. This is some three million of them.
MAX_EVENTS, _MAX_EVENTS_FRAME = 256 << 20, 16 << 20

_TEXT_FIELDS = {"source": "path", "begin": "origin", "end": "state"}  # that nothing checks as a run is loaded
_AGAIN = "export or copy it again"


def detect(value: Any) -> bool:
    return isinstance(value, dict) and value.get("format") == FORMAT


def read(records: Iterable[Record]) -> Iterator[OwnRun]:
    for record in records:
        yield OwnRun(record.place, partial(_import_document, record.value))


def decode(data: bytes) -> list[Record | OwnRun | Fault] | None:
    """Also a file whose line ends were changed on its way, so that it is called damaged."""
    return [OwnRun("", partial(_import_bundle, data))] if data.startswith(frames.MAGIC.rstrip()) else None


def _import_bundle(data: bytes, store: Path, name: str | None = None) -> tuple[str, bool]:
    with _scratch(None) as folder:
        (path := folder / "given").write_bytes(data)
        with RunFile(path) as file:
            check_limits(file)
            integrity = file.verify()
            if integrity.torn:  # an export ends at a whole record, even that of a killed run
                raise ValueError("its end is missing")
            events = (event | {"body": event["body"].read()} if "body" in event else event for event in file.events())
            return _admit(Store(store), events, integrity.sealed, name, file.protection)


def _import_document(document: dict[str, Any], store: Path, name: str | None = None) -> tuple[str, bool]:
    """Only `events` is read. The parsed steps and messages follow from it."""
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise RunFileError(
            f"the export is in JSON format {version}, and this Unspool reads up to {VERSION}; upgrade Unspool"
        )
    with _refusals():
        for field, kind in (("version", int), ("events", list), ("sealed", bool), ("digest", str)):
            if type(document.get(field)) is not kind or (field == "version" and version != VERSION):
                raise ValueError(f"it has no valid `{field}`")
        records, digest = document["events"], Digest(document["sealed"])
        for position, record in enumerate(records):
            try:
                digest.add(record)
            except SURPRISES:
                raise ValueError(f"events[{position}] is malformed") from None
        if digest.hex() != document["digest"]:
            raise ValueError("its events were changed after it was exported")
        _check_size(map(body_size, records))
        return _admit(Store(store), to_events(records), document["sealed"], name)


def check_limits(file: RunFile) -> None:
    """Before a run from elsewhere is read in full."""
    with file.reading():
        _check_events(file)
    _check_size(event["body"].size for event in file.events() if "body" in event)


def _check_size(sizes: Iterable[int]) -> None:
    if sum(max(size, 0) for size in sizes) > MAX_CONTENT:
        raise UnspoolError(
            f"the export unpacks to more than the limit of {MAX_CONTENT >> 30} GiB; it cannot be imported"
        )


def _check_events(file: RunFile) -> None:
    """They are inflated and counted, but not parsed."""
    stream, room = zlib.decompressobj(-15), MAX_EVENTS
    for frame in file.plain_frames():
        if frame.kind == frames.EVENTS:
            stream = zlib.decompressobj(-15) if frame.flags & frames.RESTART else stream
            size = len(stream.decompress(frame.payload + frames.SYNC_MARK, _MAX_EVENTS_FRAME + 1))
            if (room := room - size) < 0 or size > _MAX_EVENTS_FRAME:
                limit = f"{MAX_EVENTS >> 20} MiB, or {_MAX_EVENTS_FRAME >> 20} MiB in one"
                raise UnspoolError(
                    f"the export's events unpack to more than the limit of {limit}; it cannot be imported"
                )


def _admit(
    store: Store, events: Iterable[Event], sealed: bool, name: str | None, protection: Protection | None = None
) -> tuple[str, bool]:
    """The id becomes a path only once the whole run has been written aside and read back."""
    events = iter(events)
    first = list(islice(events, 1))
    tags = loose.table(first[0].get("tags")) if first else {}
    protection = protection or project_policy(find_root(os.getcwd())).for_run(tags)
    with _scratch(store.folder("runs")) as folder, holding(protection) as envelope:
        draft = folder / "draft"
        write_run_file(
            draft, (_admitted(each, name) for each in chain(first, events)), sealed=sealed, protection=envelope
        )
        with RunFile(draft) as file:
            run, run_id = file.load(), file.header()["id"]
            if sum(event["type"] == "run" for event in file.events()) != 1:
                raise ValueError("it begins twice")
            if not isinstance(run_id, str) or not RUN_ID.fullmatch(run_id):
                raise ValueError("its id is not one that Unspool gives")
            timeline(run, draft)
            os.fsync(file.fileno())
        path = store.path_of(run_id)
        if _place(draft, path):
            return run_id, True
        if not _is_same(draft, path):
            raise UnspoolError(
                f"the export holds run {run_id}, and the store has a different run with that id;"
                f" remove that one with `unspool delete {run_id}`, or set UNSPOOL_STORE to another folder"
            )
        return run_id, False


def _admitted(event: Event, name: str | None) -> Event:
    kind = event["type"]
    if "body" in event and kind in ("run", "conditions", "finish", "exit"):
        raise ValueError(f"its `{kind}` event has a body")
    if (field := _TEXT_FIELDS.get(kind)) and not isinstance(event.get(field, ""), str):
        raise ValueError(f"the `{field}` of a `{kind}` event is not text")
    if kind == "begin" and type(event.get("lane")) is not int:
        raise ValueError("the `lane` of a step is not a number")
    if kind == "run":
        event.pop("stamp", None)  # it covers only the id, so a file that has been elsewhere must not bring one back
        event |= {"name": name} if name else {}
    return event


def _place(draft: Path, path: Path) -> bool:
    """False if the name is taken. A link, unlike a renaming, never replaces a file."""
    try:
        os.link(draft, path)
    except FileExistsError:
        return False
    except OSError:  # a file system without links
        if os.path.lexists(path):
            return False
        draft.rename(path)
    return True


def _is_same(one: Path, other: Path) -> bool:
    """But for what travel changes: the stamp, the name, the tags, and source files taken from git."""
    try:
        with RunFile(one) as first, RunFile(other) as second:
            return all(a and b and _is_same_event(a, b) for a, b in zip_longest(first.events(), second.events()))
    except RunFileError:
        return False


def _is_same_event(a: Event, b: Event) -> bool:
    body, other = a.pop("body", None), b.pop("body", None)
    for field in ("stamp", "tags", "name") if a["type"] == "run" else ():
        a.pop(field, None), b.pop(field, None)
    if encode_json(a) != encode_json(b):  # unlike `==`, it tells 1 from true
        return False
    if body is None or other is None:
        return body is other or a["type"] == "source"
    return bool(body.read() == other.read())


@contextmanager
def _scratch(parent: Path | None) -> Iterator[Path]:
    """A folder for our copy of the run. Errors do not name that copy."""
    with tempfile.TemporaryDirectory(prefix=".importing-", dir=parent) as folder, _refusals():
        try:
            yield Path(folder)
        except RunFileError as error:
            text = re.sub(re.escape(folder + os.sep) + r"\w+", "the export", str(error))
            if isinstance(error, RunDamagedError):
                text = f"{text.rpartition('; ')[0]}; {_AGAIN}"
            raise type(error)(text) from None


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except SURPRISES as error:
        detail = str(error) if type(error) is ValueError else "it holds a malformed record"
        raise RunDamagedError(f"the export is damaged ({detail}); {_AGAIN}") from None
