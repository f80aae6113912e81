"""The filters of a listing, as people write them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from unspool.analysis.views import STATUSES, RunInfo
from unspool.model.durations import seconds_in
from unspool.model.errors import UnspoolError
from unspool.store.archive import Query

_DAYS_BACK = {"today": 0, "yesterday": 1}
_WHOLE_DAY = re.compile(r"\d{4}-?\d\d-?\d\d")


def filters_of(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Those that were given, as `api.runs` takes them."""
    since, until, tags = flags["since"], flags["until"], (tag.partition("=") for tag in flags["tags"])
    filters = {name: flags[name] for name in ("status", "model", "tool", "text")} | {
        "tags": {key: value if equals else None for key, equals, value in tags} or None,
        "since": None if since is None else moment(since),
        "until": None if until is None else moment(until, end_of_day=True),
        "used": flags["used"] or None,
    }
    return {name: value for name, value in filters.items() if value is not None}


def query_of(
    *,
    limit: int | None,
    status: str | None = None,
    tags: Mapping[str, str | None] | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    model: str | None = None,
    tool: str | None = None,
    text: str | None = None,
    used: str | Iterable[str] = (),
    anomalous: bool = False,
) -> Query:
    """From the arguments of `api.runs`."""
    if limit is not None and limit < 0:
        raise UnspoolError(f"the limit cannot be {limit}; give 0 or more, or None for all runs")
    if status is not None and status not in STATUSES:
        raise UnspoolError(f"there is no status {status!r}; use one of {', '.join(STATUSES)}")
    if not all(time is None or isinstance(time, datetime) for time in (since, until)):
        raise UnspoolError("`since` and `until` are times; give a datetime")
    if not isinstance(tags or {}, Mapping):
        raise UnspoolError("`tags` maps keys to values; give a dict, with None for any value")
    earliest, latest = (time.astimezone() if time and not time.tzinfo else time for time in (since, until))
    ingredients = [used] if isinstance(used, str) else list(used or ())
    if not all(each and isinstance(each, str) for each in ingredients):
        raise UnspoolError("an ingredient has no name; give a name, a version or a digest from `unspool lineage`")
    query = Query(limit=limit, status=status, tags=tags or {}, since=earliest, until=latest, model=model, tool=tool)
    return replace(query, text=text, used=ingredients, anomalous=anomalous)


def fits(info: RunInfo, query: Query) -> bool:
    """As far as a line of a listing can tell."""
    return (
        query.status in (None, info.status)
        and query.name in (None, info.name)
        and query.parent in (None, info.parent)
        and all(key in info.tags and value in (None, info.tags[key]) for key, value in query.tags.items())
        and (query.since is None or (info.created is not None and info.created >= query.since))
        and (query.until is None or (info.created is not None and info.created < query.until))
        and (query.model is None or any(query.model.casefold() in name.casefold() for name in info.models))
        and (query.tool is None or query.tool in info.tools)
    )


def moment(text: str, *, end_of_day: bool = False) -> datetime:
    word = text.strip().lower()
    try:
        # Here `m` can stand for minutes: a slip only gives a shorter list.
        if (age := seconds_in(re.sub("m$", "min", word.removesuffix(" ago")))) is not None:
            return datetime.now(UTC) - timedelta(seconds=age)
        if word in _DAYS_BACK:
            word = (datetime.now().date() - timedelta(days=_DAYS_BACK[word])).isoformat()
        given = datetime.fromisoformat(word.upper())
        return (given + timedelta(days=1) if end_of_day and _WHOLE_DAY.fullmatch(word) else given).astimezone()
    except (ValueError, OverflowError):
        raise UnspoolError(
            f"{text!r} is not a time; give a date (2026-03-01), a date and time (2026-03-01T14:30) or an age (2h, 3d)"
        ) from None
