"""Finding runs."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Query

from unspool.analysis.filters import filters_of, query_of
from unspool.analysis.views import RunInfo
from unspool.server.answers import Json
from unspool.server.reading.shelf import Runs

Limit = Annotated[int, Query(ge=0, le=1000)]
Offset = Annotated[int, Query(ge=0, le=100_000, description="How many to pass over.")]

_GROUPED = 2000  # of an archive's newest runs, since it may have millions

router = APIRouter(tags=["reading"])


@dataclass(frozen=True, kw_only=True)
class Conversation:
    """The runs that share the tag `conversation`, oldest first. `failed` counts those that failed."""

    id: str
    runs: list[str]
    failed: int
    started: datetime | None
    latest: datetime | None
    input_tokens: int
    output_tokens: int


@router.get("/runs", response_model=list[RunInfo])
def list_runs(
    shelf: Runs,
    q: Annotated[str, Query(description="The start of an id, a tag's value, or text in the run.")] = "",
    status: str = "",
    tag: Annotated[list[str] | None, Query(description="KEY or KEY=VALUE.")] = None,
    since: str = "",
    until: str = "",
    model: str = "",
    tool: str = "",
    text: str = "",
    used: Annotated[list[str] | None, Query()] = None,
    conversation: str = "",
    anomalous: Annotated[bool, Query(description="Only runs in which `why` blames a step.")] = False,
    limit: Limit = 100,
    offset: Offset = 0,
) -> Json:
    """The newest runs that meet every filter, as `unspool runs --json` lists them."""
    words = {"status": status, "since": since, "until": until, "model": model, "tool": tool, "text": text}
    tags = [*filter(None, tag or ()), *[f"conversation={conversation}"] * bool(conversation)]
    filters = filters_of({name: word or None for name, word in words.items()} | {"tags": tags, "used": used})
    query = replace(query_of(limit=offset + limit, anomalous=anomalous, **filters), words=q.strip() or None)
    return Json(shelf.runs(query)[offset:])


@router.get("/conversations", response_model=list[Conversation])
def list_conversations(shelf: Runs, limit: Limit = 100, offset: Offset = 0) -> Json:
    """The one with the newest run first."""
    groups: dict[str, list[RunInfo]] = {}
    for run in shelf.runs(query_of(limit=_GROUPED if shelf.store.archive else None, tags={"conversation": None})):
        groups.setdefault(run.tags["conversation"], []).append(run)
    return Json([_conversation(name, runs[::-1]) for name, runs in islice(groups.items(), offset, offset + limit)])


def _conversation(name: str, runs: list[RunInfo]) -> Conversation:
    return Conversation(
        id=name,
        runs=[run.id for run in runs],
        failed=sum(run.status == "failed" for run in runs),
        started=runs[0].created,
        latest=runs[-1].created,
        input_tokens=sum(run.input_tokens or 0 for run in runs),
        output_tokens=sum(run.output_tokens or 0 for run in runs),
    )
