"""The team's application, and running it."""

from __future__ import annotations

import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI, Request
from starlette.types import Scope

from unspool.archives import tokens
from unspool.archives.backend import Backend
from unspool.experiments.supervisor import job_folder
from unspool.model.errors import UnspoolError
from unspool.server import app as common
from unspool.server.answers import Json, refusal
from unspool.server.guard import MAX_BODY, Guard
from unspool.server.listening import listen, running
from unspool.server.team import administering, chores, files, monitoring
from unspool.server.team.callers import token_gate
from unspool.server.team.chores import Chore
from unspool.server.team.otlp import routes as otlp
from unspool.server.team.otlp.decoding import MAX_REQUEST
from unspool.server.team.otlp.receiver import Receiver
from unspool.server.team.rules import enforce
from unspool.server.team.signing_in import routes as signing_in
from unspool.server.team.views import Views
from unspool.store.settings import find_root

_MIRRORED_FOR = 120.0  # seconds after its last use for which a run stays on this copy's disk


@dataclass(frozen=True, kw_only=True)
class Options:
    """`rate` is in requests a second for each token, `max_upload` in bytes, and the times in seconds."""

    host: str = "127.0.0.1"
    port: int = 0
    certificate: Path | None = None
    certificate_key: Path | None = None
    rate: float = 500
    max_upload: int = 256 << 20
    prune_every: float = 3600
    trace_quiet: float = 60


def create_team_app(views: Views, options: Options) -> FastAPI:
    def limit_of(scope: Scope) -> int:
        if scope["path"] == otlp.PATH:
            return MAX_REQUEST
        is_a_run = scope["method"] == "PUT" and scope["path"].startswith("/api/v1/files/")
        return options.max_upload if is_a_run else MAX_BODY

    routers = [*common.READING, *common.WRITING, files.router, administering.router, signing_in.api]
    app = common.bare_app(routers, health, [Depends(enforce)])
    for router in (signing_in.router, otlp.router, monitoring.router):
        app.include_router(router)
    root, meters = find_root(os.getcwd()), monitoring.Meters()
    app.state.views, app.state.options, app.state.meters = views, options, meters
    app.state.sign_in = signing_in.configured(root, views.backend)
    app.state.receiver = Receiver(views.backend, root, options.trace_quiet, meters)
    app.state.shelf_for, app.state.membership_of = views.shelf_for, views.membership_of
    app.add_middleware(Guard, gate=token_gate(views.backend, options.rate), limit_of=limit_of)
    app.add_middleware(monitoring.Counting, meters=meters)  # outermost, so that it sees the guard's refusals
    return app


def health(request: Request) -> Json:
    """Needs no token. 503 while the database or the bucket does not answer."""
    try:
        request.app.state.views.backend.check()
    except (UnspoolError, OSError):
        return refusal(503, "unavailable", "the server cannot reach its store; see its log")
    return Json(common.Health("ok"))


@contextmanager
def serving_team(backend: Backend, options: Options) -> Iterator[str]:
    """Serve from a thread while the block lasts. Gives the address."""
    tls = _tls(options)
    with listen(options.host, options.port) as listener, job_folder(private=True) as folder:
        views = Views(backend, folder)
        app = create_team_app(views, options)
        prune = partial(chores.prune_if_due, backend, options.prune_every, app.state.meters)
        work = [
            Chore("index", 0.5, backend.catch_up),
            Chore("mirrors", _MIRRORED_FOR / 4, partial(views.forget_unused, _MIRRORED_FOR)),
            Chore("retention", min(options.prune_every, 60), prune),
            Chore("tokens", 3600, partial(tokens.remove_spent, backend)),
            Chore("traces", min(options.trace_quiet / 4, 2), app.state.receiver.make_runs),
        ]
        with running(app, listener, **tls), chores.doing(work, app.state.meters):
            host = f"[{options.host}]" if ":" in options.host else options.host
            yield f"{'https' if tls else 'http'}://{host}:{listener.getsockname()[1]}"


def _tls(options: Options) -> dict[str, Any]:
    if options.certificate is None:
        return {}
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(options.certificate, options.certificate_key)
    except OSError as error:
        cause = "it does not fit its key, or is no PEM" if isinstance(error, ssl.SSLError) else error.strerror
        raise UnspoolError(
            f"cannot use the certificate {options.certificate} ({cause}); check it and --tls-key"
        ) from None
    return {"ssl_certfile": options.certificate, "ssl_keyfile": options.certificate_key}
