"""Families of runs. Only first events are read to find the members, so a large store is no burden."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

from unspool.analysis import content, steps
from unspool.analysis.listing import Place
from unspool.analysis.runs import identity
from unspool.analysis.views import Branch, RunInfo
from unspool.formats import loose
from unspool.model.errors import RunFileError
from unspool.model.run import Recording
from unspool.model.values import describe_error
from unspool.store.folder import Store
from unspool.store.mirror import fetch_family
from unspool.store.reader import RunFile

_ENDING_LENGTH = 240
_INHERITED = ("name", "parent", "forked_at", "changes")


def children_of(store: Store, run_id: str) -> list[str]:
    """The ids of the runs that were forked or resumed from this one, oldest first."""
    return [each for each, known in _identities(store, run_id).items() if known["parent"] == run_id]


def family_of(place: Place) -> tuple[str, Branch]:
    """The run's id, and the tree from its oldest ancestor."""
    with place.open() as file:
        own = identity(file.header())
    own_id = place.id or own["id"]
    known = _identities(place.store, own_id) | {own_id: own}
    children: dict[str | None, list[str]] = {}
    for run_id, each in known.items():
        children.setdefault(each["parent"], []).append(run_id)
    # Files can be copied in under any name, so the parents may go round in a circle.
    ancestors = [own_id]
    while (parent := known.get(ancestors[-1], {}).get("parent")) and parent not in ancestors:
        ancestors.append(parent)
    root = ancestors[-1]
    tree = {}
    for run_id in (members := [root]):
        where = place if run_id == own_id else Place(place.store, place.store.path_of(run_id), run_id)
        tree[run_id] = _member(where, run_id, known.get(run_id))
        if run_id != root:
            tree[known[run_id]["parent"]].branches.append(tree[run_id])
        members += [child for child in children.get(run_id, ()) if child != root]
    return own_id, tree[root]


def parentage(run: RunInfo) -> str:
    """In words: "of d2njav6m7271xm at step 5: system prompt". Empty for a run that is no branch."""
    if run.parent is None:
        return ""
    step = "" if run.forked_at is None else f" at step {run.forked_at}"  # a locked run does not say
    return f"of {run.parent}{step}" + (f": {', '.join(run.changes)}" if run.changes else "")


def _identities(store: Store, member: str) -> dict[str, dict[str, Any]]:
    known = {}
    for run_id in fetch_family(store, store.archive, member) if store.archive else reversed(store.ids()):
        with suppress(RunFileError), RunFile(store.path_of(run_id)) as file, file.reading():
            is_locked = file.locked
            known[run_id] = identity(
                {"id": run_id, "fork": {"parent": file.label.parent}} if is_locked else file.header()
            )
    return known


def _member(place: Place, run_id: str, known: dict[str, Any] | None) -> Branch:
    if known is None and (place.store.archive or not place.store.has(run_id)):
        return Branch(id=run_id, status="deleted")
    branch = Branch(id=run_id, status="", **{key: known[key] for key in _INHERITED if known})
    try:
        with place.open() as file:
            run = file.load()
            status = (run.exit or {}).get("status")
            return replace(
                branch,
                status=place.status(run.status),
                step_count=len(run.top_level),
                exit_status=None if status is None else int(status),
                ending=steps.shorten(_ending(run), _ENDING_LENGTH) or None,
            )
    except RunFileError as error:
        info = place.salvage(error)
        return replace(branch, status=info.status, ending=info.problem)


def _ending(run: Recording) -> str:
    if fault := loose.word((run.exit or {}).get("fault")):
        return fault
    if error := (run.finish or {}).get("error"):
        return describe_error(error)
    if run.result:
        return loose.as_text(content.stored(run.result))
    lines = run.output("stdout").decode(errors="backslashreplace").split("\n")
    return next((line for line in reversed(lines) if any(map(str.isalnum, line))), "")
