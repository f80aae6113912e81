"""The redacted copy of a run file. Every redacted view and export is the ordinary one, made from such a copy."""

from __future__ import annotations

import os
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from unspool.analysis.redaction.decoding.scanner import Scanner
from unspool.analysis.redaction.events import redacted_events
from unspool.analysis.redaction.redactor import Redactor
from unspool.analysis.views import Printable
from unspool.formats import loose
from unspool.model.errors import UnspoolError
from unspool.model.run import Event, with_bodies_read
from unspool.store.keys import keyring
from unspool.store.keys.data_key import Envelope, Protection
from unspool.store.reader import RunFile
from unspool.store.writer import RunWriter


@dataclass(frozen=True, kw_only=True)
class Redacted(Printable):
    """`counts` has the different values that were replaced, by kind, and `dropped` what was blanked unread."""

    counts: dict[str, int]
    dropped: dict[str, int]


def redaction_of(header: Event) -> Redacted | None:
    """None unless the run is a redacted copy."""
    if not isinstance(mark := header.get("redacted"), dict):
        return None
    counts, dropped = (
        {kind: loose.count(count) or 0 for kind, count in loose.table(mark.get(part)).items()}
        for part in ("counts", "dropped")
    )
    return Redacted(counts=counts, dropped=dropped)


def write_redacted(
    file: RunFile, target: str, redactor: Redactor, protection: Protection | Envelope | None = None
) -> Redacted:
    """Write a sealed copy with the same id to `target`, which must not exist. If that fails, none is left."""
    with file.reading():
        return write_events(list(file.events()), target, redactor, protection)


def write_events(
    events: Sequence[Event], target: str, redactor: Redactor, protection: Protection | Envelope | None
) -> Redacted:
    """As `write_redacted`, for a run's events with each body as a `Body`."""
    if not events or events[0]["type"] != "run":
        raise ValueError("it has no first event")
    if not is_done(events, redactor):
        events = _redacted(events, redactor)
    writer = RunWriter.create(target, protection)
    try:
        writer.write(with_bodies_read(events))
        writer.seal()
    except BaseException:
        with suppress(OSError):
            os.unlink(target)
        raise
    finally:
        writer.close()
    return redaction_of(events[0]) or Redacted(counts={}, dropped={})


def learn(events: Sequence[Event], redactor: Redactor) -> None:
    """Before copying one of two runs that are to be compared, so that both have the same values replaced."""
    if not is_done(events, redactor):
        redacted_events(events, Scanner(redactor.learner(_names_of_steps(events))))


@contextmanager
def temporary_copy(file: RunFile, events: Sequence[Event] | None, redactor: Redactor) -> Iterator[Path]:
    """Under the same file name, and encrypted if the run is. `events` take the place of the file's own."""
    with tempfile.TemporaryDirectory(prefix="unspool-") as folder, keyring.holding(file.protection) as envelope:
        copy = Path(folder, Path(file.path).name)
        try:
            with file.reading():
                write_events(list(file.events()) if events is None else events, str(copy), redactor, envelope)
        except OSError as error:
            raise UnspoolError(
                f"cannot write a redacted copy in {folder} ({error.strerror}); make room there, or set TMPDIR"
            ) from None
        yield copy


def is_done(events: Sequence[Event], redactor: Redactor) -> bool:
    """Whether the run is a copy that was made with the same rules and secret."""
    return loose.table(events[0].get("redacted")).get("rules") == redactor.fingerprint


def _redacted(events: Sequence[Event], redactor: Redactor) -> list[Event]:
    learn(events, redactor)
    replacer = redactor.replacer(names := _names_of_steps(events))
    header, *rest = redacted_events(events, Scanner(replacer))
    redactor.spared |= names | set(replacer.given.values())
    earlier = redaction_of(header) or Redacted(counts={}, dropped={})
    dropped = Counter(earlier.dropped) + Counter(replacer.dropped)
    counts = Counter(earlier.counts) | Counter(replacer.counts)
    return [header | {"redacted": {"rules": redactor.fingerprint, "counts": counts, "dropped": dropped}}, *rest]


def _names_of_steps(events: Sequence[Event]) -> set[str]:
    """A path such as `$..name` also leads to these, and a replay needs them."""
    return {event["name"] for event in events if event["type"] == "begin" and event["kind"] in ("tool", "model")}
