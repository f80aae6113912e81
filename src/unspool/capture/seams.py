"""Putting all the seams in, for one run that covers the process or for a service's many."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from typing import Any

from unspool.capture import (
    clocks,
    console,
    context,
    databases,
    environment,
    integrations,
    machine,
    providers,
    randomness,
)
from unspool.capture.commands import asynchronous, blocking
from unspool.capture.concurrency import anyio, locks, tasks, threads
from unspool.capture.escapes import Escapes
from unspool.capture.files.contents import Contents
from unspool.capture.files.databases import Databases
from unspool.capture.files.folders import Folders
from unspool.capture.files.overlay import Overlay
from unspool.capture.files.paths import Paths
from unspool.capture.patching import on_demand
from unspool.capture.tools import decorator
from unspool.engine.session import Session
from unspool.model.run import Recording

_HTTP_SEAMS = {
    "httpx": "http.httpx:patch",
    "httpx2": "http.httpx:patch",
    "aiohttp": "http.aiohttp:patch",
    "http.client": "http.standard:patch_http_client",
    "urllib3": "http.standard:patch_urllib3",
    "urllib.request": "http.standard:patch_urllib",
}


def install(
    settings: Mapping[str, Any],
    ours: list[str],
    audit_events: Mapping[str, Callable[..., None]],
    *,
    session: Session | None = None,
    run: Recording | None = None,
    overlay: Overlay | None = None,
    variables: dict[str, bool] | None = None,
) -> None:
    """`ours` are Unspool's own folders. `run` is the one to replay, and `variables` gathers those a service reads."""
    environment.install(run, variables)
    clocks.install(run.began if run else None)
    randomness.install(keep_bytes=settings["keep_random_bytes"] or run is not None)
    machine.install()
    console.install(session, run.conditions.get("encoding") if run else None)
    paths = Paths(ours)
    for seam in (Contents, Folders, Databases):
        seam(paths, overlay).install()
    for module in (threads, locks, tasks, anyio, blocking, asynchronous):
        module.install()
    for package in (databases, context, integrations, providers):
        package.install()
    on_demand(_HTTP_SEAMS)
    decorator.start_capturing()
    escapes = Escapes(overlay, lambda: bool(session and session.fork and session.fork.may_reach_out))
    escapes.install()
    handlers = {**escapes.audit_handlers(), **audit_events}

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in handlers:
            handlers[event](*arguments)

    sys.addaudithook(hook)
