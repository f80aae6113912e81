"""`unspool.inspect` and `unspool.watch`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Protocol, TypeVar

from unspool.analysis.inspection import Inspection, Watch
from unspool.analysis.listing import Place
from unspool.analysis.redaction import MAY_BE_THE_PSEUDONYMS
from unspool.experiments import trust
from unspool.experiments.program import Ask, Program, find_program
from unspool.experiments.rewind.places import Places, When
from unspool.experiments.rewind.rewinder import inspect_at
from unspool.experiments.rewind.watching import expressions_of, watch_over
from unspool.model.errors import UnspoolError
from unspool.store.folder import Store

_Found = TypeVar("_Found", Inspection, Watch)


class Shown(Protocol):
    def __call__(self, found: _Found) -> _Found: ...


def inspect(
    run: str | os.PathLike[str],
    *,
    step: int | str | None = None,
    at: When | None = None,
    command: Sequence[str] | None = None,
    routes: Mapping[str, str] | None = None,
    recorded_code: bool = False,
    trusted: bool = False,
    redact: bool = False,
    store: str | os.PathLike[str] | None = None,
) -> Inspection:
    """Replay up to a step, and give the stack, the memory and the context window as that step begins.

    `step` is such as 12, "12.1", 0 or "end". `at` is a time instead. With `redact`, a redacted copy is replayed.
    The other options are those of `replay`.
    """
    with program_to_rewind(
        run, Store(store), command, lambda _: trusted, recorded_code=recorded_code, redact=redact
    ) as (program, shown):
        return shown(inspect_at(program, place_in(program, step, at), routes or {}))


def watch(
    run: str | os.PathLike[str],
    expression: str | None = None,
    *,
    until: str | None = None,
    nested: bool = False,
    end: bool = False,
    command: Sequence[str] | None = None,
    routes: Mapping[str, str] | None = None,
    recorded_code: bool = False,
    trusted: bool = False,
    redact: bool = False,
    store: str | os.PathLike[str] | None = None,
) -> Watch:
    """Replay once, and give an expression's value as each step begins, up to the first at which `until` holds.

    `nested` adds the steps inside tools, and `end` the program's end. The other options are those of `replay`.
    """
    expressions = expressions_of(expression, until)
    with program_to_rewind(
        run, Store(store), command, lambda _: trusted, recorded_code=recorded_code, redact=redact
    ) as (program, shown):
        return shown(watch_over(program, expressions, routes or {}, until=until is not None, nested=nested, end=end))


@contextmanager
def program_to_rewind(
    run: str | os.PathLike[str],
    store: Store,
    command: Sequence[str] | None,
    ask: Ask,
    *,
    recorded_code: bool,
    redact: bool,
) -> Iterator[tuple[Program, Shown]]:
    """With `redact` it replays a redacted copy. What is found is passed through the function before it is shown."""
    if not redact:
        with find_program(run, store, command=command, recorded_code=recorded_code, ask=ask) as program:
            yield program, _as_it_is
        return
    from unspool.analysis.redaction.places import redacted_places, redacted_result
    from unspool.analysis.redaction.redactor import project_redactor

    place, redactor = Place.of(run, store), project_redactor(store)
    with place.open() as file:
        is_trusted = trust.is_trusted(store, place.path, file.header())

    def shown(found: _Found) -> _Found:
        if found.verdict and not found.verdict.identical:
            found = replace(found, warnings=[*found.warnings, MAY_BE_THE_PSEUDONYMS])
        return redacted_result(found, redactor)

    with (
        redacted_places(place, redactor=redactor) as (copy,),
        find_program(
            copy.path, store, command=command, recorded_code=recorded_code, ask=lambda line: is_trusted or ask(line)
        ) as program,
    ):
        yield program, shown


def _as_it_is(found: _Found) -> _Found:
    return found


def place_in(program: Program, step: int | str | None, at: When | None) -> str:
    places = Places(program.run)
    if step is not None and at is None:
        return places.named(step)
    if at is not None and step is None:
        return places.at(at)
    raise UnspoolError("say where to stop; give either --step N or --at TIME")
