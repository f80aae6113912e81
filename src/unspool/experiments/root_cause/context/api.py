"""From a model step to the messages, documents and tool results that its answer depended on."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from unspool.analysis import content
from unspool.analysis.steps import index_of
from unspool.analysis.why.measured import Allowance, Cost, Dependence, Influence, Piece
from unspool.analysis.why.views import Why
from unspool.experiments.forks.budget import Budget
from unspool.experiments.forks.options import Stop
from unspool.experiments.forks.plan import find_step
from unspool.experiments.parallel import joining
from unspool.experiments.root_cause.context.asking import Question, ask_here, ask_on_cluster
from unspool.experiments.root_cause.context.distance import Answer, spread
from unspool.experiments.root_cause.context.leaving_out import LeavingOut, Unit, expected_calls
from unspool.experiments.root_cause.context.passages import passages_of
from unspool.experiments.root_cause.context.sending import Sender, program_of
from unspool.experiments.root_cause.spending import Audience, ExperimentOptions, fork_options, limit_of, tokens_of
from unspool.formats.call import Part
from unspool.formats.pieces import Slot, slots_of
from unspool.model.errors import UnspoolError
from unspool.model.run import Recording, Step
from unspool.model.words import counted, some
from unspool.store.folder import Store
from unspool.store.reader import RunFile

_QUOTE = 200


def dependence(
    store: Store, run: str | os.PathLike[str], number: int | str, options: ExperimentOptions, audience: Audience
) -> Why:
    with RunFile(path := store.resolve(run)) as file:
        recorded = file.load()
        step = _model_step(recorded, number)
        sender = Sender(program_of(store, path, file, recorded), step, fork_options(options))
        if "cluster" not in options:
            sender.check_keys()
        slots, answer = slots_of(sender.api, sender.request), Answer.of(content.answer(step))
        pieces, calls = list(_pieces(recorded, step, slots)), expected_calls(len(slots))
        limit = limit_of(options, forks=0, calls=3 * calls)
        budget = Allowance(expected=Cost(calls=calls, tokens=calls * tokens_of(step)), limit=limit)
        found = Dependence(result="planned", step=index_of(step), answer=answer.text, budget=budget, untested=pieces)
        notes = [*sender.plan.warnings, *_limits(sender)]
    with joining(options.get("cluster"), [sender.plan.program.project], store) as cluster:
        if not options.get("dry_run") and audience.approve(budget):
            sender.plan.budget = Budget({"max_calls": limit.calls, "max_tokens": limit.tokens})
            ask = partial(ask_here, sender)
            if cluster:
                question = Question(path=path, store=store, step=step.id, options=fork_options(options))
                ask = partial(ask_on_cluster, cluster, question, sender.plan.budget, limit, tokens_of(step))
            found = _measure(found, ask, sender.plan.budget, slots, audience, notes)
    return Why(id=str(recorded.header["id"]), step=None, suspects=[], notes=notes, context=found)


def _measure(
    found: Dependence,
    send: Callable[[list[list[Unit]]], Iterator[Answer]],
    spent: Budget,
    slots: list[Slot],
    audience: Audience,
    notes: list[str],
) -> Dependence:
    def ask(groups: list[list[Unit]]) -> Iterator[Answer]:
        for gone, answer in zip(groups, send(groups), strict=True):
            what = (
                f"without {counted(len(gone), 'piece' if gone[0].passage is None else 'passage')}"
                if gone
                else "unchanged"
            )
            audience.progress(f"call {next(numbers)}: {what}: {answer.text[:60]}")
            yield answer

    def piece(unit: Unit) -> Piece:
        if unit.passage is None:
            return pieces[unit.slot]
        passage = passages_of(slots[unit.slot].text)[0][unit.passage]
        return replace(pieces[unit.slot], passage=unit.passage + 1, quote=passage[:_QUOTE])

    pieces, numbers, test = found.untested, itertools.count(1), LeavingOut([slot.text for slot in slots], ask)
    found = replace(found, result="measured")
    try:
        test.measure()
    except (Stop, UnspoolError) as error:  # what has been paid for is kept
        if isinstance(error, UnspoolError) and not test.usual:
            raise
        notes.append(f"it ended early: {error.summary}. {error.advice[:-1]}" if isinstance(error, Stop) else str(error))
        found = replace(found, result="undecided")
    influences = [
        Influence(
            pieces=[*map(piece, each.units)],
            change=round(each.change, 3),
            chance=round(each.chance, 4),
            trials=len(each.answers),
            answer=each.answers[0].text,
        )
        for each in sorted(test.effects, key=lambda each: (-each.change, len(each.units)))
    ]
    tested = {unit.slot for unit in (*test.without_effect, *(unit for each in test.effects for unit in each.units))}
    reproduced = sum(each.text == found.answer for each in test.usual)
    if test.usual and not reproduced:
        notes.append("the unchanged request never gave the recorded answer, so this is about the answers of today")
    return replace(
        found,
        spent=Cost(calls=spent.calls, tokens=spent.tokens),
        resent=len(test.usual),
        reproduced=reproduced,
        noise=round(spread(test.usual), 3),
        influences=influences,
        without_effect=[*map(piece, sorted(test.without_effect))],
        untested=[each for slot, each in enumerate(pieces) if slot not in tested],
    )


def _model_step(run: Recording, number: int | str) -> Step:
    step = find_step(run, number)
    if step.kind != "model":
        models = [each for each in run.steps.values() if each.kind == "model"]
        near = min(models, key=lambda each: abs(each.started - step.started), default=None)
        way_out = f"give one such as {near.number}" if near else "this run has none"
        raise UnspoolError(f"step {step.number} is no model call; {way_out}")
    return step


def _pieces(run: Recording, step: Step, slots: list[Slot]) -> Iterator[Piece]:
    """A tool's result is traced to its step through the call that the model made for it."""
    earlier = [each for each in run.steps.values() if each.started <= step.started and each is not step]
    names: dict[str | None, str | None] = {}
    steps: dict[str | None, Step] = {}
    waiting: list[Part] = []
    for each in earlier:
        if each.kind == "model":
            calls = [call for call in content.answer(each).tool_calls if call.call_id]
            waiting = [*calls, *waiting]
            names |= {call.call_id: call.name for call in calls}
        elif fitting := [call for call in waiting if each.kind == "tool" and call.name == each.name]:
            call = next((call for call in fitting if call.arguments == content.arguments(each)), fitting[0])
            waiting.remove(call)
            steps[call.call_id] = each
    for slot in slots:
        source = steps.get(slot.call_id)
        name, number = slot.name or names.get(slot.call_id), index_of(source) if source else None
        yield Piece(kind=slot.kind, message=slot.message, name=name, quote=slot.text[:_QUOTE], step=number)


def _limits(sender: Sender) -> Iterator[str]:
    if sender.hosted:
        yield f"the request is sent without the tools that the provider would run: {some(sender.hosted)}"
    if any(sender.request.get(key) for key in ("previous_response_id", "cachedContent", "context")):
        yield "the provider keeps the earlier turns, so those cannot be left out"
