"""Running an application on a socket, from a thread."""

from __future__ import annotations

import errno
import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn
from fastapi import FastAPI

from unspool.model.errors import UnspoolError

_LAST_REQUESTS = 2  # seconds that they get when the server stops


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=1024
        )
    except OSError as error:
        if error.errno in (errno.EADDRINUSE, errno.EACCES):
            cause = os.strerror(error.errno)
            raise UnspoolError(
                f"cannot listen on port {port} ({cause}); give another --port, or leave it out"
            ) from None
        raise UnspoolError(f"{host!r} is no address of this machine; give another --host, or leave it out") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio sets it only on sockets that it made
    return listener


@contextmanager
def running(
    app: FastAPI, listener: socket.socket, on_stop: Callable[[], object] = lambda: None, **more: Any
) -> Iterator[None]:
    """`on_stop` ends whatever requests may be waiting for. `more` goes to uvicorn."""
    config = uvicorn.Config(
        app,
        access_log=False,  # a query may hold a token, or a person's name
        log_config=None,
        log_level="critical",
        loop="asyncio",
        http="h11",
        ws="none",
        lifespan="off",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=_LAST_REQUESTS,
        **more,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="unspool-server", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        on_stop()
        thread.join()
