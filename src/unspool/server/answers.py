"""How every route answers, and how it refuses."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from unspool.analysis.viewer.encoding import encode
from unspool.model.errors import RunFileError, RunLockedError, RunNotFoundError, UnspoolError
from unspool.server.problems import Problem, RefusedError
from unspool.store.archive import ConflictError, UnavailableError


@dataclass(frozen=True)
class Failure:
    """The body of every refusal."""

    error: Problem


class Json(Response):
    """A route returns this itself: a model's check of each answer would take long, and refuse odd recorded text."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return encode(content)


def refusal(status: int, code: str, message: str) -> Json:
    challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return Json(Failure(Problem(code=code, message=message)), status, challenge)


def explain_errors(app: FastAPI) -> None:
    for kind in (UnspoolError, OSError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _explain)


async def _explain(request: Request, error: Exception) -> Response:
    match error:
        case RefusedError():
            return refusal(error.status, error.code, str(error))
        case RunNotFoundError():
            return refusal(404, "not_found", str(error))
        case RunLockedError():
            return refusal(423, "locked", str(error))
        case ConflictError():
            return refusal(409, "conflict", f"{error}; give this run another store or project")
        case UnavailableError():
            return refusal(503, "unavailable", str(error))
        case RunFileError():
            return refusal(422, "damaged", str(error))
        case RequestValidationError():
            first = error.errors()[0]
            field = ".".join(map(str, first["loc"][1:])) if first["type"] != "json_invalid" else ""
            return refusal(400, "bad_request", f"{field or 'the body'} is wrong ({first['msg']}); {_SEE_THE_SCHEMA}")
        case HTTPException(status_code=404 | 405):
            message = f"there is no route {request.method} {request.scope['path']}; {_SEE_THE_SCHEMA}"
            return refusal(error.status_code, "not_found", message)
        case HTTPException(status_code=413):
            return refusal(413, "too_large", error.detail)
        case HTTPException():
            return refusal(error.status_code, "bad_request", f"{error.detail}; {_SEE_THE_SCHEMA}")
        case OSError():
            return refusal(503, "unavailable", f"{error}; mend that and try again")
    return refusal(400, "bad_request", str(error))


_SEE_THE_SCHEMA = "see /api/v1/openapi.json"
