"""Where a run holds personal data, for somebody who is about to commit it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from unspool.analysis import content
from unspool.analysis.redaction.detectors import find_personal_data, masked
from unspool.experiments.cases.results import PersonalData
from unspool.model.run import Recording
from unspool.store.reader import RunFile

_OF_NOBODY = ("clock", "wait", "spawn", "random")  # readings


def personal_data_in(*paths: Path) -> list[PersonalData]:
    """Each value once a file. A file is a text or a run; an encrypted run shows nothing."""
    found: dict[tuple[str, str], PersonalData] = {}
    for path in paths:
        seen: set[str] = set()
        for where, text in _places_in(path):
            # An agent resends its history, so most pieces of a request have been looked at before.
            fresh = [piece for piece in dict.fromkeys(text.split('"')) if piece not in seen]
            seen.update(fresh)
            for each in find_personal_data("\n".join(fresh)):
                datum = PersonalData(kind=each.kind, sample=masked(each.text), file=path.name, where=where)
                found.setdefault((path.name, each.text), datum)
    return list(found.values())


def _places_in(path: Path) -> Iterator[tuple[str, str]]:
    if path.suffix != ".spool":
        lines = path.read_text(encoding="utf-8", errors="replace").split("\n")
        yield from ((f"line {number}", line) for number, line in enumerate(lines, 1))
        return
    with RunFile(path) as file:
        if file.envelope:
            return
        run = file.load()
        yield from ((where, _text(value)) for where, value in _places(run))
        for where, value in _places(run.start_up) if run.start_up else ():
            yield f"{where} at start-up", _text(value)


def _places(run: Recording) -> Iterator[tuple[str, Any]]:
    yield "the input", run.input and run.input.read()
    for step in run.steps.values():
        where = f"step {step.number}"
        asked = [step.request, step.sent(), step.made and step.made.body and step.made.body.read()]
        yield from ((f"the request of {where}", each) for each in asked)
        # A stream may cut a value in two.
        parts = content.answer(step).parts if step.kind == "model" else []
        got = [[[part.text, part.arguments] for part in parts], content.received(step), content.head(step)]
        yield from ((f"the result of {where}", each) for each in [*got, step.received("state")])
    for each in run.readings:
        if not each.source.startswith(_OF_NOBODY):
            where = f"the {'variable' if each.source.startswith('env') else each.source} {each.key}"
            yield from ((where, value) for value in (each.values, each.body and each.body.read()))
    for target in dict.fromkeys(piece.target for piece in run.outputs):
        yield f"the output {target}", run.output(target)
    yield "the result", run.result and run.result.read()
    yield "the error", (run.finish or {}).get("error")
    yield "the command, name or tags", [run.header.get(key) for key in ("command", "name", "tags")]
    yield from ((f"the source file {name}", each.body and each.body.read()) for name, each in run.sources.items())


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else json.dumps(value, ensure_ascii=False)
