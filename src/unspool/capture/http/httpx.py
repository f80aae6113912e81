"""httpx and httpx2. The seam wraps whichever transport a client picks, so it sees each hop and each retry."""

from __future__ import annotations

import sys
from collections.abc import AsyncIterator, Iterator
from typing import Any

from unspool.capture.concurrency.tasks import asyncio_scope, settle
from unspool.capture.http.exchange import Exchange, Head, drain, drain_async, text_pairs
from unspool.capture.patching import Function, wraps
from unspool.engine.calls import run_aside
from unspool.engine.scope import Scope, muted, observing

_IN_PROCESS = ("ASGITransport", "WSGITransport")  # these call the program's own code, which a replay runs


def patch(httpx: Any) -> None:
    if getattr(httpx.Client, "_unspool_patched", False):  # httpx2 can stand in for httpx
        return
    httpx.Client._unspool_patched = True
    streams = _Streams(httpx)

    def transport_for_url(real: Function, client: Any, url: Any) -> Any:
        transport = real(client, url)
        scope = observing() if isinstance(client, httpx.Client) else asyncio_scope()
        if scope is None or type(transport).__name__ in _IN_PROCESS:
            return transport
        return _Transport(httpx, streams, scope, transport)

    async def close(real: Function, *args: Any, **kwargs: Any) -> Any:
        return await settle(lambda: real(*args, **kwargs))

    wraps(httpx.Client, "_transport_for_url")(transport_for_url)
    wraps(httpx.AsyncClient, "_transport_for_url")(transport_for_url)
    wraps(httpx.AsyncHTTPTransport, "aclose")(close)
    wraps(httpx.AsyncHTTPTransport, "__aexit__")(close)


class _Streams:
    """httpx checks that streams are of its own classes."""

    def __init__(self, httpx: Any) -> None:
        self.download = type("Download", (_Download, httpx.SyncByteStream), {})
        self.async_download = type("AsyncDownload", (_AsyncDownload, httpx.AsyncByteStream), {})


class _Transport:
    def __init__(self, httpx: Any, streams: _Streams, scope: Scope, real: Any) -> None:
        self._httpx, self._streams, self._scope, self._real = httpx, streams, scope, real
        self._response: Any = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def handle_request(self, request: Any) -> Any:
        body, stream = getattr(request, "_content", None), request.stream
        if body is None:
            body, whole = drain(stream)
            request.stream = self._httpx._content.IteratorByteStream(whole)
        exchange = self._begin(request, body)
        try:
            head = exchange.head(lambda: self._head_of(self._real.handle_request(request)))
        finally:
            request.stream = stream  # a redirect or a retry reads it again
        return self._answer(head, self._streams.download(exchange, self._response))

    async def handle_async_request(self, request: Any) -> Any:
        body, stream = getattr(request, "_content", None), request.stream
        if body is None:
            body, whole = await drain_async(stream)
            request.stream = self._httpx._content.AsyncIteratorByteStream(whole)
        exchange = self._begin(request, body)

        async def send() -> Head:
            return self._head_of(await self._real.handle_async_request(request))

        try:
            head = await exchange.head_async(send, self._discard)
        finally:
            request.stream = stream
        return self._answer(head, self._streams.async_download(exchange, self._response))

    def _discard(self) -> None:
        if self._response:
            _close_aside(self._response.stream)

    def _begin(self, request: Any, body: bytes) -> Exchange:
        known = self._httpx._decoders.SUPPORTED_DECODERS
        headers = text_pairs(request.headers.raw)
        client, url, timeout = self._httpx.__name__, str(request.url), request.extensions.get("timeout", {}).get("read")
        return Exchange(self._scope, client, request.method, url, headers, body, known.__contains__, timeout=timeout)

    def _head_of(self, response: Any) -> Head:
        self._response = response
        facts = {"status": response.status_code, "reason": response.reason_phrase, "version": response.http_version}
        return facts | {"headers": text_pairs(response.headers.raw)}

    def _answer(self, head: Head, stream: Any) -> Any:
        extensions = {"http_version": head["version"].encode(), "reason_phrase": head["reason"].encode()}
        return self._httpx.Response(
            head["status"],
            headers=[(name.encode("latin-1"), value.encode("latin-1")) for name, value in head["headers"]],
            stream=stream,
            extensions=self._response.extensions if self._response else extensions,
        )


class _Download:
    def __init__(self, exchange: Exchange, response: Any) -> None:
        self._exchange, self._response = exchange, response

    def __iter__(self) -> Iterator[bytes]:
        real = filter(None, self._response.stream if self._response else ())
        while chunk := self._exchange.chunk(lambda: bytes(next(real, b""))):
            yield chunk

    def close(self) -> None:
        self._exchange.close()
        if self._response:
            with muted():
                self._response.stream.close()

    def __del__(self) -> None:
        self._exchange.close()


class _AsyncDownload:
    def __init__(self, exchange: Exchange, response: Any) -> None:
        self._exchange = exchange
        self._stream = response and response.stream
        self._reading: Any = None

    def __aiter__(self) -> AsyncIterator[bytes]:
        return _AsyncChunks(self, self._stream and aiter(self._stream))

    async def next_chunk(self, real: Any) -> bytes:
        return await self._exchange.chunk_async(lambda: self._pull(real))

    async def _pull(self, real: Any) -> bytes:
        if self._stream is None:
            return b""
        self._reading = sys.modules["asyncio"].current_task()
        try:
            async for chunk in real:
                if chunk:
                    return bytes(chunk)
        finally:
            self._reading = None  # the task will hold any error, whose traceback holds this object
        stream, self._stream = self._stream, None
        await stream.aclose()  # now, so that the connection is free for the program's next request
        return b""

    async def aclose(self) -> None:
        self._exchange.close()
        if self._stream is not None:
            stream, self._stream = self._stream, None
            _close_aside(stream, self._reading)

    def __del__(self) -> None:
        self._exchange.close()


class _AsyncChunks:
    """Dropping this frees the connection, as dropping httpx's own iterator does. The response is in a cycle."""

    def __init__(self, download: _AsyncDownload, real: Any) -> None:
        self._download, self._real = download, real

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    async def __anext__(self) -> bytes:
        if chunk := await self._download.next_chunk(self._real):
            return chunk
        raise StopAsyncIteration

    def __del__(self) -> None:
        with muted():  # the loop closes the real generator in a task, which a replay does not have
            self._real = None


def _close_aside(stream: Any, reading: Any = None) -> None:
    """The program does not wait for this, as it would not in a replay."""
    asyncio = sys.modules["asyncio"]

    async def close() -> None:
        if reading and not reading.done():
            await asyncio.wait([reading])
        await stream.aclose()

    run_aside(asyncio.get_running_loop(), close(), lambda task: task.cancelled() or task.exception())
