"""A run file as a line of a listing, or as a whole timeline."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from unspool.analysis import content, steps
from unspool.analysis.annotations import annotations_of, flag_readings
from unspool.analysis.views import Escape, Run, RunInfo
from unspool.formats import loose
from unspool.formats.call import ModelResponse
from unspool.model.run import Event, Reading, Recording
from unspool.model.values import describe_error, plain

_BOOKKEEPING = ("spawn", "wait", "annotation")  # stored as readings, although the program never reads them


def identity(header: Event) -> dict[str, Any]:
    """The fields of `RunInfo` that the first event gives."""
    created, fork = header.get("created"), loose.table(header.get("fork"))
    at = loose.as_text(fork.get("at"))
    described = [str(change) for change in fork.get("described") or ()]
    return {
        "id": str(header["id"]),
        "name": loose.word(header.get("name")),
        "created": None if created is None else datetime.fromtimestamp(created, UTC),
        "command": [str(word) for word in header.get("command") or ()],
        "entry": {key: str(value) for key, value in loose.table(header.get("entry")).items()} or None,
        "tags": {key: str(value) for key, value in loose.table(header.get("tags")).items()},
        "parent": loose.word(fork.get("parent")),
        "forked_at": int(at) if at.isdecimal() else at or None,
        "changes": described or ["resumed"] * (fork.get("kind") == "resume"),
        "imported": _imported(header),
    }


def _imported(header: Event) -> dict[str, Any] | None:
    if not (given := loose.table(header.get("imported"))):
        return None
    words = {key: loose.word(given.get(key)) for key in ("format", "source", "trace")}
    return words | {"lacks": content.lacks(given), "dated": given.get("at") != header.get("created")}


def answers_of(run: Recording) -> dict[int, ModelResponse]:
    """By the id of each model call."""
    return {step.id: content.answer(step) for step in run.steps.values() if step.kind == "model"}


def summarize(run: Recording, path: Path, answers: dict[int, ModelResponse] | None = None) -> RunInfo:
    answers = answers_of(run) if answers is None else answers
    named = (run.steps[step_id] for step_id in answers)
    models = [step.name for step in named if "model" not in content.lacks(step.details)]
    models += [said.model for said in answers.values() if said.model]
    ending = run.exit or {}
    moments = [step.ended or step.started for step in run.steps.values()]
    moments += [float(event["at"]) for event in (run.finish, run.exit) if event and "at" in event]
    lacks = [] if "fork" in run.header else content.lacks(loose.table(run.header.get("imported")))
    is_timed = "end" not in lacks and ("clock" not in lacks or any(moments))
    return RunInfo(
        **identity(run.header),
        status=run.status,
        path=path,
        duration=max(moments, default=None) if is_timed else None,
        exit_status=None if ending.get("status") is None else int(ending["status"]),
        stop_reason=loose.word((run.finish or {}).get("stop_reason")),
        step_count=len(run.top_level),
        models=list(dict.fromkeys(models)),
        tools=list(dict.fromkeys(step.name for step in run.steps.values() if step.kind == "tool")),
        input_tokens=_total(said.usage.input for said in answers.values()),
        output_tokens=_total(said.usage.output for said in answers.values()),
        problem=loose.word(ending.get("fault")),
        redacted="redacted" in run.header,
    )


def timeline(run: Recording, path: Path, *, with_steps: bool = True) -> Run:
    answers = answers_of(run)
    error = (run.finish or {}).get("error")
    files = Counter[str]()
    for output in run.outputs:
        kind, _, written = output.target.partition(":")
        if kind in ("file", "log"):
            files[written] += output.body.size
    return Run(
        **vars(summarize(run, path, answers)),
        conditions=run.conditions,
        input=content.stored(run.input),
        output=content.stored(run.result),
        # Before a script's first step lie its imports, which are no queue.
        steps=steps.outlines(run.top_level if with_steps else [], 0.0 if "entry" in run.header else None, answers),
        annotations=annotations_of(run),
        flags=dict(flag_readings(run)),
        error=describe_error(error) if error else None,
        traceback=loose.word(loose.table(error).get("traceback")),
        escapes=[
            Escape(
                what=str(each.what),
                advice=str(each.advice),
                step=_index(run, each.step),
                location=steps.location_of(each.site),
            )
            for each in run.escapes
        ],
        files=dict(files),
        stdout=run.output("stdout").decode(errors="backslashreplace"),
        stderr=run.output("stderr").decode(errors="backslashreplace"),
    )


def readings(run: Recording) -> list[dict[str, Any]]:
    """What the program read, by source, key and step. Sensitive values are counted, but not given."""
    groups: dict[tuple[str, str, int | None], list[Reading]] = {}
    for reading in run.readings:
        if reading.source not in _BOOKKEEPING:
            groups.setdefault((reading.source, reading.key, reading.step), []).append(reading)
    rows = []
    for (source, key, step), group in groups.items():
        sensitive = any(each.sensitive for each in group)
        sizes = [each.body.size for each in group if each.body]
        values = [plain(value) for each in group for value in each.values]
        if source == "flag":
            values = [next(iter(loose.table(content.stored(each.body)).values()), None) for each in group]
        rows.append(
            {
                "source": str(source),
                "key": str(key),
                "step": _index(run, step),
                "count": sum(len(each.values) or 1 for each in group),
                "sensitive": sensitive,
                "values": None if sensitive else values,
                "size": sum(sizes) if sizes else None,
            }
        )
    return rows


def _index(run: Recording, step_id: int | None) -> int | str | None:
    return steps.index_of(run.steps[step_id]) if step_id in run.steps else None


def _total(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None
