"""The formats that a run can be written in."""

from __future__ import annotations

from collections.abc import Callable
from typing import BinaryIO, NamedTuple

from unspool.exchange.exports.bundle import write_bundle
from unspool.exchange.exports.document import write_document
from unspool.exchange.exports.markdown import write_markdown
from unspool.exchange.exports.outgoing import Outgoing
from unspool.model.errors import UnspoolError


class Format(NamedTuple):
    """A `sized` format's writer also takes `max_chars`. One that is `replayable` can stand for the run.

    One that is `whole` has every event.
    """

    name: str
    endings: tuple[str, ...]
    write: Callable[..., None]
    binary: bool = False
    sized: bool = False
    replayable: bool = False
    whole: bool = False


def _write_otlp_json(run: Outgoing, out: BinaryIO) -> None:
    from unspool.exchange import otlp

    otlp.write_json(run.recording, out)


def _write_otlp_protobuf(run: Outgoing, out: BinaryIO) -> None:
    from unspool.exchange import otlp

    otlp.write_protobuf(run.recording, out)


def _write_page(run: Outgoing, out: BinaryIO) -> None:
    from unspool.exchange.exports.page.writer import write_page

    write_page(run, out)


FORMATS = (
    Format("spool", (".spool",), write_bundle, binary=True, replayable=True, whole=True),
    Format("json", (".json",), write_document, whole=True),
    Format("md", (".md", ".markdown"), write_markdown, sized=True),
    Format("html", (".html", ".htm"), _write_page),
    Format("otlp-json", (".otlp.json", ".otlp.jsonl"), _write_otlp_json),
    Format("otlp-protobuf", (".otlp", ".pb", ".binpb"), _write_otlp_protobuf, binary=True),
)
_OTHER_NAMES = {"markdown": "md", "otlp": "otlp-json"}


def choose_format(name: str | None, file_name: str) -> Format:
    """The one named, else the one with the longest ending that fits."""
    names = ", ".join(each.name for each in FORMATS)
    if name is not None:
        if chosen := next((each for each in FORMATS if each.name == _OTHER_NAMES.get(name, name)), None):
            return chosen
        raise UnspoolError(f"there is no format {name!r}; use one of {names}")
    by_ending = {ending: each for each in FORMATS for ending in each.endings}
    if fitting := [ending for ending in by_ending if file_name.lower().endswith(ending)]:
        return by_ending[max(fitting, key=len)]
    if not file_name:
        raise UnspoolError(f"standard output has no ending to tell the format by; add --format with one of {names}")
    endings = ", ".join(each.endings[0] for each in FORMATS)
    raise UnspoolError(f"{file_name} has no ending that names a format; end it in one of {endings}, or add --format")
