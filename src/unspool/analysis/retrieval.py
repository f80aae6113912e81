"""A retrieval's candidates, in whatever shape its result has, and which of them reached a model."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, islice
from typing import Any

from unspool.analysis import content
from unspool.analysis.search import unescaped
from unspool.formats import loose
from unspool.model.digests import digest_of
from unspool.model.run import Recording, Step

_LISTS = ("candidates", "documents", "results", "matches", "hits", "nodes", "points", "data")
_INNER = ("node", "document", "text_resource", "payload", "_source", "metadata")
_TEXTS = ("page_content", "text", "content", "snippet", "document", "chunk", "body")
_IDS = ("source", "file_name", "url", "id", "id_", "_id", "doc_id", "title")
_SCORES = ("score", "relevance_score", "similarity", "_score", "distance")
_LATER_CALLS = 5  # in which a candidate is looked for
_PROBE = 200  # letters of its beginning; a prompt may cut the rest off
_NOT_LETTERS = re.compile(r"\\n|[\W_]+")


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """`chosen` is None where that is not known."""

    id: str | None
    score: float | None
    chosen: bool | None
    digest: str
    text: str


def candidates_of(step: Step) -> list[Candidate]:
    result = content.result(step)
    if isinstance(result, dict):
        result = next((result[name] for name in _LISTS if isinstance(result.get(name), list)), [result])
    items = result if isinstance(result, list) else [result] if result else []
    scores = dict(step.details.get("scores") or ())
    found = map(_candidate, items)
    return [each if each.score is not None else replace(each, score=scores.get(each.digest)) for each in found]


class Choices:
    """Unless a result says itself which were chosen, they are those whose text is in one of the next prompts."""

    def __init__(self, run: Recording) -> None:
        self._models = [step for step in run.steps.values() if step.kind == "model"]
        self._latest = list(accumulate((step.started for step in self._models), max))
        self._prompts: dict[int, str] = {}

    @classmethod
    def after(cls, step: Step, begun: Iterable[Step]) -> Choices:
        """For this step alone. Of the steps `begun` from it on, no more are taken than it needs."""
        return cls(Recording(steps={each.id: each for each in _later_calls(step, begun)}))

    def of(self, step: Step) -> list[Candidate]:
        found = candidates_of(step)
        if any(each.chosen is not None for each in found):
            return [replace(each, chosen=bool(each.chosen)) for each in found]
        onwards = range(bisect_left(self._latest, step.ended or 0), len(self._models))
        later = _later_calls(step, map(self._models.__getitem__, onwards))
        self._prompts = {each.id: self._prompt(each) for each in later}
        return [replace(each, chosen=self._is_quoted(each.text)) for each in found] if self._prompts else found

    def _prompt(self, step: Step) -> str:
        return self._prompts.get(step.id) or _letters(step.sent().decode(errors="replace"))

    def _is_quoted(self, text: str) -> bool:
        probe = _letters(text)[:_PROBE]
        return bool(probe) and any(probe in prompt for prompt in self._prompts.values())


def _later_calls(step: Step, begun: Iterable[Step]) -> Iterator[Step]:
    inside = {each.id for each in step.family()}
    calls = (each for each in begun if each.kind == "model" and each.id not in inside)
    return islice((each for each in calls if each.started >= (step.ended or 0)), _LATER_CALLS)


def _letters(text: str) -> str:
    *_, plainest = unescaped(text)
    return _NOT_LETTERS.sub("", plainest)


def _candidate(item: Any) -> Candidate:
    score = None
    if isinstance(item, list) and len(item) == 2 and any(map(loose.is_number, item)):  # a document beside its score
        item, score = sorted(item, key=loose.is_number)
    layers = [item] if isinstance(item, dict) else []
    for layer in layers:
        layers += [layer[name] for name in _INNER if isinstance(layer.get(name), dict)]

    def values(names: tuple[str, ...]) -> list[Any]:
        return [layer[name] for name in names for layer in layers if layer.get(name) not in (None, "")]

    text = next((each for each in values(_TEXTS) if isinstance(each, str)), None) or loose.as_text(item)
    return Candidate(
        id=next(map(loose.as_text, values(_IDS)), None),
        score=next(filter(loose.is_number, [score, *values(_SCORES)]), None),
        chosen=next((each for each in values(("chosen",)) if isinstance(each, bool)), None),
        digest=digest_of(text),
        text=text,
    )
