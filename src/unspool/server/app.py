"""The application. To add routes, add their router to `READING`; for what runs code, see `jobs/kinds.py`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.security import HTTPBearer

from unspool.analysis.viewer.shapes import About
from unspool.model.version import VERSION
from unspool.server import page
from unspool.server.answers import Failure, Json, explain_errors
from unspool.server.guard import Gate, Guard
from unspool.server.reading import causes, custody, incidents, listing, matches, results, runs, steps
from unspool.server.reading.shelf import Runs, Shelf
from unspool.server.writing import holds
from unspool.server.writing import incidents as incident_changes

if TYPE_CHECKING:
    from unspool.server.jobs.board import Board

READING = [each.router for each in (listing, runs, steps, matches, causes, incidents, results, custody)]
WRITING = (incident_changes.router, holds.router)

_PREFIX = "/api/v1"
_DOCUMENTED_TOKEN = Depends(HTTPBearer(auto_error=False))  # the gate is what checks it


@dataclass(frozen=True)
class Health:
    status: str


def create_app(shelf_for: Callable[[Request], Shelf], gate: Gate, board: Board | None = None) -> FastAPI:
    """For one user. Without a `board` it has no route that writes or runs code."""
    routers, kinds = [*READING], list[str]()
    if board:
        from unspool.server.jobs import routes

        routers, kinds = [*routers, *WRITING, routes.router], list(routes.KINDS)
    app = bare_app(routers, health)
    app.state.shelf_for, app.state.board, app.state.jobs = shelf_for, board, kinds
    app.add_middleware(Guard, gate=gate)
    return app


def bare_app(routers: Sequence[APIRouter], health: Callable[..., Any], checks: Sequence[Any] = ()) -> FastAPI:
    """It still needs a `Guard`, and `shelf_for` in its state. Every route depends on the `checks`."""
    app = FastAPI(
        title="Unspool",
        version=VERSION,
        openapi_url=f"{_PREFIX}/openapi.json",
        docs_url=None,  # both pages load their scripts from elsewhere
        redoc_url=None,
        redirect_slashes=False,
        # FastAPI would put each query, which may hold the token, into a span.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        generate_unique_id_function=lambda route: route.name,
        dependencies=checks,
    )
    app.state.jobs, app.state.membership_of = [], lambda request: None
    for router in (_general, *routers):
        app.include_router(
            router, prefix=_PREFIX, dependencies=[_DOCUMENTED_TOKEN], responses={"4XX": {"model": Failure}}
        )
    app.add_api_route("/healthz", health, response_model=Health)
    app.include_router(page.router)
    explain_errors(app)
    return app


_general = APIRouter(tags=["reading"])


@_general.get("/about", response_model=About)
def about(request: Request, shelf: Runs) -> Json:
    """What this server is, and what the caller can do on it."""
    team, jobs = request.app.state.membership_of(request), [] if shelf.is_redacted else request.app.state.jobs
    can = [each for each in shelf.can if not (shelf.is_redacted and each == "annotate")]
    known = About(version=VERSION, store=None if team else shelf.whole.location, jobs=jobs, offline=False)
    return Json(replace(known, redacted=shelf.is_redacted, can=can, team=team))


async def health() -> Json:
    """Needs no token."""
    return Json(Health("ok"))
