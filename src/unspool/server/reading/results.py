"""What `unspool metrics` and `unspool canary` have found, over time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Query

from unspool.experiments.canary.views import Canary
from unspool.experiments.metrics.views import Metrics
from unspool.server.answers import Json
from unspool.server.reading.shelf import Runs, Shelf
from unspool.store.results import kept_results, unquoted

Newest = Annotated[int, Query(ge=0, le=10_000, description="Only this many of the newest.")]

_BY_RUN = {"unreplayable", "nondeterministic", "scores", "branches"}
_LOOKED_UP = 1000  # runs for one answer, those of the newest results first; any others are left out
_WITHHELD = "(only for those who see originals in every scope)"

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
    """They may name, and have words about, runs in any scope."""
    found = [each for each in kept_results(shelf.store, kind, limit) if "created" in each]
    if shelf.sees_every_scope or (archive := shelf.whole.archive) is None:
        return found
    known: dict[str, bool] = {}

    def is_visible(run_id: str) -> bool:
        if run_id not in known and len(known) < _LOOKED_UP:
            known[run_id] = archive.version(run_id) is not None
        return known.get(run_id, False)

    return [_naming_only(is_visible, unquoted(each, instead=_WITHHELD)) for each in reversed(found)][::-1]


def _naming_only(is_visible: Callable[[str], bool], result: dict[str, Any]) -> dict[str, Any]:
    """A branch has its parent's scope."""
    for name in result.keys() & _BY_RUN:
        by_run = result[name] if isinstance(result[name], dict) else {}
        result[name] = {run_id: value for run_id, value in by_run.items() if is_visible(run_id)}
    if "divergences" in result:
        result["divergences"] = [each for each in result["divergences"] if is_visible(each["run"])]
    return result
