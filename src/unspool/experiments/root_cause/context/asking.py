"""Getting the answers to a request with pieces left out: one by one here, or side by side on a cluster."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from unspool.analysis.why.measured import Cost
from unspool.experiments.cluster.metering import budget_for
from unspool.experiments.forks.budget import Budget
from unspool.experiments.forks.options import ForkOptions, Stop
from unspool.experiments.parallel import Lost, Needs, map_jobs
from unspool.experiments.root_cause.context.distance import Answer
from unspool.experiments.root_cause.context.leaving_out import Unit, without
from unspool.experiments.root_cause.context.sending import TRIES, Sender, program_of
from unspool.model.errors import UnspoolError
from unspool.store.folder import Store
from unspool.store.reader import RunFile

if TYPE_CHECKING:
    from unspool.experiments.cluster.client import Cluster


@dataclass(frozen=True, kw_only=True)
class Question:
    """The worker makes the request from the run, so that of an encrypted one does not travel in the clear."""

    path: Path
    store: Store
    step: int
    options: ForkOptions
    gone: list[Unit] = field(default_factory=list)


class _Reply(NamedTuple):
    answer: Answer | None
    failure: str
    calls: int
    tokens: int


def ask_here(sender: Sender, groups: list[list[Unit]]) -> Iterator[Answer]:
    return (Answer.of(sender.send(without(sender.api, sender.request, gone))) for gone in groups)


def ask_on_cluster(
    cluster: Cluster, question: Question, budget: Budget, limit: Cost, tokens_each: int, groups: list[list[Unit]]
) -> Iterator[Answer]:
    """As many at once as what is left of the budget can be shared among."""
    needs = Needs(runs=(question.path,), forks=True)
    while groups:
        budget.begin_call(is_model=True)  # raises if nothing is left
        budget.calls -= 1
        calls, tokens = limit.calls - budget.calls, limit.tokens - budget.tokens
        size = max(min(len(groups), calls // TRIES, tokens // max(tokens_each, 1)), 1)
        options = question.options | ForkOptions(max_calls=calls // size, max_tokens=tokens // size)
        jobs, groups = [replace(question, options=options, gone=gone) for gone in groups[:size]], groups[size:]
        replies = map_jobs(_ask, jobs, needs=lambda _: needs, if_lost=_lost, cluster=cluster)
        budget.calls += sum(each.calls for each in replies)
        budget.spend(sum(each.tokens for each in replies))
        for reply in replies:
            if reply.answer is None:
                raise UnspoolError(reply.failure)
            yield reply.answer


def _ask(question: Question) -> _Reply:
    with RunFile(question.path) as file:
        run = file.load()
        program = program_of(question.store, question.path, file, run)
        sender = Sender(program, run.steps[question.step], question.options)
    sender.plan.budget = budget = budget_for(question.options)
    answer, failure = None, ""
    try:
        sender.check_keys()
        (answer,) = ask_here(sender, [question.gone])
    except Stop as stop:
        failure = str(stop.as_error())
    except UnspoolError as error:
        failure = str(error)
    return _Reply(answer, failure, budget.calls, budget.tokens)


def _lost(_: Question, lost: Lost) -> _Reply:
    return _Reply(None, f"a request was lost: {lost.reason}", lost.calls, lost.tokens)
