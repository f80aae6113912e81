"""Who is asking: the gate that turns a token into a caller, and limits how often each may ask."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import unquote

from fastapi import Depends, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.types import Scope

from unspool.archives.backend import Backend, Viewer
from unspool.archives.grants import DEFAULT_PROJECT, EVERY, Grant, Right, check_project, digest_of
from unspool.model.errors import UnspoolError
from unspool.server.answers import refusal
from unspool.server.guard import Gate
from unspool.server.problems import RefusedError
from unspool.server.team.rates import Rates
from unspool.store.remote.parcel import PROJECT

# Without `originals`, whatever a role reads is redacted.
ABILITIES = {
    "recorder": ("ask", "upload"),
    "viewer": ("ask", "read"),
    "engineer": ("ask", "read", "originals", "upload", "annotate"),
    "auditor": ("ask", "read", "audit", "hold"),
    "admin": ("ask", "read", "originals", "upload", "annotate", "audit", "hold", "administer"),
}

_GUARDED = ("/api/", "/v1/")
_TOKEN = re.compile(r"usp_[0-9a-f]{12}_[0-9a-f]{48}")
_ASK_FOR_ONE = "ask an admin for one from `unspool tokens create`"


@dataclass(frozen=True, kw_only=True)
class Caller:
    grant: Grant
    right: Right
    project: str

    @property
    def viewer(self) -> Viewer:
        sees_all = self.right.role == "admin" or EVERY in self.right.scopes
        return Viewer(
            name=f"{self.grant.name} ({self.grant.id})", scopes=None if sees_all else sorted(self.right.scopes)
        )

    def can(self, ability: str) -> bool:
        return ability in ABILITIES[self.right.role]


def caller_of(request: Request) -> Caller:
    caller: Caller | None = request.scope.get("caller")
    if caller is None:
        raise RefusedError(403, "forbidden", "this route lies outside the gate; report this")
    return caller


async def _caller_of(request: Request) -> Caller:
    return caller_of(request)


Who = Annotated[Caller, Depends(_caller_of)]


def token_gate(backend: Backend, per_second: float) -> Gate:
    """There is no cookie, so another site's page can do nothing in a user's name."""
    known, unknown = Rates(per_second), Rates(max(per_second / 10, 5))

    async def gate(scope: Scope) -> Response | None:
        if not scope["path"].startswith(_GUARDED):
            return None
        headers = Headers(scope=scope)
        scheme, _, token = headers.get("authorization", "").partition(" ")
        is_a_token = scheme.lower() == "bearer" and _TOKEN.fullmatch(token := token.strip())
        try:
            grant = await run_in_threadpool(backend.grant_of, digest_of(token)) if is_a_token else None
        except (UnspoolError, OSError):
            return refusal(503, "unavailable", "the server cannot reach its store; try again shortly")
        if not (grant and grant.is_valid):
            cause = "is missing or wrong" if not grant else "was revoked" if grant.revoked else "has expired"
            is_calm = unknown.take((scope.get("client") or [""])[0])
            return (
                refusal(401, "unauthorized", f"the token {cause}; {_ASK_FOR_ONE}") if is_calm else _too_often(unknown)
            )
        if not known.take(grant.id):
            return _too_often(known)
        first = grant.rights[0].project if grant.rights else EVERY
        project = unquote(headers.get(PROJECT, "")) or (DEFAULT_PROJECT if first == EVERY else first)
        try:
            check_project(project)
        except UnspoolError as error:
            return refusal(400, "bad_request", str(error))
        if (right := grant.right_in(project)) is None:
            return refusal(403, "forbidden", f"the token gives no role in the project {project}; {_ASK_FOR_ONE}")
        scope["caller"] = Caller(grant=grant, right=right, project=project)
        return None

    return gate


def _too_often(rates: Rates) -> Response:
    refused = refusal(
        429, "too_often", f"over the limit of {rates.per_second:g} requests a second; wait, and try again"
    )
    refused.headers["Retry-After"] = "1"
    return refused
