"""What the experiments share: their options, and a budget that is shown before it is spent."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict, cast

from unspool.analysis import content
from unspool.analysis.why.measured import Allowance, Cost
from unspool.experiments.forks.budget import BYTES_PER_TOKEN
from unspool.experiments.forks.options import ForkOptions
from unspool.experiments.program import Ask
from unspool.model.errors import UnspoolError
from unspool.model.run import Step

MAX_TOKENS = 2_000_000  # what an unattended command may spend: a few dollars at a large model's prices

_FOR_FORKS = ("routes", "hosts", "model", "base_url", "key_env", "command", "recorded_code", "trusted")


class ExperimentOptions(TypedDict, total=False):
    """docs/experiments.md says what each one does."""

    routes: Mapping[str, str]
    hosts: Mapping[str, str]
    model: str
    base_url: str
    key_env: str
    max_forks: int
    max_calls: int
    max_tokens: int
    dry_run: bool
    command: Sequence[str]
    recorded_code: bool
    trusted: bool
    cluster: str


@dataclass(frozen=True)
class Audience:
    """`approve` is shown the budget and says whether to spend it. `progress` gets a line for each trial."""

    approve: Callable[[Allowance], bool] = lambda _: True
    progress: Callable[[str], object] = lambda _: None
    trust: Ask = lambda _: False


class OutOfBudget(Exception):
    """Its argument is the flag to raise."""


def fork_options(options: ExperimentOptions) -> ForkOptions:
    return cast(ForkOptions, {name: value for name, value in options.items() if name in _FOR_FORKS and value})


def limit_of(options: ExperimentOptions, *, forks: int, calls: int) -> Cost:
    """The user's caps, or else these."""
    limits: dict[str, Any] = {"forks": forks, "calls": calls, "tokens": MAX_TOKENS}
    for name, usual in limits.items():
        limits[name] = limit = options.get(f"max_{name}", usual)
        if type(limit) is not int or limit < 0:
            raise UnspoolError(f"--max-{name} cannot be {limit!r}; give 0 or more")
    return Cost(**limits)


def tokens_of(model_call: Step) -> int:
    size = model_call.body.size if model_call.body else 0
    return content.answer(model_call).usage.total or size // BYTES_PER_TOKEN
