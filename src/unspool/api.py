"""The functions that read a store. `unspool` exports the public ones; the commands are fronts on them.

`run` is an id, the start of one, a name, `latest`, or the path of a run file. `store` is a folder,
and defaults to the one that the command would use. With `redact`, personal data has pseudonyms.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Any

from unspool.analysis import content
from unspool.analysis import runs as run_views
from unspool.analysis import steps as step_views
from unspool.analysis.branches import family_of
from unspool.analysis.filters import query_of
from unspool.analysis.listing import Place, list_runs
from unspool.analysis.retrieval import Choices
from unspool.analysis.views import Branch, Decision, Run, RunInfo, StepDetail
from unspool.model.errors import RunFileError, UnspoolError
from unspool.model.run import status_of
from unspool.store.files import StrPath
from unspool.store.folder import Store
from unspool.store.settings import current_settings
from unspool.store.tags import change_tags, check_tags, current_tags

if TYPE_CHECKING:
    from unspool.analysis.diff.views import Diff
    from unspool.analysis.lineage.views import Lineage


_OF_NOBODY = ("id", "status", "path", "created", "parent", "step_count", "problem")


def runs(
    *,
    limit: int | None = 100,
    status: str | None = None,
    tags: Mapping[str, str | None] | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    model: str | None = None,
    tool: str | None = None,
    text: str | None = None,
    used: str | Iterable[str] = (),
    anomalous: bool = False,
    redact: bool = False,
    store: StrPath | None = None,
) -> list[RunInfo]:
    """The newest runs that meet every condition given.

    A tag whose value is None may have any value. `since` is inclusive and `until` is not; times with no zone
    are local. `model` is any part of a model's name, and `tool` a whole name. `used` is one or more
    ingredients as `lineage` lists them: a name, a version, a digest, or `NAME@VERSION`, perhaps after `SORT:`.
    `anomalous` keeps the runs in which `why` blames a step.
    """
    words = {"status": status, "model": model, "tool": tool, "text": text}
    query = query_of(limit=limit, tags=tags, since=since, until=until, used=used, anomalous=anomalous, **words)
    found = list_runs(Store(store), query)
    return [_redacted_line(info, store) for info in found] if redact else found


def _redacted_line(info: RunInfo, store: StrPath | None) -> RunInfo:
    """The whole run is read, since it tells which words of its name, command and tags are personal."""
    try:
        with _places(info.path, redact=True, store=store) as (place,), place.open() as file:
            line = place.amend(run_views.summarize(file.load(), place.path))
    except RunFileError:
        return RunInfo(**{name: getattr(info, name) for name in _OF_NOBODY})
    return replace(line, examined=info.examined, anomaly=info.anomaly)


@contextmanager
def _places(*runs: StrPath, redact: bool, store: StrPath | None) -> Iterator[Sequence[Place]]:
    places = [Place.of(run, Store(store)) for run in runs]
    if redact:
        from unspool.analysis.redaction.places import redacted_places  # its patterns take a while to compile

        with redacted_places(*places) as copies:
            yield copies
    else:
        yield places


def load(run: StrPath, *, redact: bool = False, store: StrPath | None = None) -> Run:
    """A run with its timeline, conditions and output."""
    with _places(run, redact=redact, store=store) as (place,), place.open() as file:
        return place.amend(run_views.timeline(file.load(), place.path))


def load_step(run: StrPath, index: int | str, *, redact: bool = False, store: StrPath | None = None) -> StepDetail:
    """One step in full, such as 12 or "12.1". Only its part of the file is read."""
    return step_in_run(run, index, redact=redact, store=store)[1]


def step_in_run(
    run: StrPath, index: int | str, *, redact: bool = False, store: StrPath | None = None
) -> tuple[dict[str, str | None], StepDetail]:
    """The run's id, name and status, and the step."""
    top, *inner = step_views.numbers_of(index)
    with _places(run, redact=redact, store=store) as (place,), place.open() as file:
        summary, step = file.summary(), file.step(top)
        known = run_views.identity(summary.header)
        run_id = place.id or known["id"]
        if step is None:
            extent = f"give a step from 1 to {summary.steps}" if summary.steps else "it has no steps at all"
            raise UnspoolError(f"run {run_id} has no step {index}; {extent}")
        for number in inner:
            step = next((child for child in step.children if child.number == f"{step.number}.{number}"), None)
            if step is None:
                raise UnspoolError(f"run {run_id} has no step {index}; see `unspool show {run_id} --step {top}`")
        status = place.status(status_of(summary.finish, summary.exit))
        choices = Choices.after(step, file.beginnings(top)) if content.kind_of(step) == "retrieval" else None
        return {"id": run_id, "name": known["name"], "status": status}, step_views.detail(step, choices)


def readings(run: StrPath, *, redact: bool = False, store: StrPath | None = None) -> list[dict[str, Any]]:
    """The clock, randomness, environment and files as the program read them."""
    with _places(run, redact=redact, store=store) as (place,), place.open() as file:
        return run_views.readings(file.load())


def decisions(run: StrPath, *, redact: bool = False, store: StrPath | None = None) -> list[Decision]:
    """Each reasoning text, plan, choice of tool and verdict, beside what followed it."""
    from unspool.analysis.decisions import decision_log

    with _places(run, redact=redact, store=store) as (place,), place.open() as file:
        return decision_log(file.load())


def lineage(run: StrPath, *, store: StrPath | None = None) -> Lineage:
    """The prompts, models, tool schemas, documents, settings and code that produced the run's output."""
    from unspool.analysis.lineage.ingredients import lineage_of

    place = Place.of(run, Store(store))
    with place.open() as file:
        found = lineage_of(file.load())
    return replace(found, id=place.id or found.id)


def branches(run: StrPath, *, store: StrPath | None = None) -> Branch:
    """The tree of the run's family, from its oldest ancestor."""
    return tree_around(run, store=store)[1]


def tree_around(run: StrPath, *, store: StrPath | None = None) -> tuple[str, Branch]:
    """The run's id, and the tree of its family."""
    return family_of(Place.of(run, Store(store)))


def diff(
    a: StrPath,
    b: StrPath,
    *,
    noise: bool = False,
    tolerances: Mapping[str, Any] | None = None,
    redact: bool = False,
    store: StrPath | None = None,
) -> Diff:
    """How run `b` differs from run `a`. With `noise`, ids, times, key order and whitespace count too.

    `tolerances` is a table like `[tool.unspool.tolerances]`, and takes the place of the project's.
    """
    # The diff's patterns take a while to compile, and every command that reads a run loads this module.
    from unspool.analysis.diff.runs import compare_runs
    from unspool.analysis.diff.sides import Side
    from unspool.model.tolerances import Tolerances

    table = current_settings().tolerances if tolerances is None else tolerances
    try:
        rules = Tolerances.from_table(dict(table) if isinstance(table, Mapping) else table)
    except ValueError as error:
        raise UnspoolError(str(error)) from None
    sides = []
    with _places(a, b, redact=redact, store=store) as places:
        for place in places:
            with place.open() as file:
                sides.append(Side(file.load(), place.path, rules))
            sides[-1].info = place.amend(sides[-1].info)
    return compare_runs(sides[0], sides[1], rules, exact=noise)


def tag(
    run: StrPath, tags: Mapping[str, str] | None = None, *, remove: Iterable[str] = (), store: StrPath | None = None
) -> dict[str, str]:
    """Set and remove tags, and return those that the run then has. Its file does not change."""
    changes: dict[str, str | None] = dict.fromkeys([remove] if isinstance(remove, str) else remove)
    check_tags(tags or {})
    changes.update(tags or {})
    place = Place.of(run, Store(store))
    run_id = place.stored_id("copy it into the store's runs/ folder to tag it")
    with place.open() as file:
        recorded = run_views.identity(file.header())["tags"]
    if changes:
        change_tags(place.store, run_id, changes)
    return current_tags(place.store, run_id, recorded)
