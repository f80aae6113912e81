"""An HTTP request as a run's input, and its response as the output, whatever the server's interface."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Literal
from urllib.parse import parse_qsl

from unspool.engine.scope import muted
from unspool.engine.session import Session
from unspool.formats.loose import parse_json
from unspool.model.values import Encoder
from unspool.service import hosting
from unspool.service.running import TAGS, Entry, Running
from unspool.service.values import compared_headers
from unspool.store import codings

NAME = "unspool:Middleware"
RUN_ID_HEADER = "unspool-run-id"
MAX_BODY = 16 << 20  # a larger request is served and not recorded; of a larger response, the start is kept
_MAX_SEARCHED = 64 << 10  # a larger body is not parsed for its tags


def begin(
    kind: Literal["asgi", "wsgi"],
    name: str | None,
    path: str,
    request: dict[str, Any],
    body: bytes,
    connection: Callable[[], dict[str, Any]],
) -> Running | None:
    """`request` has `method`, `url` and `headers`."""

    def stored(session: Session) -> Any:
        return request | {
            "body": Encoder().encode(_text_or_bytes(body)),
            "scope": session.encoder().encode(connection()),
        }

    entry = Entry(kind, NAME, name or f"{request['method']} {ascii(path)[1:-1][:200]}")
    trace = next((value for header, value in request["headers"] if header == "traceparent"), None)
    if running := hosting.begin(entry, stored, trace):
        query = request["url"].partition("?")[2]
        if any(field in query for field in TAGS):
            running.tag_from(dict(parse_qsl(query)))
        if len(body) <= _MAX_SEARCHED and any(field.encode() in body for field in TAGS):
            running.tag_from(parse_json(body))
    return running


class Response:
    """What the app has sent so far."""

    def __init__(self) -> None:
        self._status: int | None = None
        self._headers: dict[str, str] = {}
        self._body = bytearray()

    def start(self, status: int, headers: Iterable[tuple[str, str]]) -> None:
        self._status, self._headers = status, {name.lower(): value for name, value in headers}

    def add(self, piece: bytes) -> None:
        self._body += piece[: MAX_BODY - len(self._body)]

    def fail(self, running: Running, error: BaseException) -> None:
        self.end(running, error)
        error.add_note(f"This is Unspool run {running.id}.")  # the server's own 500 will lack the header

    def end(self, running: Running, error: BaseException | None) -> None:
        if self._status is None:
            return running.end(None, error)
        running.failed = self._status >= 500
        body = bytes(self._body)
        with muted():
            if coding := self._headers.get("content-encoding"):
                body = b"".join(codings.decode(coding, [body]) or [body])
            parsed = parse_json(body) if "json" in self._headers.get("content-type", "") else None
            response = {"status": self._status, "body": _text_or_bytes(body) if parsed is None else parsed}
            headers = compared_headers(self._headers.items())
        return running.end(response | ({"headers": headers} if headers else {}), error)


def _text_or_bytes(data: bytes) -> str | bytes:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data
