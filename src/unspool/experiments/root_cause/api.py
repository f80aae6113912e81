"""The public way to ask which step of a run is at fault."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Unpack

from unspool.analysis.listing import Place
from unspool.analysis.why.examination import Examination
from unspool.analysis.why.findings import WEAK, Finding
from unspool.analysis.why.ranking import rank
from unspool.analysis.why.story import Story
from unspool.analysis.why.tracing import trace
from unspool.analysis.why.views import Why
from unspool.model.errors import UnspoolError
from unspool.model.lacks import in_words
from unspool.model.tolerances import Tolerances
from unspool.store.files import StrPath
from unspool.store.folder import Store
from unspool.store.settings import current_settings

if TYPE_CHECKING:
    from unspool.experiments.checks import GivenCheck
    from unspool.experiments.judge_model import JudgeModel
    from unspool.experiments.root_cause.spending import ExperimentOptions


_NEEDED = ("tools", "prompt", "answer", "history", "arguments", "result", "model-calls", "content", "truncated")


def why(
    run: StrPath,
    *,
    against: StrPath | None = None,
    expect: StrPath | None = None,
    value: str | None = None,
    judge: str | None = None,
    judge_url: str | None = None,
    check: GivenCheck | None = None,
    context: int | str | None = None,
    store: StrPath | None = None,
    **options: Unpack[ExperimentOptions],
) -> Why:
    """The steps that may have spoilt a run, ranked, with the evidence against each.

    `against` is a good run, and `expect` a file of expectations. With a `value`, the step named is the one that brought
    it in. Nothing is run or sent, unless a `judge` model is named, the run is to be forked until a `check` passes, or
    the `context` of the model call with that number is to be tested. The other `options` are for those two.
    """
    if check is not None or context is not None or options:
        from unspool.experiments.root_cause.experimenting import experiment

        asked = partial(
            why, run, against=against, expect=expect, value=value, judge=judge, judge_url=judge_url, store=store
        )
        return experiment(
            asked, run, store=Store(store), against=against, check=check, context=context, options=options
        )
    if value is not None and (not isinstance(value, str) or not value.strip()):
        raise UnspoolError("there is no value to trace; give it as text, as it stands in the run")
    if value is not None and (against is not None or expect is not None):
        raise UnspoolError("tracing a value and finding a departure are two questions; ask one at a time")
    model = _judge(judge, judge_url)
    folder, rules = Store(store), _tolerances()
    place = Place(folder, folder.resolve(run))
    with ExitStack() as files:
        examined = Examination(Story(files.enter_context(place.open()).load(), rules))
        story, findings = examined.story, examined.findings
        lead: Finding | None = None
        found = Why(id=place.id or str(story.run.header["id"]), step=None, suspects=[], harmless=examined.harmless)
        found.notes.extend(_blind_spots(story))
        if expect is not None:
            findings = findings + _from_scenario(story, expect, found.notes)
        if against is not None:
            from unspool.analysis.why.departures import compare

            other = Place(folder, folder.resolve(against))
            if other.path == place.path:
                raise UnspoolError("a run does not depart from itself; give another run, one that went well")
            good = Examination(Story(files.enter_context(other.open()).load(), rules))
            comparison = compare(examined, good, (place.path, other.path), rules)
            for finding in findings:
                if finding.kind != "expectation" and finding.act.top in comparison.alike:
                    finding.score = min(finding.score, WEAK)
            lead, findings = comparison.lead, findings + comparison.hints
            found.notes.extend(comparison.notes)
        if value is not None:
            traced = trace(examined.flow, value)
            lead, found = traced.origin, replace(found, trail=traced.trail)
            found.notes.extend([traced.note] if traced.note else [])
        suspects = rank(story, examined.flow, findings, lead)
    is_found = lead is not None if value is not None else bool(suspects and suspects[0].blamed)
    found = replace(found, step=suspects[0].step if is_found else None, suspects=suspects)
    if model:
        from unspool.experiments.root_cause.opinion import opinion_of

        found = replace(found, opinion=opinion_of(model, story, [each.step for each in suspects]))
    return found


def _judge(model: str | None, url: str | None) -> JudgeModel | None:
    if model is None and url is None:
        return None
    from unspool.experiments.judge_model import JudgeModel

    return JudgeModel.named(model, url)


def _tolerances() -> Tolerances:
    try:
        return Tolerances.from_table(current_settings().tolerances)
    except ValueError as error:
        raise UnspoolError(str(error)) from None


def _from_scenario(story: Story, path: StrPath, notes: list[str]) -> list[Finding]:
    from unspool.analysis.expectations.checks import OUTSIDE, evaluate
    from unspool.analysis.expectations.reading import load_expectations
    from unspool.analysis.why.scenario import departures_from

    expected = load_expectations(path)
    if expected.state or any(key in table for table in (expected.answer, expected.output) for key in OUTSIDE):
        notes.append("expectations of state, or by function, meaning or judge, are not checked offline")
    failures = evaluate(story.run, expected, dict.fromkeys(OUTSIDE, lambda *_: None))
    notes += [f"`{each.expectation}` fails: {each.message}" for each in failures if each.step is None]
    notes += [] if failures else ["the run meets the expectations that were checked"]
    return list(departures_from(story, failures))


def _blind_spots(story: Story) -> list[str]:
    from unspool.analysis.runs import identity

    lacking = [each for each in (identity(story.run.header)["imported"] or {}).get("lacks", ()) if each in _NEEDED]
    notes = [f"the import lacks what some detectors need: {in_words(lacking)}"] if lacking else []
    if story.run.escapes:
        notes.append(f"the run did things that were not captured: {story.run.escapes[0].what}")
    return notes + ["the run is examined as far as it was recorded"] * (story.run.status == "incomplete")
