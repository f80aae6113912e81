"""One step with all that the page shows of it, but for its images and raw bytes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from unspool.analysis import content, steps
from unspool.analysis.logprobs import scored_tokens
from unspool.analysis.retrieval import Choices
from unspool.analysis.viewer.images import pictures_in, placed, without_pictures
from unspool.analysis.viewer.shapes import FullStep
from unspool.analysis.viewer.window import Sizes, news_in, same_start, shares_of, with_message
from unspool.analysis.views import as_json
from unspool.formats import loose
from unspool.formats.call import Message, ModelRequest
from unspool.formats.parse import parse_request
from unspool.model.run import Step
from unspool.model.values import plain

_LONGEST_TEXT = 200_000
_REQUESTS_KEPT = 4


class _History(NamedTuple):
    """Messages and their views, and for each the sizes of all up to it, and whether any of those was clipped."""

    messages: list[Message]
    views: list[dict[str, Any]]
    totals: list[tuple[Sizes, bool]]


class StepViewer:
    """Each call resends what the last one sent, so the work on the last few requests is kept."""

    def __init__(self, choices: Callable[[Step], Choices]) -> None:
        self._choices = choices
        self._requests: dict[int, ModelRequest] = {}
        self._history = _History([], [], [])

    def view(self, step: Step, earlier_calls: Iterable[Step], parsed: ModelRequest | None = None) -> FullStep:
        """`earlier_calls` are the model calls before it, the latest first. Its request may be `parsed` already."""
        sent, is_model = step.sent(), step.kind == "model" and "api" in step.request
        choices = self._choices(step) if content.kind_of(step) == "retrieval" else None
        detail = steps.detail(replace(step, body=None) if is_model else step, choices)
        asked = self._request_of(step, sent, parsed) if is_model else ModelRequest()
        news = news_in(asked, earlier_calls if is_model else (), self._request_of)
        history, clipper = self._look_at(asked.messages), _Clipper()
        sizes, is_cut = history.totals[-1] if history.totals else (Sizes(), False)
        request = clipper.clip(detail.request | (as_json(replace(asked, messages=[])) if is_model else {}))
        request |= {"messages": history.views} if is_model else {}
        tokens = scored_tokens(detail.response.pop("logprobs", []))
        changes = clipper.clip(loose.table(plain(loose.parse_json(step.received("state")))))
        line = {name: value for name, value in vars(detail).items() if name not in ("sent", "received")}
        line |= {"request": request, "response": clipper.clip(detail.response)}
        return FullStep(
            **line,
            lane=step.lane,
            previous_call=steps.index_of(news.previous) if news.previous else None,
            new_messages=news.messages,
            dropped_messages=news.dropped,
            system_changed=news.system,
            tools_changed=news.tools,
            window=shares_of(asked, sizes, detail.input_tokens),
            tokens=tokens,
            state_changes=changes,
            images=placed(pictures_in(sent), "sent", asked.messages)
            + placed(pictures_in(detail.received), "received", []),
            sent_size=len(sent),
            received_size=len(detail.received),
            clipped=clipper.has_cut or is_cut,
        )

    def _look_at(self, messages: list[Message]) -> _History:
        before = self._history
        same = same_start(messages, before.messages)
        while same < min(len(messages), len(before.messages)) and _are_alike(before.messages[same], messages[same]):
            same += 1
        now = _History(messages, before.views[:same], before.totals[:same])
        for at in range(same, len(messages)):
            sizes, is_cut = now.totals[-1] if at else (Sizes(), False)
            now.views.append((clipper := _Clipper()).clip(as_json(messages[at])))
            now.totals.append((with_message(sizes, messages, at), is_cut or clipper.has_cut))
        self._history = now if messages else before
        return now

    def _request_of(self, step: Step, sent: bytes | None = None, parsed: ModelRequest | None = None) -> ModelRequest:
        kept = self._requests
        if (asked := kept.get(step.id)) is None:
            api, url = (loose.text(step.request.get(name)) for name in ("api", "url"))
            asked = parsed or parse_request(api, sent or step.sent(), url)
            self._requests = dict([*kept.items(), (step.id, asked)][-_REQUESTS_KEPT:])
        return asked


def _are_alike(one: Message, other: Message) -> bool:
    """Equal arguments may still differ, as 1 does from true."""
    return one == other and all(
        a.arguments is None or repr(a.arguments) == repr(b.arguments)
        for a, b in zip(one.parts, other.parts, strict=True)
    )


class _Clipper:
    has_cut = False

    def clip(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.clip(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.clip(item) for item in value]
        if not isinstance(value, str) or len(value) < 32:
            return value
        if len(text := without_pictures(value)) <= _LONGEST_TEXT:
            return text
        self.has_cut = True
        return f"{text[:_LONGEST_TEXT]}… ({len(text) - _LONGEST_TEXT:,} more characters)"
