"""The middleware: each HTTP request is one run, with the request as its input and the response as its output."""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from fnmatch import fnmatchcase
from typing import Any

from unspool.capture.patching import Function, when_imported, wraps
from unspool.engine.scope import muted
from unspool.service import exchanges, hosting, wsgi
from unspool.service.exchanges import MAX_BODY, NAME
from unspool.service.running import Running

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Message, Receive, Send], Awaitable[None]]

RUN_ID_HEADER = exchanges.RUN_ID_HEADER.encode()
_QUIET = ("/health*", "/ready*", "/livez", "/metrics", "/favicon.ico")
_CONNECTION = ("http_version", "scheme", "root_path", "client", "server")
_FROM_OUTER_MIDDLEWARE = ("user", "auth", "session")


class Middleware:
    """Record each request to an ASGI or WSGI app, but for paths that match `exclude`.

    The response carries `Unspool-Run-Id`.
    """

    def __new__(cls, app: Any = None, **_: Any) -> Any:
        return object.__new__(_WsgiMiddleware if cls is Middleware and wsgi.is_wsgi(app) else cls)

    def __init__(self, app: Any, *, name: str | None = None, exclude: Iterable[str] = _QUIET) -> None:
        self.app: App = app
        self._name = name
        self._exclude = [exclude] if isinstance(exclude, str) else list(exclude)
        hosting.start(None)
        hosting.entry_points.setdefault(NAME, self)

    def _records(self, path: str) -> bool:
        return bool(hosting.host) and not any(fnmatchcase(path, pattern) for pattern in self._exclude)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not self._records(scope["path"]):
            return await self.app(scope, receive, send)
        early, size = deque([await receive()]), 0
        while (size := size + len(early[-1].get("body", b""))) <= MAX_BODY and early[-1].get("more_body"):
            early.append(await receive())
        running = None
        if size <= MAX_BODY and early[-1]["type"] == "http.request":
            body = b"".join([message.get("body", b"") for message in early])
            early = deque([{"type": "http.request", "body": body, "more_body": False}])
            running = exchanges.begin(
                "asgi", self._name, scope["path"], _request(scope), body, lambda: _connection(scope)
            )
        exchange = _Exchange(running, early, receive, send)
        if running is None:
            return await self.app(scope, exchange.receive, send)
        try:
            with running.inside():
                await self.app(scope, exchange.receive, exchange.send)
        except BaseException as error:
            exchange.response.fail(running, error)
            raise
        return exchange.response.end(running, None)


class _WsgiMiddleware(Middleware):
    def __call__(self, environ: wsgi.Environ, start_response: Any) -> Any:  # type: ignore[override]
        app: Any = self.app
        if not self._records(environ.get("PATH_INFO", "")):
            return app(environ, start_response)
        return wsgi.serve(app, self._name, environ, start_response)


def _start_when_added(starlette: Any) -> None:
    """Starlette makes its middleware only as it starts to serve, when the app's modules have all been loaded."""

    @wraps(starlette.Middleware, "__init__")
    def added(real: Function, entry: Any, cls: Any, /, *args: Any, **kwargs: Any) -> None:
        real(entry, cls, *args, **kwargs)
        if cls is Middleware:
            hosting.start(None)


when_imported("starlette.middleware", _start_when_added)


class _Exchange:
    """The server's own work, inside `receive` and `send`, is no part of the run."""

    def __init__(self, running: Running | None, early: deque[Message], receive: Receive, send: Send) -> None:
        self._running, self._early, self._receive, self._send = running, early, receive, send
        self.response = exchanges.Response()
        self._is_complete = False

    async def receive(self) -> Message:
        if self._early:
            return self._early.popleft()
        if self._running is None:
            return await self._receive()
        with muted():
            message = await self._receive()
        if message["type"] == "http.disconnect" and not self._is_complete:
            self._running.stop_reason = "cancelled"
        return message

    async def send(self, message: Message) -> None:
        assert self._running
        if message["type"] == "http.response.start":
            headers = [pair for pair in message.get("headers", ()) if pair[0].lower() != RUN_ID_HEADER]
            self.response.start(message["status"], _as_text(headers))
            message = {**message, "headers": [*headers, (RUN_ID_HEADER, self._running.id.encode())]}
        elif message["type"] == "http.response.body":
            self.response.add(message.get("body", b""))
            self._is_complete = not message.get("more_body")
        with muted():
            await self._send(message)


def _as_text(headers: Iterable[tuple[bytes, bytes]]) -> list[tuple[str, str]]:
    return [(str(name, "latin-1"), str(value, "latin-1")) for name, value in headers]


def _request(scope: Message) -> dict[str, Any]:
    query = scope.get("query_string", b"").decode("latin-1")
    path = (scope.get("raw_path") or b"").decode("latin-1").partition("?")[0] or scope["path"]
    headers = [list(pair) for pair in _as_text(scope["headers"])]
    return {"method": scope["method"], "url": path + f"?{query}" * bool(query), "headers": headers}


def _connection(scope: Message) -> dict[str, Any]:
    more = {name: scope[name] for name in (*_CONNECTION, *_FROM_OUTER_MIDDLEWARE) if scope.get(name) is not None}
    state = {name: value for name, value in scope.get("state", {}).items() if type(value) in (str, int, float, bool)}
    return more | {"state": state}
