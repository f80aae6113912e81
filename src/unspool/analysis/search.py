"""Finding text in a run, whatever escaping, compression or streaming did to it on the way."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from unspool.analysis import content
from unspool.formats import loose
from unspool.model.prefixes import common_prefix
from unspool.model.run import Recording, Step

_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
_SUBJECTS = ("url", "argv", "shell", "prompt", "statement", "key")
_WIDEST = 24  # bytes for one character: a surrogate pair, escaped twice, and some to spare


def holds_text(run: Recording, text: str) -> bool:
    """Whether any step, annotation, input, output or error holds `text`, in either case."""
    wanted = text.casefold()
    return any(_holds(found, wanted) for found in texts_of(run, _WIDEST * len(text)))


def steps_with_text(run: Recording, text: str) -> list[Step]:
    """Those that hold `text`, but for model calls that only resend it."""
    wanted, overlap = text.casefold(), len(json.dumps(text)[1:-1]) - 1
    return list({step.id: step for step, found in _step_texts(run, overlap) if _holds(found, wanted)}.values())


def _holds(found: str, wanted: str) -> bool:
    return any(wanted in form.casefold() for form in unescaped(found))


def unescaped(text: str) -> Iterator[str]:
    """The text, and then with one level of JSON's escapes undone at a time: tool arguments are JSON inside JSON."""
    yield text
    for _ in range(2):
        if "\\" in text:
            yield (text := _ESCAPES.sub(lambda run_of: json.loads(f'"{run_of[0]}"'), text))


def texts_of(run: Recording, overlap: int) -> Iterator[str]:
    yield " ".join(map(str, [run.header.get("name") or "", *(run.header.get("command") or ())]))
    yield json.dumps([run.header.get("entry") or "", (run.finish or {}).get("stop_reason") or ""])
    if imported := loose.table(run.header.get("imported")):
        yield json.dumps([imported.get("trace") or "", run.conditions.get("conversation_state") or ""])
    yield from (body.read().decode(errors="replace") for body in (run.input, run.result) if body)
    for reading in run.readings:
        if reading.source in ("annotation", "flag") and reading.body:
            names = " ".join(str(loose.table(marks).get("name", "")) for marks in reading.values)
            yield f"{names} {reading.body.read().decode(errors='replace')}"
    if error := (run.finish or {}).get("error"):
        yield json.dumps(error)
    for target in dict.fromkeys(output.target for output in run.outputs):
        yield run.output(target).decode(errors="replace")
    yield from (found for _, found in _step_texts(run, overlap))


def _step_texts(run: Recording, overlap: int) -> Iterator[tuple[Step, str]]:
    earlier = b""
    for step in run.steps.values():
        yield step, step.name
        yield step, json.dumps([step.request.get(key) for key in _SUBJECTS if key in step.request])
        yield step, content.raised(step) or ""
        if "attributes" in step.details:
            yield step, json.dumps(step.details["attributes"])
        sent, seen = step.sent(), 0
        if step.kind == "model":
            # Each request repeats the history, which has been searched already.
            earlier, seen = sent, common_prefix(sent, earlier)
            said = content.answer(step)
            yield step, said.text
            for part in said.parts:
                yield step, part.text if part.arguments is None else json.dumps(part.arguments)
        yield step, sent[max(seen - overlap, 0) :].decode(errors="replace")
        yield step, content.received(step).decode(errors="replace")
