"""The access log, removing runs, and tokens."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request
from pydantic import AwareDatetime, Field

from unspool.archives import tokens
from unspool.archives.backend import Backend
from unspool.archives.grants import EVERY, Grant, Right
from unspool.experiments.retention.views import Erased, Pruned
from unspool.server.answers import Json
from unspool.server.problems import RefusedError, not_found
from unspool.server.team.callers import Caller, Who
from unspool.server.team.files import Strict
from unspool.server.team.views import Whole
from unspool.store.archive import LogQuery

router = APIRouter(tags=["administering"])


class Export(Strict):
    action: Literal["export"]
    runs: list[str] = Field(max_length=100)
    details: dict[Annotated[str, Field(max_length=20)], Annotated[str, Field(max_length=40)] | bool] = Field(
        max_length=5
    )


class Deletion(Strict):
    runs: list[str] = Field(max_length=10_000)


class Pruning(Strict):
    dry_run: bool


class Erasure(Pruning):
    user: str
    tag: str = "user"


class NewToken(Strict):
    name: str
    role: str
    project: str | None = Field(None, description="By default the caller's. `*` is every project.")
    scopes: list[str] = Field(default_factory=list, max_length=100)
    expires: str = Field(tokens.USUAL_LIFE, description="Such as 12h or 90d.")


@dataclass(frozen=True)
class Issued:
    grant: Grant
    token: str


@router.get("/access", response_model=dict[str, Any])
def get_access(
    archive: Whole,
    run: str | None = None,
    actions: Annotated[list[str] | None, Query()] = None,
    since: AwareDatetime | None = None,
    until: AwareDatetime | None = None,
    head: str | None = None,
    limit: Annotated[int, Query(ge=0, le=100_000, description="Only this many of the newest.")] = 10_000,
) -> Json:
    """The project's access log, as `unspool access --json` prints it."""
    return Json(
        archive.access(LogQuery(run=run, actions=actions or (), since=since, until=until, head=head, limit=limit))
    )


@router.post("/access", status_code=201)
def note_export(archive: Whole, export: Export) -> Json:
    """A command's word that it has exported runs which it had fetched."""
    archive.log("export", [run for run in export.runs if archive.version(run)], export.details)
    return Json({}, 201)


@router.post("/delete", response_model=list[str])
def delete_runs(archive: Whole, deletion: Deletion) -> Json:
    """By whole ids. If one is unknown or held, none is deleted."""
    archive.delete(deletion.runs)
    return Json(deletion.runs)


@router.post("/prune", response_model=Pruned)
def prune_runs(archive: Whole, order: Pruning) -> Json:
    """By the server's retention rules."""
    return Json(archive.prune(dry_run=order.dry_run))


@router.post("/erase", response_model=Erased)
def erase_user(archive: Whole, order: Erasure) -> Json:
    """As `unspool erase` does."""
    return Json(archive.erase(order.user, order.tag, dry_run=order.dry_run))


@router.get("/tokens", response_model=list[Grant])
def list_tokens(request: Request, caller: Who) -> Json:
    """Those that the caller could revoke."""
    return Json([grant for grant in _backend(request).grants() if _administers(caller, grant.rights)])


@router.post("/tokens", response_model=Issued, status_code=201)
def create_token(request: Request, caller: Who, order: NewToken) -> Json:
    """The token is in this answer alone."""
    right = Right(project=order.project or caller.project, role=order.role, scopes=order.scopes)
    if not _administers(caller, [right]):
        raise RefusedError(403, "forbidden", f"you are no admin of the project {right.project}; ask one who is")
    return Json(Issued(*tokens.issue(_backend(request), order.name, right, order.expires, caller.viewer)), 201)


@router.delete("/tokens/{token}", response_model=Grant)
def revoke_token(request: Request, caller: Who, token: str) -> Json:
    """By its id. Every copy of the server refuses it from then on."""
    backend = _backend(request)
    if not any(grant.id == token and _administers(caller, grant.rights) for grant in backend.grants()):
        raise not_found(f"there is no token {token!r}; list them with `unspool tokens`")
    return Json(tokens.revoke(backend, token, caller.viewer))


def _administers(caller: Caller, rights: list[Right]) -> bool:
    """A right in every project is only for an admin of every project."""
    own = [caller.grant.right_in(right.project) for right in rights] or [caller.grant.right_in(EVERY)]
    return all(each and each.role == "admin" for each in own)


def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.views.backend
    return backend
