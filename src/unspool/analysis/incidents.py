"""Incident reports. A run has at most one, which is the sum of the `incident` records among its notes."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from unspool.analysis.views import Printable
from unspool.store.archive import Query
from unspool.store.folder import Store
from unspool.store.notes import add_note, noted_runs, notes


@dataclass(frozen=True, kw_only=True)
class Incident(Printable):
    """Until it is `explained`, its cause, step and component are only what `why` suggested.

    `status` is `open`, `explained` or `closed`. `case` is the folder of its regression case, from the project's root.
    `passes` is how many times in a row that case passed when the incident was closed.
    """

    run: str
    status: str
    raised: datetime
    explained: datetime | None = None
    closed: datetime | None = None
    title: str = ""
    cause: str = ""
    step: int | None = None
    component: str = ""
    fix: str = ""
    tags: list[str] = field(default_factory=list)
    evidence: list[str] = field(default_factory=list)
    case: str | None = None
    passes: int | None = None

    @property
    def time_to_explain(self) -> float | None:
        """In seconds."""
        return (self.explained - self.raised).total_seconds() if self.explained else None


def _time(value: Any) -> datetime:
    return datetime.fromtimestamp(value, UTC)


def _texts(value: Any) -> list[str]:
    return [str(each) for each in value]


_READERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("raised", "explained", "closed"), _time),
    **dict.fromkeys(("title", "cause", "component", "fix", "case"), str),
    **dict.fromkeys(("step", "passes"), int),
    **dict.fromkeys(("tags", "evidence"), _texts),
}


def incident_of(store: Store, run_id: str) -> Incident | None:
    known: dict[str, Any] = {}
    for record in notes(store, run_id, "incident"):
        for name in record.keys() & _READERS.keys():
            if record[name] is None:
                known.pop(name, None)
            else:
                with suppress(ValueError, TypeError, OverflowError, OSError):
                    known[name] = _READERS[name](record[name])
    if "raised" not in known:
        return None
    status = "closed" if "closed" in known else "explained" if "explained" in known else "open"
    return Incident(run=run_id, status=status, **known)


def all_incidents(store: Store) -> list[Incident]:
    """The most recently raised first."""
    noted = store.archive.runs(Query(noted="incident", limit=None)) if store.archive else None
    ids = noted_runs(store) if noted is None else [store.resolve(line["id"]).stem for line in noted]
    found = filter(None, (incident_of(store, run_id) for run_id in ids))
    return sorted(found, key=lambda incident: incident.raised, reverse=True)


def change_incident(store: Store, run_id: str, **changes: Any) -> Incident:
    """None clears a field. The first change has to give `raised`."""
    stored = {name: value.timestamp() if isinstance(value, datetime) else value for name, value in changes.items()}
    add_note(store, run_id, "incident", stored)
    incident = incident_of(store, run_id)
    assert incident
    return incident
