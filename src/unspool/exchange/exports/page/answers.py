"""What the web API would answer about one run, packed for `offline.js`.

Each step's answer repeats the history, so all go through a chunk log, which keeps what is new.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from unspool.analysis import content
from unspool.analysis.decisions import decision_log
from unspool.analysis.history import Requests
from unspool.analysis.lineage.ingredients import lineage_of
from unspool.analysis.retrieval import Choices
from unspool.analysis.viewer.encoding import encode
from unspool.analysis.viewer.images import pictures_in
from unspool.analysis.viewer.run import heading_of, report_of, timeline_of
from unspool.analysis.viewer.shapes import About, FullStep
from unspool.analysis.viewer.step import StepViewer
from unspool.analysis.viewer.window import same_start
from unspool.analysis.views import Branch, RunInfo
from unspool.exchange.exports.outgoing import Outgoing
from unspool.exchange.exports.page.causes import causes_of
from unspool.model.run import Recording, Step
from unspool.model.version import VERSION
from unspool.store.chunks import ChunkLog

_JSON, _BYTES = "application/json", "application/octet-stream"
_VERSION = "exported"

Answer = tuple[str, str, bytes]  # a path, a media type and a body, which for an image is base64


def packed(run: Outgoing) -> Iterator[bytes]:
    """Deflated: the log, then its index as JSON, then the index's length in four bytes."""
    log, deflater, index = ChunkLog(), zlib.compressobj(), {}
    for path, media_type, body in chain(_of_the_run(run), _of_steps(run.recording)):
        index[path] = [media_type, *log.put(body)]
        yield deflater.compress(log.take_fresh())
    listing = encode({"run": run.view.id, "answers": index})
    yield deflater.compress(listing + len(listing).to_bytes(4)) + deflater.flush()


def _of_the_run(run: Outgoing) -> Iterator[Answer]:
    """The file says nothing of the store, or of other runs in it."""
    view = replace(run.view, path=Path(run.place.path.name), status=run.recording.status)

    def shared_with(shape: type) -> dict[str, Any]:
        return {name: value for name, value in vars(view).items() if name in shape.__annotations__}

    answers = {
        "about": About(version=VERSION, store=None, jobs=[], offline=True),
        "runs": [RunInfo(**shared_with(RunInfo))],
        "conversations": [],
        "run": replace(heading_of(run.place, run.file.summary(), _VERSION), status=view.status),
        "run/timeline": timeline_of(run.recording, _VERSION),
        "run/steps": view.steps,
        "run/report": report_of(view),
        "run/branches": Branch(**shared_with(Branch)),
        "run/decisions": decision_log(run.recording),
        "run/lineage": lineage_of(run.recording),
        **causes_of(run),
    }
    return ((path, _JSON, encode(answer)) for path, answer in answers.items())


def _of_steps(run: Recording) -> Iterator[Answer]:
    choices, calls, images = Choices(run), list[Step](), set[str]()
    viewer, requests, encoder = StepViewer(lambda _: choices), Requests(), _StepEncoder()
    for step in run.steps.values():
        parsed = requests.read(step)[0] if step.kind == "model" else None
        view, path = viewer.view(step, reversed(calls), parsed), f"run/steps/{step.number}"
        yield path, _JSON, encoder.encode(view)
        for side, body in (("sent", step.sent()), ("received", content.received(step))):
            yield f"{path}/raw/{side}", _BYTES, body
            if any(each.side == side and each.id not in images for each in view.images):
                yield from ((f"images/{each.id}", each.type, each.encoded) for each in pictures_in(body))
        images.update(each.id for each in view.images)
        calls += [step] * (step.kind == "model")


class _StepEncoder:
    """The history goes first, where the log knows it at a glance, and each of its messages is encoded once."""

    def __init__(self) -> None:
        self._messages: list[Any] = []
        self._encoded: list[bytes] = []

    def encode(self, view: FullStep) -> bytes:
        rest = dict(vars(view))
        request = dict(rest.pop("request"))
        if not (view.kind == "model" and "api" in request and (messages := request.pop("messages"))):
            return encode(view)
        same, self._messages = same_start(messages, self._messages), messages
        self._encoded[same:] = map(encode, messages[same:])
        return b'{"request":{"messages":[%s],%s,%s' % (b",".join(self._encoded), encode(request)[1:], encode(rest)[1:])
