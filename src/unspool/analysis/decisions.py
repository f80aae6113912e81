"""The decision log: what a run's models, guardrails and people decided, beside what the program then did."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from unspool.analysis import content, runs, steps, verdicts
from unspool.analysis.annotations import annotations_of
from unspool.analysis.history import Requests
from unspool.analysis.views import Annotation, Decision
from unspool.formats import loose
from unspool.formats.call import ModelResponse, Part
from unspool.model.answers import verdict_in
from unspool.model.run import Recording, Step
from unspool.model.values import describe_error

_THOUGHT = re.compile(r"\s*<(think|thinking)>(.*?)</\1>", re.DOTALL)
_PLAN_WORD = re.compile(r"(?i)\bplan\b|\bI(?: will|'ll)\b")
_LIST_ITEM = re.compile(r"(?im)^\W{0,4}(?:step )?[0-9]+[.):]\W*\s")
_PLAN_KEYS = {"plan", "steps", "todos", "tasks"}
_TOOL_KINDS = {"think": "reasoning"} | dict.fromkeys(("plan", "update_plan", "write_todos", "todowrite"), "plan")
_DECLARED = ("plan", "guardrail", "policy", "validation", "handoff", "escalation", "approval")
_LINE = 240
_LOOK_AHEAD = 200  # steps in which the consequence of a decision is looked for


class _Sequel(NamedTuple):
    action: str
    outcome: str
    step: Step | None = None
    failed: bool = False


def decision_log(run: Recording) -> list[Decision]:
    return list(_Log(run).decisions())


class _Log:
    def __init__(self, run: Recording) -> None:
        self._run = run
        self._steps = list(run.steps.values())
        self._places = {step.id: at for at, step in enumerate(self._steps)}
        self._answers = runs.answers_of(run)
        self._claimed: set[int] = set()
        self._requests = Requests()

    def decisions(self) -> Iterator[Decision]:
        declared: dict[object, list[Annotation]] = {}
        for each in annotations_of(self._run):
            if each.kind in _DECLARED:
                declared.setdefault(each.after, []).append(each)
        yield from (self._of_annotation(each, 0) for each in declared.get(None, ()))
        for place, step in enumerate(self._steps, start=1):
            yield from self._of_step(step)
            yield from (self._of_annotation(each, place) for each in declared.get(steps.index_of(step), ()))

    def _of_step(self, step: Step) -> Iterator[Decision]:
        if said := self._answers.get(step.id):
            yield from self._of_model(step, said)
        elif step.kind == "human" and step.state == "ok":
            answer, prompt = content.result(step), loose.text(step.request.get("prompt"))
            if step.request.get("approval"):
                prompt = f"{step.name}({steps.argument_list(content.question(step))}) →"
            if (verdict := verdict_in(answer)) or prompt:
                yield _decision(step, "human", f"{prompt.strip()} {loose.as_text(answer)}", self._next(step), verdict)
        elif ruling := verdicts.of_step(step):
            yield _decision(step, "guardrail", ruling.reason, self._next(step), ruling.verdict)

    def _of_annotation(self, note: Annotation, next_place: int) -> Decision:
        sequel = self._sequel(self._steps[next_place]) if next_place < len(self._steps) else self._ending()
        details = {name: value for name, value in note.details.items() if value is not None}
        verdict = loose.as_text(details.pop("verdict", None)) or verdict_in(details.get("answer"))
        kind = "human" if note.kind == "approval" else note.kind
        return _decision(note.after or 0, kind, f"{note.name} {steps.argument_list(details)}", sequel, verdict)

    def _of_model(self, step: Step, said: ModelResponse) -> Iterator[Decision]:
        chosen = [(call, self._call_made(step, call, said)) for call in said.tool_calls]
        sequel = chosen[0][1] if chosen else self._next(step)
        inline = _THOUGHT.match(said.text)
        text = said.text[inline.end() if inline else 0 :].strip()
        for thought in filter(None, (said.reasoning, inline and inline[2].strip())):
            yield _decision(step, "reasoning", thought, sequel)
        if ruling := verdicts.of_answer(said):
            yield _decision(step, "guardrail", ruling.reason, sequel, ruling.verdict)
        elif text:
            yield _decision(step, "plan" if _is_plan(text) else "reasoning" if chosen else "answer", text, sequel)
        for call, made in chosen:
            kind = _TOOL_KINDS.get(str(call.name).lower(), "tool")
            yield _decision(step, kind, f"{call.name}({steps.argument_list(call.arguments)})", made)

    def _later(self, step: Step) -> Iterator[Step]:
        start = self._places[step.id] + 1
        return iter(self._steps[start : start + _LOOK_AHEAD])

    def _call_made(self, step: Step, call: Part, said: ModelResponse) -> _Sequel:
        if call.hosted:
            result = _result_of(call, said.parts)
            outcome = result.text if result else ""
            return _Sequel(f"the provider ran {call.name}", outcome, failed=bool(result and result.failed))
        # The request that reports the result ends the search: a tool that ran later was chosen later.
        report, candidates = None, []
        for later in self._later(step):
            if later.kind == "tool" and later.name == call.name and later.id not in self._claimed:
                if _passes(call, later):
                    return self._claim(later)
                candidates.append(later)
            elif later.kind == "model" and (report := _reported(call, later, self._requests)):
                break
        if candidates:
            return self._claim(candidates[0])
        if report:
            return _Sequel("no tool step was recorded", f"the model was told: {report.text}", failed=report.failed)
        return _Sequel("no tool step was recorded", self._ending().outcome)

    def _claim(self, tool: Step) -> _Sequel:
        self._claimed.add(tool.id)
        return self._sequel(tool)

    def _next(self, step: Step) -> _Sequel:
        """The next step of the same task or thread, else the next to begin once this one had ended."""
        ended = step.started if step.ended is None else step.ended
        later = [each for each in self._later(step) if each.parent != step.id]
        own = (each for each in later if each.lane == step.lane and each.parent == step.parent)
        following = next(own, None) or next((each for each in later if each.started >= ended), None)
        parent = self._run.steps.get(step.parent or 0)
        if parent and (following is None or following.parent != parent.id):
            return self._sequel(parent)._replace(action=f"{parent.kind} {parent.name} ended")
        return self._sequel(following) if following else self._ending()

    def _sequel(self, step: Step) -> _Sequel:
        view = steps.outline(step, self._answers, with_children=False)
        action, outcome = f"{view.kind} {step.name}", view.summary
        if step.kind == "tool":
            action += f"({steps.argument_list(content.arguments(step))})"
            outcome = loose.as_text(content.result(step)) or "returned nothing"
        if view.kind == "retrieval":
            outcome = view.summary.rpartition(" → ")[2]
        outcome = view.error or (outcome if view.state == "ok" else view.state)
        return _Sequel(action, outcome, step, failed=view.error is not None)

    def _ending(self) -> _Sequel:
        error = (self._run.finish or {}).get("error")
        outcome = {"ok": "the run ended well", "failed": "the run failed"}.get(self._run.status, "the recording stops")
        reason = describe_error(error) if error else loose.word((self._run.exit or {}).get("fault"))
        return _Sequel(
            "no further step", f"{outcome}: {reason}" if reason else outcome, None, self._run.status == "failed"
        )


def _decision(step: Step | int | str, kind: str, text: str, sequel: _Sequel, verdict: str | None = None) -> Decision:
    return Decision(
        step=steps.index_of(step) if isinstance(step, Step) else step,
        kind=kind,
        text=text.strip(),
        verdict=verdict,
        action=steps.shorten(sequel.action, _LINE),
        action_step=steps.index_of(sequel.step) if sequel.step else None,
        outcome=steps.shorten(sequel.outcome, _LINE),
        failed=sequel.failed,
    )


def _is_plan(text: str) -> bool:
    if document := loose.table(loose.parse_json(text)):
        return any(document.get(key) for key in _PLAN_KEYS)
    first, second, *_ = *islice(_LIST_ITEM.finditer(text), 2), None, None
    return bool(first and second and _PLAN_WORD.search(text, 0, first.end()))


def _passes(call: Part, tool: Step) -> bool:
    """Whether the tool got the call's arguments. It may have got others besides, such as a framework's context."""
    given = content.arguments(tool)
    if isinstance(call.arguments, dict) and isinstance(given, dict):
        return all(given.get(name) == value for name, value in call.arguments.items())
    return bool(given == call.arguments)


def _reported(call: Part, later: Step, requests: Requests) -> Part | None:
    if not call.call_id or call.call_id.encode(errors="replace") not in later.sent():
        return None
    messages = requests.read(later)[0].messages
    return _result_of(call, (part for message in reversed(messages) for part in message.parts))


def _result_of(call: Part, parts: Iterable[Part]) -> Part | None:
    return next((part for part in parts if part.kind == "tool_result" and part.call_id == call.call_id), None)
