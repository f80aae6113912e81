"""What a run stores in pieces: a response, a command's output, the program's own. A value may lie across any cut."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from unspool.analysis.redaction.decoding.scanner import Scanner
from unspool.analysis.redaction.edits import Edit, applied, resized
from unspool.formats import loose, wire
from unspool.model.run import Body, Event
from unspool.store import codings
from unspool.store.streams import split

# They would no longer fit, and would confirm a guess.
_DIGESTS = re.compile(r"(?i)(content-|repr-)?digest|content-md5|x-amz-(crc32|checksum-.*|content-sha256)|x-goog-hash")

_Pair = tuple[Event, Event]  # an event, and the one with its fields, which differs for the start-up's


@dataclass
class _Step:
    data: dict[str, list[_Pair]] = field(default_factory=dict)
    sized: dict[str, list[_Pair]] = field(default_factory=dict)
    head: Event = field(default_factory=dict)
    end: Event = field(default_factory=dict)


class Channels:
    """Changes the events that it is given."""

    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._steps: dict[tuple[bool, int], _Step] = {}
        self._outputs: dict[tuple[bool, str], list[_Pair]] = {}
        self._gone: set[int] = set()

    def add(self, event: Event, inner: Event) -> None:
        kind, at_start_up = inner.get("type"), inner is not event
        if kind == "output":
            self._outputs.setdefault((at_start_up, inner["target"]), []).append((event, inner))
        elif kind in ("data", "outcome", "end"):
            step = self._steps.setdefault((at_start_up, inner["step"]), _Step())
            if kind == "end":
                step.end = inner
            elif kind == "data" or inner.get("size"):
                (step.data if kind == "data" else step.sized).setdefault(inner["channel"], []).append((event, inner))
            elif inner["channel"] == "head":
                step.head = inner

    def redact(self) -> set[int]:
        """Returns the ids of the events that have nothing left to say."""
        for pieces in self._outputs.values():
            self._rewrite(pieces)
        for step in self._steps.values():
            head = loose.table(step.head.get("value"))
            if (coding := wire.header(head.get("headers"), "content-encoding")) and not head.get("decoded"):
                self._compressed(step, coding.lower())
            for channel, pieces in step.data.items():
                size = sum(event["body"].size for event, _ in pieces)
                if edits := self._rewrite(pieces):
                    self._resize(step.sized.get("body" if channel == "plain" else channel, []), edits)
                    if head:
                        step.head["value"] = with_length(head, size, resized([size], edits)[0])
        return self._gone

    def _rewrite(self, pieces: list[_Pair]) -> list[Edit[bytes]]:
        whole = _joined(pieces)
        if edits := self._scanner.data(whole):
            sizes = resized((event["body"].size for event, _ in pieces), edits)
            for (event, _), piece in zip(pieces, split(applied(whole, edits), sizes), strict=True):
                event["body"] = _body(piece)
        return edits

    def _resize(self, outcomes: list[_Pair], edits: list[Edit[bytes]]) -> None:
        for (event, inner), size in zip(outcomes, resized((each["size"] for _, each in outcomes), edits), strict=True):
            inner["size"] = size
            if not size:  # it would end the channel
                self._gone.add(id(event))

    def _compressed(self, step: _Step, coding: str) -> None:
        """If it changes, only the decoded form is kept, as for a credential. A replay compresses that again."""
        packed, plain = step.data.get("body", []), step.data.get("plain", [])
        details = loose.table(step.end.get("details"))
        if plain:
            whole = _joined(plain)
            chunks = split(whole, details.get("plain_sizes") or [len(whole)])
        else:
            whole, sizes = _joined(packed), [inner["size"] for _, inner in step.sized.get("body", [])]
            cut = split(whole, sizes) if sum(sizes) == len(whole) else [whole]
            if not packed or not codings.is_bounded(coding) or (decoded := codings.decode(coding, cut)) is None:
                return
            whole, chunks = b"".join(decoded), decoded
        step.data = {name: pieces for name, pieces in step.data.items() if name not in ("body", "plain")}
        if edits := self._scanner.data(whole):
            (event, inner), *others = [*plain, *packed]
            event["body"], inner["channel"] = _body(applied(whole, edits)), "plain"
            self._gone.update(id(other) for other, _ in others)
            sizes = resized(map(len, chunks), edits)
            missing = len(step.sized.get("body", [])) - len(sizes)
            step.end["details"] = details | {"plain_sizes": sizes + [0] * missing}
            step.head["value"] = with_length(step.head["value"], 0, 0)


def with_length(message: Any, old: int, new: int) -> Any:
    """A request or a response's head, for a body that has changed."""
    if "headers" not in loose.table(message):
        return message
    headers = [
        [name, str(new) if name.lower() == "content-length" and value == str(old) else value]
        for name, value in wire.header_pairs(message["headers"])
        if not _DIGESTS.fullmatch(name)
    ]
    return message | {"headers": headers}


def _joined(pieces: list[_Pair]) -> bytes:
    return b"".join([event["body"].read() for event, _ in pieces])


def _body(data: bytes) -> Body:
    return Body(len(data), partial(bytes, data))
