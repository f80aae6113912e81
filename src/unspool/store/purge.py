"""Rewriting a run that is still being recorded, when a value turns out to be a credential after it was stored."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import suppress

from unspool.model.run import Event, Recording
from unspool.store import codings
from unspool.store.credentials import Credentials
from unspool.store.reader import RunFile
from unspool.store.streams import HeldStream, split
from unspool.store.writer import RunWriter, encode_json


def purge(path: str, writer: RunWriter, values: list[bytes], credentials: Credentials, folder: str | None) -> RunWriter:
    """The writer to go on with: the same one if the file holds none of the values."""
    with RunFile(path) as file:
        run = file.load()
        compressed = _compressed_answers(run)
        if not any(value in text for text in _texts(file, compressed) for value in values):
            return writer
        for value in values:
            credentials.hunt("secret", value)
        scratch = os.path.join(folder, "rewriting") if folder else f"{path}.rewriting"
        fresh = RunWriter.create(scratch, file.envelope)
        try:
            fresh.write(_cleaned(file, compressed, credentials))
            if folder:
                fresh.take_the_place_of(writer, scratch)
            else:
                os.replace(scratch, path)
        except BaseException:
            fresh.close()
            with suppress(OSError):
                os.unlink(scratch)
            raise
    writer.close()
    return fresh


def _compressed_answers(run: Recording) -> dict[int, tuple[str, list[bytes]]]:
    """The coding and the chunks of each answer that is stored as it came, compressed."""
    found = {}
    for step in run.steps.values():
        head = step.outcome("head")
        if head and head.value and "body" in step.data and step.ended is not None:
            headers = {name.lower(): value for name, value in head.value["headers"]}
            if coding := headers.get("content-encoding"):
                sizes = [outcome.size for outcome in step.outcomes if outcome.size]
                found[step.id] = coding.lower(), split(step.received("body"), sizes)
    return found


def _texts(file: RunFile, compressed: dict[int, tuple[str, list[bytes]]]) -> Iterator[bytes]:
    tail = b""
    for segment in file.chunk_log():
        yield tail + segment
        tail = segment[-8192:]
    yield encode_json([event | {"body": None} for event in file.events()]).encode()
    for coding, chunks in compressed.values():
        yield b"".join(codings.decode(coding, chunks) or ())


def _cleaned(
    file: RunFile, compressed: dict[int, tuple[str, list[bytes]]], credentials: Credentials
) -> Iterator[Event]:
    for stored in file.events():
        body = stored.pop("body", None)
        event = json.loads(credentials.scrub(encode_json(stored).encode()))
        step = event.get("step")
        if step in compressed and event["type"] == "data":
            continue
        if step in compressed and event["type"] == "end":
            coding, chunks = compressed[step]
            stream = HeldStream("body", 0, coding=coding, events=True)
            for chunk in chunks:
                stream.feed(chunk)
            for channel, data in stream.take(credentials, final=True).items():
                yield {"type": "data", "step": step, "channel": channel, "body": data}
            event["details"] = event.get("details", {}) | stream.details
        yield event if body is None else event | {"body": credentials.scrub(body.read())}
