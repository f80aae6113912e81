"""What an archive finds out about a file before it keeps it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from unspool.analysis.runs import identity
from unspool.exchange.exports.incoming import check_limits
from unspool.model.errors import UnspoolError
from unspool.model.ids import RUN_ID
from unspool.store import frames
from unspool.store.archive import Json
from unspool.store.keys.data_key import Envelope
from unspool.store.reader import RunFile


@dataclass(frozen=True, kw_only=True)
class Admitted:
    """Two files with one `digest` are the same run, whatever their keys are wrapped for."""

    id: str
    digest: str
    scope: str | None


def admit(path: Path) -> Admitted:
    """A killed run is taken, with its torn tail."""
    with unnamed(path), RunFile(path, logged=False) as file, file.reading():
        if not file.locked:
            check_limits(file)
        digest, run_id = file.verify().digest, file.label.id
        if not RUN_ID.fullmatch(run_id):
            raise ValueError("its id is not one that Unspool gives")
        return Admitted(id=run_id, digest=digest, scope=scope_of(file))


@contextmanager
def unnamed(path: Path) -> Iterator[None]:
    """No error names the path, which is that of a passing copy, and perhaps the server's."""
    try:
        yield
    except UnspoolError as error:
        error.args = (str(error).replace(str(path), "the run"),)
        raise


def not_redacted_yet(notes: Sequence[Json], known: Sequence[Json]) -> list[Json]:
    """Of the notes that come with the original of a redacted run: those that were redacted with it must stay so."""
    times = [(note["type"], note.get("at")) for note in known]
    return [note for note in notes if (note["type"], note.get("at")) not in times]


def scope_of(file: RunFile) -> str | None:
    """Its encryption scope, or for a run in the clear the tag `scope` that it was recorded with."""
    if file.envelope:
        return file.envelope.protection.scope
    with file.reading():
        return identity(file.header())["tags"].get("scope") or None


def checked_keys(file: RunFile, keys: bytes) -> Envelope:
    """As far as can be told with no private key, they are the run's own."""
    try:
        new = Envelope.parse(keys) if len(keys) <= frames.MAX_KEYS else None
    except (ValueError, TypeError, LookupError, RecursionError):
        new = None
    old = file.envelope
    if not (new and old) or (new.key_id, new.protection.scope) != (old.key_id, old.protection.scope):
        raise UnspoolError("these are not the wrapped keys of that run; use `unspool keys rotate`")
    return new
