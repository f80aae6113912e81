"""Forking a run, and carrying one on."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Unpack, cast

from unspool.experiments.forks.findings import sum_up
from unspool.experiments.forks.growing import grow
from unspool.experiments.forks.options import ForkOptions, RunOptions
from unspool.experiments.forks.plan import Plan, plan_fork
from unspool.experiments.forks.resuming import plan_resume
from unspool.experiments.program import Ask, Program, find_program
from unspool.model.errors import UnspoolError
from unspool.model.forked import Forked, Samples
from unspool.store.files import StrPath
from unspool.store.folder import Store
from unspool.store.settings import suggest

MAX_SAMPLES = 100
_SIDE_BY_SIDE = 8  # branches mostly wait for their model


def fork(run: StrPath, at: int | str, **options: Unpack[ForkOptions]) -> Forked:
    """Make a new run that takes its steps before `at` from the record, and goes live from there with these changes."""
    given = checked(options, ForkOptions)
    with program_for(run, given) as program:
        return grow(plan_fork(program, at, given), name=given.get("name"), capture=True, has_stdin=False)


def fork_samples(run: StrPath, at: int | str, count: int, **options: Unpack[ForkOptions]) -> Samples:
    """Fork `count` times side by side, and sum up how the branches ended. They share `max_calls` and `max_tokens`."""
    given = checked(options, ForkOptions)
    check_count(count)
    with program_for(run, given) as program:
        return grow_samples(plan_fork(program, at, given), count)


def resume(
    run: StrPath, *, redo: bool = False, results: Mapping[int | str, Any] | None = None, **options: Unpack[RunOptions]
) -> Forked:
    """Carry a crashed or killed run on for real, as a new run. No finished step is done again.

    A step that began and did not finish needs `redo=True` to do it again, or its result in `results`, by its number.
    """
    given = checked(options, RunOptions)
    with program_for(run, given) as program:
        plan = plan_resume(program, given, results or {}, lambda _: redo)
        return grow(plan, name=given.get("name"), capture=True, has_stdin=False)


def checked(options: Mapping[str, Any], shape: type[RunOptions]) -> ForkOptions:
    """Without those that are None, which stands for "not given" everywhere but in a result."""
    for name in options.keys() - shape.__annotations__.keys():
        raise TypeError(f"there is no option {name!r}; {suggest(name, shape.__annotations__)}")
    return cast(ForkOptions, {name: value for name, value in options.items() if value is not None or name == "result"})


def check_count(count: int) -> None:
    if not (isinstance(count, int) and 1 <= count <= MAX_SAMPLES):
        raise UnspoolError(f"there cannot be {count} samples; ask for 1 to {MAX_SAMPLES}")


@contextmanager
def program_for(run: StrPath, options: ForkOptions, ask: Ask = lambda _: False) -> Iterator[Program]:
    with find_program(
        run,
        Store(options.get("store")),
        command=options.get("command"),
        recorded_code=options.get("recorded_code", False),
        ask=lambda shown: options.get("trusted", False) or ask(shown),
        needs_code=False,
    ) as program:
        yield program


def grow_samples(plan: Plan, count: int) -> Samples:
    name = plan.options.get("name")

    def sample(number: int) -> Forked:
        return grow(plan, name=name and f"{name}-{number}", capture=True, has_stdin=False)

    pool = ThreadPoolExecutor(_SIDE_BY_SIDE)
    try:
        return sum_up(list(pool.map(sample, range(1, count + 1))))
    except BaseException:
        plan.budget.close()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
