"""`POST /v1/traces`, which answers as the protocol says and not as the rest of the API does."""

from __future__ import annotations

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from unspool.server.problems import RefusedError
from unspool.server.team.callers import Who
from unspool.server.team.otlp import decoding
from unspool.server.team.otlp.decoding import JSON, PROTOBUF
from unspool.server.team.otlp.receiver import Receiver
from unspool.store.archive import UnavailableError

PATH = "/v1/traces"

router = APIRouter(include_in_schema=False)


@router.post(PATH)
async def take_spans(request: Request, caller: Who) -> Response:
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type not in (JSON, PROTOBUF):
        return _refusal(415, f"the body's type is not OTLP's; send it as {PROTOBUF} or {JSON}", JSON)
    receiver: Receiver = request.app.state.receiver
    coding = request.headers.get("content-encoding", "").strip().lower()

    def take(body: bytes) -> bytes:
        spans, faults = decoding.spans_in(decoding.inflated(body, coding), media_type)
        receiver.take(caller.project, spans, len(faults))
        return decoding.response(faults, media_type)

    try:
        return Response(await run_in_threadpool(take, await request.body()), media_type=media_type)
    except ClientDisconnect:
        return _refusal(400, "the request broke off; send it again", media_type)
    except RefusedError as error:
        return _refusal(error.status, str(error), media_type)
    except (UnavailableError, OSError):
        return _refusal(503, "the server cannot reach its store; try again shortly", media_type)


def _refusal(status: int, message: str, media_type: str) -> Response:
    return Response(decoding.status(message, media_type), status, media_type=media_type)
