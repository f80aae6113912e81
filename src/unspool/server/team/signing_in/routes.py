"""The routes of signing in and out. A browser goes to those under /auth/ itself, so they fail in plain text."""

from __future__ import annotations

import logging
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

from unspool.archives import tokens
from unspool.archives.backend import Backend
from unspool.archives.grants import Grant
from unspool.model.errors import UnspoolError
from unspool.server.answers import Json
from unspool.server.problems import RefusedError
from unspool.server.team.callers import Who
from unspool.server.team.rates import Rates
from unspool.server.team.signing_in.config import config_from
from unspool.store.settings import load_settings

if TYPE_CHECKING:
    from unspool.server.team.signing_in.flow import SignIn

_log = logging.getLogger("unspool")
_PER_SECOND = 20  # for each address: anybody can make the server call the provider
_THREADS = 8  # of their own, so that a provider that hangs holds up no other route

router = APIRouter(include_in_schema=False)
api = APIRouter(tags=["signing in"])


class Door:
    def __init__(self, sign_in: SignIn) -> None:
        self.sign_in, self.rates, self.threads = sign_in, Rates(_PER_SECOND), CapacityLimiter(_THREADS)


def configured(root: Path, backend: Backend) -> Door | None:
    if not (table := load_settings(root).signin):
        return None
    config = config_from(table)
    try:
        from unspool.server.team.signing_in.flow import SignIn
    except ModuleNotFoundError:
        raise UnspoolError("[signin] needs PyJWT; install Unspool with its extra `team`") from None
    return Door(SignIn(config, backend))


@router.get("/auth")
async def sign_in_offer(request: Request) -> Json:
    return Json({"sign_in": request.app.state.sign_in is not None})


@router.get("/auth/login")
async def begin_sign_in(request: Request) -> Response:
    return await _through_the_door(request, lambda sign_in: sign_in.begin(request.query_params.get("next", "")))


@router.get("/auth/callback")
async def finish_sign_in(request: Request) -> Response:
    return await _through_the_door(request, lambda sign_in: sign_in.finish(request.query_params, request.cookies))


@api.post("/logout", response_model=Grant)
def sign_out(request: Request, caller: Who) -> Json:
    """Revoke the token that this request carries."""
    return Json(tokens.revoke(request.app.state.views.backend, caller.grant.id, caller.viewer))


async def _through_the_door(request: Request, step: Callable[[SignIn], Response]) -> Response:
    door: Door | None = request.app.state.sign_in
    if door is None:
        return _failure(404, "this server has no [signin] settings; ask an admin for a token")
    if not door.rates.take(request.client.host if request.client else ""):
        return _failure(429, f"over the limit of {_PER_SECOND} requests a second; wait, and try again")
    try:
        return await to_thread.run_sync(step, door.sign_in, limiter=door.threads)
    except RefusedError as error:
        return _failure(error.status, str(error))
    except (UnspoolError, OSError) as error:
        _log.warning("a sign-in failed: %s", error)
        return _failure(503, "the server could not store your token; try again, or ask an admin to see its log")


def _failure(status: int, message: str) -> Response:
    return PlainTextResponse(f"Sign-in failed: {message}\n", status)
