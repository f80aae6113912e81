"""A recorded step as a line of a timeline, or in full."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Mapping
from typing import Any

from unspool.analysis import content, retrieval, timing, views
from unspool.formats import loose
from unspool.formats.call import ModelResponse, Usage
from unspool.model.answers import verdict_in
from unspool.model.errors import UnspoolError
from unspool.model.run import Site, Step

_SUMMARY_LENGTH = 240
_ARGUMENTS_LENGTH = 60  # short enough to leave room on the line for the result
_STATEMENT_LENGTH = 100
_ROWS_SHOWN = 20


def outlines(siblings: list[Step], since: float | None, answers: Mapping[int, ModelResponse]) -> list[views.Step]:
    """The steps inside one that began at `since`, or those at the top."""
    waits = timing.waits(siblings, since, answers)
    return [outline(step, answers, queued=waits[step.id]) for step in siblings]


def outline(
    step: Step, answers: Mapping[int, ModelResponse], *, with_children: bool = True, queued: float | None = None
) -> views.Step:
    """`answers` holds, by step id, those that are parsed already."""
    said = (answers.get(step.id) or content.answer(step)) if step.kind == "model" else None
    usage = said.usage if said else Usage()
    # SDKs close a stream at its last event without reading on to the end of the body.
    state = "ok" if step.state == "abandoned" and said and said.complete else step.state
    return views.Step(
        index=index_of(step),
        id=f"s{step.id}",
        kind=content.kind_of(step),
        name=step.name,
        state=state,
        origin=step.origin,
        started=step.started,
        duration=None if step.ended is None or not content.is_timed(step) else round(step.ended - step.started, 6),
        queued=queued,
        first_token=timing.first_token(step, said) if said else None,
        model_time=timing.model_time(step),
        tool_time=timing.tool_time(step),
        location=location_of(step.site),
        summary=shorten(_gist(said) if said else _summary(step), _SUMMARY_LENGTH),
        error=_error(step, said),
        notes=_notes(step, said),
        input_tokens=usage.input,
        output_tokens=usage.output,
        linked_run=content.linked_run(step),
        lacks=content.lacks(step.details),
        children=outlines(step.children, step.started, answers) if with_children else [],
    )


def detail(step: Step, choices: retrieval.Choices | None = None) -> views.StepDetail:
    response = content.response_view(step)
    if content.kind_of(step) == "retrieval" and "result" in response:
        response["candidates"] = views.as_json(choices.of(step) if choices else retrieval.candidates_of(step))
    if step.request.get("approval") and "result" in response:
        response["verdict"] = verdict_in(response["result"])
    return views.StepDetail(
        **vars(outline(step, {})),
        request=content.request_view(step),
        response=response,
        sent=step.sent(),
        received=content.received(step),
    )


def index_of(step: Step) -> int | str:
    return int(step.number) if step.number.isdecimal() else step.number


def numbers_of(index: int | str) -> list[int]:
    """From "12.1": the top-level step's number, then each child's."""
    if not re.fullmatch(r"[0-9]{1,18}(\.[0-9]{1,18})*", str(index)):
        raise UnspoolError(f"{index!r} is not a step's number; give one such as 12, or 12.1 for a step inside it")
    return list(map(int, str(index).split(".")))


def location_of(site: Site | None) -> str | None:
    return f"{site.file}:{site.line} in {site.function}" if site else None


def shorten(text: str, length: int) -> str:
    """On one line, and no longer than `length`."""
    line = " ".join(text[: 8 * length].split())
    return line if len(line) <= length and len(text) <= 8 * length else line[: length - 1] + "…"


def argument_list(arguments: Any) -> str:
    if isinstance(arguments, dict):
        return ", ".join(f"{name}={_json(value)}" for name, value in arguments.items())
    return loose.as_text(arguments)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _gist(said: ModelResponse) -> str:
    calls = ", ".join(f"{call.name}({argument_list(call.arguments)})" for call in said.tool_calls)
    words = said.text or " ".join(part.text for part in said.parts if part.kind in ("refusal", "audio"))
    if calls:
        return f"calls {calls}" + (f" · {words}" if words else "")
    return words or (f"(reasoning) {said.reasoning}" if said.reasoning else "")


def _summary(step: Step) -> str:
    if step.kind == "http":
        status = loose.count(content.head(step).get("status"))
        return f"{status or ''} {content.readable(content.received(step))}"
    if step.kind == "command":
        argv = step.request.get("argv")
        asked = shlex.join(map(str, argv)) if isinstance(argv, list) else loose.as_text(step.request.get("shell"))
        got = content.readable(content.received(step))
    else:
        asked, got = _asked(step), _got(step) if step.state == "ok" and step.outcome("result") else ""
    asked = shorten(asked, _STATEMENT_LENGTH if "statement" in step.request else _ARGUMENTS_LENGTH)
    return f"{asked} → {got}" if got.strip() else asked


def _asked(step: Step) -> str:
    given = content.question(step) if step.body else None
    subject = " ".join(loose.as_text(step.request[field]) for field in ("statement", "key") if field in step.request)
    listed = f"({shorten(argument_list(given), _ARGUMENTS_LENGTH - 2)})" if given or (step.body and not subject) else ""
    return loose.text(step.request.get("prompt")) or f"{subject} {listed}"


def _got(step: Step) -> str:
    if content.kind_of(step) == "retrieval":
        found = retrieval.candidates_of(step)
        scores = ("" if each.score is None else f" {each.score:.3g}" for each in found)
        names = (shorten(each.id or _json(each.text), 30) + score for each, score in zip(found, scores, strict=True))
        return f"{len(found)} found" + (f": {', '.join(names)}" if found else "")
    result = content.result(step)
    if isinstance(result, str) and "lacks" in step.details:  # a transcript has JSON as the text that the model saw
        result = loose.parse_json(result, otherwise=result) if result.startswith(("{", "[")) else result
    if step.kind == "query" and (rows := _rows(loose.table(result))):
        return rows
    if result is None and step.request.get("effect") in ("write", "local"):
        return "done"
    verdict = verdict_in(result) if step.request.get("approval") else None
    return f"{verdict} {_json(result)}" if verdict and isinstance(result, dict) else verdict or _json(result)


def _rows(result: dict[str, Any]) -> str:
    rows, count = result.get("rows"), loose.count(result.get("count"))
    if isinstance(rows, list):
        return f"{len(rows):,}{'+' * bool(result.get('more'))} row{'s' * (len(rows) != 1)} {_json(rows[:_ROWS_SHOWN])}"
    return "" if count is None else f"{count:,} changed"


def _error(step: Step, said: ModelResponse | None) -> str | None:
    if raised := content.raised(step):
        return raised
    if step.kind == "command" and (status := step.details.get("status")):
        return f"exit status {status}"
    response = content.head(step)
    reported = said.error if said else None
    if (status := loose.count(response.get("status")) or 0) >= 400:
        line = f"HTTP {status} {loose.text(response.get('reason'))}".strip()
        return f"{line}: {reported}" if reported else line
    return reported


def _notes(step: Step, said: ModelResponse | None) -> list[str]:
    notes = []
    if said and said.truncated:
        notes.append("the answer was cut short by a token limit")
    if said and said.streamed and not said.complete and not said.error and step.state == "ok":
        notes.append("the stream ended before the answer did")
    if step.details.get("rewritten"):
        notes.append("a credential in it was replaced")
    if child := step.details.get("child_run"):
        notes.append(f"its Python program is recorded as run {child}")
    if changed := step.details.get("changed_state"):
        notes.append(f"it changed the program's state: {', '.join(map(str, changed))}")
    if lost := step.details.get("unstorable"):
        notes.append(f"values of these types could not be stored: {', '.join(map(str, lost))}")
    for name in ("error", "thought", "reasoning"):  # that an imported record has beside a tool's result
        if words := loose.error_text(loose.table(step.details.get("attributes")).get(name)):
            notes.append(f"its {name} in the source: {shorten(words, _SUMMARY_LENGTH)}")
    return notes
