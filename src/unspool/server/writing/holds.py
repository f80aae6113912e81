"""Placing and releasing legal holds."""

from __future__ import annotations

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field

from unspool.experiments.retention import holding
from unspool.server.answers import Json
from unspool.server.problems import not_found
from unspool.server.reading.custody import as_shown
from unspool.server.reading.shelf import Runs
from unspool.store.holds import Hold

router = APIRouter(tags=["writing"])


class NewHold(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    reason: str = Field(max_length=2000)
    runs: list[str] = Field(default_factory=list, max_length=10_000)
    tags: dict[str, str | None] = Field(default_factory=dict, max_length=50)


@router.post("/holds", response_model=Hold)
def place_hold(shelf: Runs, order: NewHold) -> Json:
    """As `unspool hold` does."""
    ids = [run_id for run in order.runs if (run_id := shelf.id_of(run))]
    if len(ids) < len(order.runs):
        raise not_found("that run is not in the store; bring it in with `unspool import`")
    return Json(as_shown(holding.hold(*ids, reason=order.reason, tags=order.tags, store=shelf.whole), shelf))


@router.delete("/holds/{hold}", response_model=Hold)
def release_hold(shelf: Runs, hold: str) -> Json:
    """Its runs stay until they are pruned, erased or deleted."""
    return Json(as_shown(holding.release_hold(hold, store=shelf.whole), shelf))
