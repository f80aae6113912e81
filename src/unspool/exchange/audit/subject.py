"""The run that a packet is made from: as it would be exported, or the redacted copy of that."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from unspool.analysis.listing import Place
from unspool.analysis.runs import timeline
from unspool.analysis.views import Run
from unspool.exchange.audit.custody import Hide
from unspool.exchange.exports.outgoing import Outgoing
from unspool.model.run import Body, Event, Recording, with_bodies_read
from unspool.store.reader import RunFile


class Subject(NamedTuple):
    """`events` have their bodies as bytes. `notes` are complete once those have been read."""

    recording: Recording
    view: Run
    events: Iterator[Event]
    notes: list[str]
    hide: Hide


@contextmanager
def subject_of(place: Place, file: RunFile, *, redact: bool) -> Iterator[Subject]:
    run = Outgoing(place, file)
    if not redact:
        yield Subject(run.recording, run.view, run.events(), run.notes, str)
        return
    from unspool.analysis.redaction.copying import temporary_copy
    from unspool.analysis.redaction.places import tagged
    from unspool.analysis.redaction.redactor import project_redactor

    # Later tags and the sources from git go in first, so that they are redacted too.
    redactor, (header, *rest) = project_redactor(place.store), map(_unread, run.events(), file.events())
    events = tagged(place, [header | {"tags": file.header().get("tags") or {}}, *rest], redactor)
    with temporary_copy(file, events, redactor) as path, RunFile(path, logged=False) as copy, copy.reading():
        recording = copy.load()
        read = with_bodies_read(copy.events())
        yield Subject(recording, timeline(recording, place.path), read, run.notes, redactor.text)


def _unread(event: Event, stored: Event) -> Event:
    """A history is resent with every call, so bodies are not all held at once."""
    if "body" not in event:
        return event
    return event | {"body": stored.get("body") or Body(len(event["body"]), partial(bytes, event["body"]))}
