"""The middleware's work for a WSGI app, such as Flask's or Django's."""

from __future__ import annotations

import inspect
import weakref
from collections.abc import Callable, Iterable, Iterator
from io import BytesIO
from typing import Any
from urllib.parse import quote

from unspool.engine.scope import muted
from unspool.service import exchanges
from unspool.service.running import Running

Environ = dict[str, Any]
App = Callable[..., Iterable[bytes]]

_CONNECTION = (
    "SCRIPT_NAME",
    "SERVER_NAME",
    "SERVER_PORT",
    "SERVER_PROTOCOL",
    "REMOTE_ADDR",
    "REMOTE_USER",
    "wsgi.url_scheme",
)
BODY_HEADERS = ("CONTENT_TYPE", "CONTENT_LENGTH")  # the others have the prefix HTTP_


def is_wsgi(app: Any) -> bool:
    """It takes two arguments, and is no coroutine function."""
    try:
        kinds = [each.kind for each in inspect.signature(app).parameters.values() if each.default is each.empty]
    except (TypeError, ValueError):
        return False
    return len(kinds) == 2 and inspect.Parameter.VAR_POSITIONAL not in kinds and not inspect.iscoroutinefunction(app)


def serve(app: App, name: str | None, environ: Environ, start_response: Any) -> Iterable[bytes]:
    if (running := _begin(name, environ)) is None:
        return app(environ, start_response)
    response = exchanges.Response()

    def start(status: str, headers: list[tuple[str, str]], *failure: Any, **more: Any) -> Callable[[bytes], None]:
        headers = [pair for pair in headers if pair[0].lower() != exchanges.RUN_ID_HEADER]
        with muted():
            send = start_response(status, [*headers, (exchanges.RUN_ID_HEADER.title(), running.id)], *failure, **more)
        response.start(int(status[:3]), headers)

        def write(piece: bytes) -> None:
            response.add(piece)
            with muted():
                send(piece)

        return write

    return _Body(running, response, _inside(running, response, lambda: app(environ, start)))


def _begin(name: str | None, environ: Environ) -> Running | None:
    length = environ.get("CONTENT_LENGTH") or "0"
    if not length.isdecimal() or int(length) > exchanges.MAX_BODY or _is_open_ended(environ):
        return None
    body = b""
    if int(length):
        body = environ["wsgi.input"].read(int(length))
        environ["wsgi.input"] = BytesIO(body)
    headers = [
        [key.removeprefix("HTTP_").replace("_", "-").lower(), value]
        for key, value in environ.items()
        if key.startswith("HTTP_") or key in BODY_HEADERS
    ]
    path, query = environ.get("PATH_INFO", ""), environ.get("QUERY_STRING", "")
    url = quote(path, encoding="latin-1", errors="replace") + f"?{query}" * bool(query)
    request = {"method": environ["REQUEST_METHOD"], "url": url, "headers": headers}
    return exchanges.begin(
        "wsgi", name, path, request, body, lambda: {key: environ[key] for key in _CONNECTION if key in environ}
    )


def _is_open_ended(environ: Environ) -> bool:
    """Whether more may come than a length announces: chunks, frames of HTTP/2, or a WebSocket's messages."""
    if environ.get("HTTP_TRANSFER_ENCODING") or environ.get("HTTP_UPGRADE", "").lower() == "websocket":
        return True
    is_framed = not environ.get("SERVER_PROTOCOL", "HTTP/1").startswith("HTTP/1")
    return is_framed and not environ.get("CONTENT_LENGTH") and environ["REQUEST_METHOD"] not in ("GET", "HEAD")


def _inside(running: Running, response: exchanges.Response, work: Callable[[], Any]) -> Any:
    """Between two pieces of the app's work the run rests, since the server is no part of it."""
    try:
        with running.inside():
            outcome = work()
    except BaseException as error:
        response.fail(running, error)
        raise
    running.session.gate.rest()
    return outcome


class _Body:
    """The run lasts until the server closes this."""

    def __init__(self, running: Running, response: exchanges.Response, source: Iterable[bytes]) -> None:
        self._running, self._response, self._source = running, response, source
        self._is_complete = False
        self._end: Any = weakref.finalize(self, response.end, running, None)
        self._end.atexit = False

    def __iter__(self) -> Iterator[bytes]:
        running, response = self._running, self._response
        pieces = _inside(running, response, lambda: iter(self._source))
        while (piece := _inside(running, response, lambda: next(pieces, None))) is not None:
            response.add(piece)
            yield piece
        self._is_complete = True

    def close(self) -> None:
        if not self._is_complete:
            self._running.stop_reason = "cancelled"
        if close := getattr(self._source, "close", None):
            _inside(self._running, self._response, close)
        self._end()
