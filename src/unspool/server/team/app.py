"""The team's application, and running it."""

from __future__ import annotations

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI, Request
from starlette.types import Scope

from unspool.archives.backend import Backend
from unspool.experiments.supervisor import job_folder
from unspool.model.errors import UnspoolError
from unspool.server import app as common
from unspool.server.answers import Json, refusal
from unspool.server.guard import MAX_BODY, Guard
from unspool.server.listening import listen, running
from unspool.server.team import administering, chores, files
from unspool.server.team.callers import token_gate
from unspool.server.team.rules import enforce
from unspool.server.team.views import Views

_MIRRORED_FOR = 120.0  # seconds after its last use for which a run stays on this copy's disk


@dataclass(frozen=True, kw_only=True)
class Options:
    """`rate` is in requests a second for each token, `max_upload` in bytes, and `prune_every` in seconds."""

    host: str = "127.0.0.1"
    port: int = 0
    certificate: Path | None = None
    certificate_key: Path | None = None
    rate: float = 500
    max_upload: int = 256 << 20
    prune_every: float = 3600


def create_team_app(views: Views, options: Options) -> FastAPI:
    def limit_of(scope: Scope) -> int:
        is_a_run = scope["method"] == "PUT" and scope["path"].startswith("/api/v1/files/")
        return options.max_upload if is_a_run else MAX_BODY

    routers = [*common.READING, *common.WRITING, files.router, administering.router]
    app = common.bare_app(routers, health, [Depends(enforce)])
    app.state.views, app.state.options = views, options
    app.state.shelf_for, app.state.membership_of = views.shelf_for, views.membership_of
    app.add_middleware(Guard, gate=token_gate(views.backend, options.rate), limit_of=limit_of)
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
        work: list[chores.Chore] = [
            (0.5, backend.catch_up),
            (_MIRRORED_FOR / 4, partial(views.forget_unused, _MIRRORED_FOR)),
            (min(options.prune_every, 60), partial(chores.prune_if_due, backend, options.prune_every)),
        ]
        with running(create_team_app(views, options), listener, **tls), chores.doing(work):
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
