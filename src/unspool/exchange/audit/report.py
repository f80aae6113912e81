"""What a run says of who did what and why, as plain JSON. Long values are cut: the run beside it has them whole."""

from __future__ import annotations

import json
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from unspool.analysis import content, steps
from unspool.analysis.decisions import decision_log
from unspool.analysis.history import Requests
from unspool.analysis.lineage.ingredients import lineage_of
from unspool.analysis.lineage.views import by_sort
from unspool.analysis.views import Run, as_json
from unspool.analysis.views import Step as Line
from unspool.analysis.why.story import Act, Story
from unspool.formats import loose
from unspool.formats.call import Message
from unspool.model.answers import verdict_in
from unspool.model.run import Recording

Row = dict[str, Any]

MAX_VALUE = 8_000

_FACTS = ("id", "name", "status", "created", "duration", "exit_status", "stop_reason", "problem", "tags", "imported")
_CONDITIONS = ("python", "platform", "git", "image")
_APPROVERS = ("by", "answered_by", "approver", "user")
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")


def sections(run: Recording, view: Run) -> dict[str, Any]:
    story = Story(run)
    models, messages = _model_calls(story)
    made_of = by_sort(lineage_of(run))
    return {
        "run": {name: as_json(getattr(view, name)) for name in _FACTS}
        | {name: run.conditions[name] for name in _CONDITIONS if name in run.conditions},
        "inputs": _inputs(run, view, story),
        "messages": messages,
        "models": models,
        "lineage": [{"sort": sort} | each.to_json() for sort, found in made_of.items() for each in found],
        "decisions": [_row(**each.to_json()) for each in decision_log(run)],
        "approvals": list(_approvals(view, story)),
        "grants": list(_annotated(view, "grant")),
        "tools": [_interaction(view, act) for act in story.calls],
        "side_effects": [*_side_effects(view, story), *_written(run, view)],
        "not_captured": [each.to_json() for each in view.escapes],
        "outputs": _row(
            last_answer=next((act.said.text for act in reversed(story.models) if act.said and act.said.text), None),
            result=view.output,
            stdout=view.stdout,
            stderr=view.stderr,
            error=view.error,
        ),
        "timeline": list(_timeline(view, view.steps)),
    }


def _inputs(run: Recording, view: Run, story: Story) -> Row:
    def read(source: str) -> list[str]:
        found = (each for each in run.readings if each.source == source and each.values != [None])
        return list(dict.fromkeys(str(each.key) for each in found))

    typed = (act for act in story.acts if act.step.kind == "human" and not act.step.request.get("approval"))
    return _row(
        command=view.command,
        entry=view.entry,
        arguments=view.input,
        flags=view.flags,
        variables_read=read("env"),
        files_read=read("file"),
    ) | {"typed": [_row(step=act.index, prompt=act.asked, answer=content.result(act.step)) for act in typed]}


def _model_calls(story: Story) -> tuple[list[Row], list[Row]]:
    """Each configuration with the steps that used it, and each message from outside at the step that first sent it."""
    requests, configurations, messages = Requests(), dict[str, Row](), list[Row]()
    for act in story.models:
        asked, kept = requests.read(act.step)
        used = _row(
            model=asked.model or act.name,
            answered_by=act.said and act.said.model,
            url=None if content.is_made_up(act.step) else act.step.request.get("url"),
            parameters=asked.parameters,
            tools_offered=[tool.name for tool in asked.tools],
            system_prompt=asked.system,
        )
        configurations.setdefault(repr((used, asked.system)), {"steps": []} | used)["steps"].append(act.index)
        fresh = (each for each in asked.messages[kept:] if each.role != "assistant")
        messages += [_row(step=act.index, role=each.role, text=text) for each in fresh if (text := _said(each))]
    return list(configurations.values()), messages


def _said(message: Message) -> str:
    parts = (part for part in message.parts if part.kind != "tool_result")
    return "\n".join(part.text if part.kind == "text" else f"[{part.kind}] {part.text}" for part in parts)


def _approvals(view: Run, story: Story) -> Iterator[Row]:
    for act in story.acts:
        if act.step.kind != "human":
            continue
        answer = content.result(act.step)
        # A yes or no that was typed at a prompt is an approval too.
        if (verdict := verdict_in(answer)) or act.step.request.get("approval"):
            yield _row(
                step=act.index,
                time=_time(view, act.step.ended) if content.is_timed(act.step) else None,
                name=act.name,
                asked=content.question(act.step) if act.step.request.get("approval") else act.asked,
                verdict=verdict,
                by=next(filter(None, map(loose.table(answer).get, _APPROVERS)), None),
                answer=answer,
                error=act.error,
                origin=_origin(act),
            )
    yield from _annotated(view, "approval", "escalation")


def _annotated(view: Run, *kinds: str) -> Iterator[Row]:
    for note in view.annotations:
        if note.kind in kinds:
            when = {"after_step": note.after, "time": _time(view, note.started)}
            yield _row(**when, kind=note.kind, name=note.name, details=note.details, location=note.location)


def _interaction(view: Run, act: Act) -> Row:
    return _row(
        step=None if act.unrecorded else act.index,
        time=_time(view, act.step.started) if content.is_timed(act.step) and not act.unrecorded else None,
        kind=act.kind,
        name=act.name,
        chosen_at_step=act.chooser and act.chooser.index,
        arguments=act.asked,
        result=act.got,
        error=act.error or (None if act.unrecorded or act.step.state == "ok" else act.step.state),
        origin=_origin(act),
        location=None if act.unrecorded else steps.location_of(act.step.site),
    )


def _origin(act: Act) -> str | None:
    """Only where the step was not simply done in this run."""
    if act.unrecorded:
        return f"known only from the prompt of step {act.index}"
    return None if act.step.origin == "live" else act.step.origin


def _side_effects(view: Run, story: Story) -> Iterator[Row]:
    for act in story.calls:
        if basis := _why_an_effect(act):
            row = _interaction(view, act)
            del row["kind"], row["location"]
            yield row | {"known_by": basis}


def _why_an_effect(act: Act) -> str | None:
    """A run does not see what became of a call, so each entry says how much its place in the list is worth."""
    request = {} if act.unrecorded else act.step.request
    if act.kind == "effect" or (act.writes and "effect" in request):
        return "its declaration" if act.kind == "effect" else "its operation"
    if act.kind == "http":
        method = loose.text(request.get("method"))
        return None if method in _SAFE_METHODS else f"its method, {method}"
    if act.kind == "command":
        return "being a command"
    return "its name only" if act.writes else None


def _written(run: Recording, view: Run) -> Iterator[Row]:
    for path, size in view.files.items():
        yield _row(name=path, result=f"{size:,} bytes written", known_by="a file's writes")
    for target in dict.fromkeys(each.target for each in run.outputs if each.target.startswith("changes:")):
        lines = content.readable(run.output(target)).strip()
        yield _row(name=target.partition(":")[2], result=lines, known_by="a file's changes")


def _timeline(view: Run, lines: list[Line]) -> Iterator[Row]:
    for line in lines:
        time = None if "clock" in line.lacks else _time(view, line.started)
        yield _row(step=line.index, time=time, kind=line.kind, name=line.name, summary=line.summary, error=line.error)
        yield from _timeline(view, line.children)


def _time(view: Run, seconds: float | None) -> str | None:
    """None in a fork, whose steps count from when its parent began, and in an import with no date."""
    if view.created is None or seconds is None or view.parent or not (view.imported or {"dated": True})["dated"]:
        return None
    return str(as_json(view.created + timedelta(seconds=seconds)))


def _row(**fields: Any) -> Row:
    return {name: _cut(value) for name, value in fields.items()}


def _cut(value: Any) -> Any:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=repr)
    if len(text) > MAX_VALUE:
        return f"{text[:MAX_VALUE]}… [{len(text) - MAX_VALUE:,} more characters are in the run]"
    return value if isinstance(value, str) else json.loads(text)
