"""What stands before every route. Any page in the user's browser, and any user of the machine, can reach its port."""

from __future__ import annotations

import hmac
import traceback
from collections.abc import Awaitable, Callable
from urllib.parse import parse_qs

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from unspool.server.answers import refusal

MAX_BODY = 4 << 20

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob: data:; connect-src 'self';"
    " base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}

Gate = Callable[[Scope], Awaitable[Response | None]]  # gives the refusal, or None to let a request in


def local_gate(token: str) -> Gate:
    """For one user on this machine. The page's own files hold nothing of a run, and need no token."""

    async def gate(scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        # Any port will do, so that a forwarded one works. A name could be pointed here by whoever owns it.
        name, _, port = host.rpartition(":")
        if not (host in _LOOPBACK or (name in _LOOPBACK and port.isdecimal())):
            return refusal(403, "forbidden", "the request names another host; use the link that `unspool ui` printed")
        if headers.get("origin", f"http://{host}").lower() != f"http://{host}":
            return refusal(403, "forbidden", "the request comes from another site; use the page that is served here")
        if not scope["path"].startswith("/api/"):
            return None
        scheme, _, given = headers.get("authorization", "").partition(" ")
        offered = [given.strip()] if scheme.lower() == "bearer" else []
        if scope["method"] == "GET":  # so a link or a form can never start anything
            offered += parse_qs(scope["query_string"].decode("latin-1")).get("token", [])
        if any(hmac.compare_digest(each.encode(), token.encode()) for each in offered):
            return None
        return refusal(
            401,
            "unauthorized",
            "the token is missing or wrong; open the link that `unspool ui` printed,"
            " or send its token as `Authorization: Bearer TOKEN`",
        )

    return gate


class Guard:
    """Asks the gate, bounds the body, and gives every answer the headers that keep recorded text inert."""

    def __init__(self, app: ASGIApp, gate: Gate, limit_of: Callable[[Scope], int] = lambda scope: MAX_BODY) -> None:
        self._app, self._gate, self._limit_of = app, gate, limit_of

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})

        async def guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        if refused := await self._gate(scope):
            return await refused(scope, receive, guarded)
        room = limit = self._limit_of(scope)
        too_large = f"the request's body is over the limit of {limit >> 20} MiB; send less"
        stated = Headers(scope=scope).get("content-length", "")
        if stated.isdecimal() and (len(stated) > 18 or int(stated) > limit):
            return await refusal(413, "too_large", too_large)(scope, receive, guarded)

        async def bounded() -> Message:
            nonlocal room
            message = await receive()
            if (room := room - len(message.get("body", b""))) < 0:
                raise HTTPException(413, too_large)  # FastAPI turns any other error into a 400
            return message

        try:
            await self._app(scope, bounded, guarded)
        except Exception as error:
            traceback.print_exc()
            message = f"Unspool failed ({type(error).__name__}); report it with what the server printed"
            await refusal(500, "internal", message)(scope, receive, guarded)
