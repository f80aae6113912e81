"""`unspool.export`."""

from __future__ import annotations

import os
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

from unspool.analysis.listing import Place
from unspool.analysis.views import Printable
from unspool.exchange.exports.formats import Format, choose_format
from unspool.exchange.exports.markdown import MIN_SIZE
from unspool.exchange.exports.outgoing import Outgoing
from unspool.exchange.exports.target import writing
from unspool.experiments import trust
from unspool.formats import loose
from unspool.model.errors import UnspoolError
from unspool.store.access_log import log_access
from unspool.store.folder import Store


@dataclass(frozen=True, kw_only=True)
class Exported(Printable):
    """Where a run went. `spans` counts those sent to a collector. `notes` say what the export lacks.

    A redacted one has the number of values `replaced` and of things `dropped` unread, by kind.
    """

    id: str
    format: str | None
    path: Path | None
    spans: int | None
    notes: list[str]
    encrypted: bool = False
    replaced: dict[str, int] | None = None
    dropped: dict[str, int] | None = None


def export(
    run: str | os.PathLike[str],
    output: str | os.PathLike[str] | BinaryIO | None = None,
    *,
    format: str | None = None,
    max_chars: int | None = None,
    collector: str | None = None,
    redact: bool = False,
    store: str | os.PathLike[str] | None = None,
) -> Exported:
    """Write a run to `output`, a path or a binary file, or send it to an OpenTelemetry `collector`, or both.

    `format` is `spool`, `json`, `md`, `html`, `otlp-json` or `otlp-protobuf`; by default the path's ending tells.
    `max_chars` is the size of Markdown: 30,000 by default, and 0 for no limit. An empty `collector` means the one
    that `OTEL_EXPORTER_OTLP_ENDPOINT` names. With `redact`, personal data has pseudonyms.
    """
    path, stream = (_path(output), None) if isinstance(output, str | os.PathLike) else (None, output)
    if output is None and collector is None:
        raise UnspoolError("there is nowhere to export to; give -o FILE, or --collector URL")
    if output is None and format is not None:
        raise UnspoolError("--format is for a file; add -o FILE, or leave it out")
    chosen = None if output is None else choose_format(format, path.name if path else "")
    options = _sizing(chosen, max_chars)
    if collector is not None:
        from unspool.exchange.collector import address

        address(collector)  # refused before anything is written
    folder = Store(store)
    place, spans = Place(folder, folder.resolve(run)), None
    with place.open() as file, ExitStack() as stack:
        outgoing = Outgoing(place, file)
        header = outgoing.recording.header
        if redact:
            outgoing = stack.enter_context(outgoing.redacted(with_sources=bool(chosen and chosen.whole)))
        mark = loose.table(outgoing.recording.header.get("redacted"))
        log = partial(log_access, folder, "export", [place.id or str(header["id"])], redacted=bool(mark))
        if chosen:
            with writing(path, place) if path else nullcontext(stream) as out:
                log(format=chosen.name)  # first, since a reader may take part of a stream and hang up
                chosen.write(outgoing, out, **options)
        if collector is not None:
            log(format="collector")
            spans = _send(outgoing, collector)
        if chosen and chosen.replayable and path and path.is_file() and trust.is_own(folder, place.path, header):
            trust.remember(folder, path)  # these very bytes, and only in this store
        is_encrypted = bool(chosen and chosen.replayable and outgoing.protection)
        if file.envelope and (collector is not None or not is_encrypted):
            outgoing.notes.append(
                f"the run is encrypted, but {'the spans are' if is_encrypted else 'this export is'} in the clear"
            )
    return Exported(
        id=str(header["id"]),
        format=chosen and chosen.name,
        path=path and Path(os.path.abspath(path)),
        spans=spans,
        notes=outgoing.notes,
        encrypted=is_encrypted,
        replaced=loose.table(mark.get("counts")) if mark else None,
        dropped=loose.table(mark.get("dropped")) if mark else None,
    )


def _path(given: str | os.PathLike[str]) -> Path:
    text = os.fspath(given)
    if not text or "\0" in text or text.endswith(os.sep):
        raise UnspoolError(f"{text!r} is not a file's name; give one such as run.spool")
    return Path(os.path.expanduser(text))


def _sizing(chosen: Format | None, max_chars: int | None) -> dict[str, int]:
    if max_chars is None:
        return {}
    if not (chosen and chosen.sized):
        raise UnspoolError("--max-chars is for Markdown; leave it out, or export to a .md file")
    if not isinstance(max_chars, int) or (max_chars and max_chars < MIN_SIZE):
        raise UnspoolError(f"a report cannot fit {max_chars!r} characters; give {MIN_SIZE} or more, or 0 for no limit")
    return {"max_chars": max_chars}


def _send(run: Outgoing, endpoint: str) -> int:
    from unspool.exchange import collector

    return collector.send(run.recording, endpoint or None)
