"""Copies of a run file with something changed: for the repository, and for one try of a case."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from unspool.model.run import Event, Recording
from unspool.store.reader import RunFile
from unspool.store.writer import RunWriter


def events_of(file: RunFile) -> Iterator[Event]:
    """With bodies as bytes. The store's mark stays behind, and so do the uncommitted changes to other files."""
    for event in file.events():
        if "body" in event:
            event["body"] = event["body"].read()
        if event["type"] == "run":
            event.pop("stamp", None)
        if event["type"] != "patch":
            yield event


def write_copy(path: Path, events: Iterable[Event], file: RunFile, *, clear: bool = False) -> None:
    """It has a seal only if `file` has one, and is encrypted as that is, unless it is to be `clear`."""
    writer = RunWriter.create(str(path), None if clear else file.protection)
    try:
        writer.write(events)
        if file.verify().sealed:
            writer.seal(sync=False)
    finally:
        writer.close()


def with_files(events: Iterable[Event], contents: Mapping[str, bytes]) -> Iterator[Event]:
    """As if the program had found these files so."""
    for event in events:
        inner = event["event"] if event["type"] == "start-up" else event
        if inner["type"] == "reading" and inner["source"] == "file" and inner.get("key") in contents:
            event["body"] = contents[inner["key"]]
            inner["values"] = [{"size": len(event["body"])} for _ in inner["values"]]
        elif inner["type"] == "reading" and inner["source"] == "global":  # it may have been computed from them
            inner["values"] = []
        yield event


def last_place(run: Recording) -> str:
    return str(len(run.top_level) + 1)


def with_a_last_place(events: Iterable[Event], run: Recording) -> Iterator[Event]:
    """A fork begins at a step. One at this step, which no call matches, takes the whole run from the record."""
    yield from events
    step = max(run.steps, default=0) + 1
    place = {"step": step, "number": last_place(run), "lane": -1, "at": (run.exit or {}).get("at", 0)}
    yield {"type": "begin", "kind": "end", "name": "of the case", **place}
