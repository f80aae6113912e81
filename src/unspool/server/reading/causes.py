"""What went wrong in a run, and how its data flowed. Nothing is run, and no model is asked."""

from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Query

from unspool.analysis.why.flow import Flow
from unspool.analysis.why.graph import Graph, graph_of
from unspool.analysis.why.story import Story
from unspool.analysis.why.views import Why
from unspool.experiments.root_cause.api import why
from unspool.server.answers import Json
from unspool.server.reading.shelf import Runs, Shelf

LONGEST_VALUE = 500

router = APIRouter(tags=["reading"])


def found_in(shelf: Shelf, run: str, against: str | None, value: str | None) -> Why:
    with shelf.open(run) as (place, opened):
        if against or value:
            good = shelf.find(against).path if against else None
            return why(place.path, against=good, value=value or None, store=shelf.store)
        return opened.once("why", lambda: why(place.path, store=shelf.store))


@router.get("/runs/{run}/why", response_model=Why)
def get_why(
    shelf: Runs,
    run: str,
    against: Annotated[str, Query(description="A good run, to find the first departure from.")] = "",
    value: Annotated[str, Query(max_length=LONGEST_VALUE, description="A value to trace back.")] = "",
) -> Json:
    """The suspects and their evidence, as `unspool why --json` prints them."""
    return Json(found_in(shelf, run, against, value))


@router.get("/runs/{run}/graph", response_model=Graph)
def get_graph(shelf: Runs, run: str) -> Json:
    """How data flowed between the steps. Equal values are taken for the same one."""
    with shelf.open(run) as (_, opened):
        return Json(opened.once("graph", lambda: graph_of(story := Story(opened.file.load()), Flow(story))))
