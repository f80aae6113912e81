"""Opening, changing and withdrawing a run's incident. Closing it runs its case, so that is a job."""

from __future__ import annotations

from fastapi import APIRouter, Depends
from pydantic import BaseModel, ConfigDict, Field

from unspool.experiments.incidents import reports
from unspool.server.answers import Json
from unspool.server.reading.causes import LONGEST_VALUE, found_in
from unspool.server.reading.incidents import Casework, casework_of
from unspool.server.reading.shelf import Runs, unredacted

router = APIRouter(tags=["writing"], dependencies=[Depends(unredacted)])


class IncidentChanges(BaseModel):
    """What is left out stays as it is."""

    model_config = ConfigDict(extra="forbid", strict=True)

    title: str | None = None
    cause: str | None = None
    step: int | None = None
    component: str | None = None
    fix: str | None = None
    tags: list[str] | None = None
    explained: bool | None = Field(None, description="True accepts the suggested cause.")
    against: str | None = Field(None, description="Fill it in from `why` with this good run.")
    value: str | None = Field(None, max_length=LONGEST_VALUE, description="Fill it in from `why` with this value.")


@router.post("/runs/{run}/incident", response_model=Casework)
def write_incident(shelf: Runs, run: str, changes: IncidentChanges) -> Json:
    """As `unspool incident RUN` does. A new one is prefilled from `why`."""
    place = shelf.find(run)
    found = (
        found_in(shelf, place.path.stem, changes.against, changes.value) if changes.against or changes.value else None
    )
    reports.incident(place.path, found=found, store=shelf.store, **changes.model_dump(exclude={"against", "value"}))
    return Json(casework_of(place))


@router.post("/runs/{run}/incident/reopen", response_model=Casework)
def reopen_incident(shelf: Runs, run: str) -> Json:
    """Undo its closing."""
    reports.reopen((place := shelf.find(run)).path, shelf.store)
    return Json(casework_of(place))


@router.delete("/runs/{run}/incident", response_model=Casework)
def withdraw_incident(shelf: Runs, run: str) -> Json:
    """It was no incident: drop it from lists and metrics."""
    reports.withdraw((place := shelf.find(run)).path, shelf.store)
    return Json(casework_of(place))
