"""What `unspool metrics` and `unspool canary` have found, over time."""

from __future__ import annotations

from typing import Annotated, Any

from fastapi import APIRouter, Query

from unspool.experiments.canary.views import Canary
from unspool.experiments.metrics.views import Metrics
from unspool.server.answers import Json
from unspool.server.reading.shelf import Runs, Shelf
from unspool.store.results import kept_results, unquoted

Newest = Annotated[int, Query(ge=0, le=10_000, description="Only this many of the newest.")]

router = APIRouter(tags=["reading"])


@router.get("/results/metrics", response_model=list[Metrics])
def list_metrics(shelf: Runs, limit: Newest = 500) -> Json:
    """Oldest first, each as `unspool metrics --json` printed it."""
    return Json(_newest(shelf, "metrics", limit))


@router.get("/results/canary", response_model=list[Canary])
def list_canaries(shelf: Runs, limit: Newest = 500) -> Json:
    """Oldest first, each as `unspool canary --json` printed it."""
    return Json(_newest(shelf, "canary", limit))


def _newest(shelf: Shelf, kind: str, limit: int) -> list[dict[str, Any]]:
    """Their words may be about runs in any scope."""
    found = list(kept_results(shelf.store, kind, limit))
    return found if shelf.sees_every_scope else list(map(unquoted, found))
