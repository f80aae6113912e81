"""Writing an incident's report."""

from __future__ import annotations

import os
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from unspool.analysis.incidents import Incident, all_incidents, change_incident, incident_of
from unspool.analysis.listing import Place
from unspool.analysis.why.views import Why
from unspool.model.errors import UnspoolError
from unspool.store.credentials import Credentials
from unspool.store.files import StrPath
from unspool.store.folder import Store
from unspool.store.notes import add_note
from unspool.store.settings import current_settings

MAX_TEXT = 100_000


def incidents(*, store: StrPath | None = None) -> list[Incident]:
    """The most recently raised first."""
    return all_incidents(Store(store))


def incident(
    run: StrPath,
    *,
    title: str | None = None,
    cause: str | None = None,
    step: int | None = None,
    component: str | None = None,
    fix: str | None = None,
    tags: Sequence[str] | None = None,
    raised: datetime | None = None,
    explained: datetime | bool | None = None,
    found: Why | None = None,
    store: StrPath | None = None,
) -> Incident:
    """The run's incident, with these changes. A new one is prefilled from `found`, or else from an offline `why`.

    Giving a `cause` marks it as explained. `explained=True` accepts the suggested cause, and a time says when.
    """
    place = stored_run(run, store)
    assert place.id
    known, now = incident_of(place.store, place.id), datetime.now(UTC)
    texts = {"title": title, "cause": cause, "component": component, "fix": fix}
    changes: dict[str, Any] = {name: _text(name, value) for name, value in texts.items() if value is not None}
    if tags is not None:
        given = [tags] if isinstance(tags, str) else tags
        changes["tags"] = [tag for tag in dict.fromkeys(_text("tag", each) for each in given) if tag]
    if step is not None:
        changes |= {"step": _step(place, step)} | ({"evidence": []} if known and known.step != step else {})
    if raised or not known:
        changes["raised"] = (raised or now).astimezone(UTC)
    if found or not (known or (cause and step)):
        changes = _suggested(place, found, step) | changes
    if isinstance(explained, datetime):
        changes["explained"] = explained.astimezone(UTC)
    elif explained is False or changes.get("cause") == "":
        changes["explained"] = None
    elif (explained or cause) and not (known and known.explained):
        changes["explained"] = now
    _check((vars(known) if known else {}) | changes, now)
    return change_incident(place.store, place.id, **changes) if changes or not known else known


def reopen(run: StrPath, store: StrPath | None = None) -> Incident:
    place, known = existing(run, store)
    return change_incident(place.store, known.run, closed=None, passes=None) if known.closed else known


def withdraw(run: StrPath, store: StrPath | None = None) -> str:
    """Its records stay among the notes, but no longer count."""
    place, known = existing(run, store)
    add_note(place.store, known.run, "incident", dict.fromkeys(vars(known).keys() - {"run", "status"}))
    return known.run


def stored_run(run: StrPath, store: StrPath | None) -> Place:
    folder = Store(store)
    place = Place(folder, folder.resolve(run))
    if place.id is None:
        raise UnspoolError(f"{place.path} is not in the store {folder.location}; bring it in with `unspool import`")
    return place


def existing(run: StrPath, store: StrPath | None) -> tuple[Place, Incident]:
    place = stored_run(run, store)
    if not (known := incident_of(place.store, place.id or "")):
        raise UnspoolError(f"run {place.id} has no incident; open one with `unspool incident {place.id}`")
    return place, known


def _text(name: str, value: object) -> str:
    if not isinstance(value, str) or len(value) > MAX_TEXT:
        raise UnspoolError(f"an incident's {name} is a text of up to {MAX_TEXT:,} characters; link to anything longer")
    settings = current_settings()  # a pasted log may hold a key
    credentials = Credentials(os.environ, settings.secrets, settings.not_secrets)
    return credentials.scrub(value.strip().encode(errors="replace")).decode(errors="replace")


def _step(place: Place, step: int) -> int:
    with place.open() as file:
        count = file.summary().steps
    if type(step) is not int or not 1 <= step <= count:
        raise UnspoolError(f"the run has no step {step!r}; " + (f"give 1 to {count}" if count else "leave it out"))
    return step


def _suggested(place: Place, found: Why | None, step: int | None) -> dict[str, Any]:
    if found is None:
        from unspool.experiments.root_cause.api import why  # the detectors take a while to load

        found = why(place.path, store=place.store)
    elif found.id != place.id:
        raise UnspoolError(f"that finding is about run {found.id}; give one about run {place.id}")
    if not (suspect := next((each for each in found.suspects if each.step == (step or found.step)), None)):
        return {}
    evidence = [
        f"step {each.step}: " * (each.step is not None) + each.text + f": {each.quote}" * bool(each.quote)
        for each in suspect.evidence
    ]
    component = f"{suspect.kind} {suspect.name}"
    return {"step": suspect.step, "cause": suspect.reason, "component": component, "evidence": evidence}


def _check(fields: dict[str, Any], now: datetime) -> None:
    raised, explained = fields["raised"], fields.get("explained")
    if explained and not fields.get("cause"):
        raise UnspoolError("the incident has no cause yet, so it is not explained; give one with --cause")
    if fields.get("closed") and not explained:
        raise UnspoolError("a closed incident keeps its cause; reopen it first, with --reopen")
    if max(raised, explained or raised) > now:
        raise UnspoolError("that time is in the future; give when it really happened")
    if explained and explained < raised:
        raise UnspoolError("an incident cannot be explained before it is raised; set --raised or --explained")
