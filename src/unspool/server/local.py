"""The server of `unspool ui`: on loopback, for whoever holds its token."""

from __future__ import annotations

import os
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException
from urllib.parse import quote

from fastapi import Response
from fastapi.responses import RedirectResponse

from unspool.experiments.supervisor import job_folder
from unspool.model.errors import UnspoolError
from unspool.server.answers import Json
from unspool.server.app import create_app
from unspool.server.guard import local_gate
from unspool.server.jobs.board import Board
from unspool.server.listening import listen, running
from unspool.server.problems import RefusedError
from unspool.server.switch import Switch
from unspool.store.folder import Store

_TICKET_LIFE = 120  # seconds for a browser to start


@dataclass(frozen=True)
class Site:
    url: str
    token: str = field(repr=False)
    run_id: str | None
    _tickets: dict[str, tuple[float, str]] = field(default_factory=dict, repr=False)

    def link(self, run_id: str | None = None) -> str:
        """The token is in the fragment, which a browser sends nowhere."""
        return f"{self.url}/#/runs{'/' + quote(run_id, errors='replace') if run_id else ''}?token={self.token}"

    def ticket(self, run_id: str | None = None) -> str:
        """An address that leads to the link once. A browser is started with it, as every user can read a command."""
        name = secrets.token_urlsafe(24)
        self._tickets[name] = time.monotonic() + _TICKET_LIFE, self.link(run_id)
        return f"{self.url}/open/{name}"

    async def redeem(self, ticket: str) -> Response:
        expiry, link = self._tickets.pop(ticket, (0.0, ""))
        if not link or time.monotonic() > expiry:
            raise RefusedError(403, "forbidden", "this address works only once; use the link that `unspool ui` printed")
        return RedirectResponse(link, 303)


@contextmanager
def serving(
    store: str | os.PathLike[str] | None = None, port: int = 0, run: str | None = None, *, redact: bool = False
) -> Iterator[Site]:
    """Serve from a thread while the block lasts, and then end the jobs. Port 0 is any free one.

    `run` is the one to look at first, which may be a file outside the store. `redact` turns the switch on at first.
    """
    folder = Store(store)
    with listen("127.0.0.1", port) as listener, closing(Board(folder)) as board, job_folder(private=True) as copies:
        token, switch = secrets.token_urlsafe(32), Switch(folder, copies, at_first=redact)
        app = create_app(switch.shelf_for, local_gate(token), board)
        path = None if run is None else folder.resolve(run)
        if path and redact and folder.id_of(path) is None:
            raise UnspoolError(f"only runs in the store are redacted here; bring {path} in with `unspool import`")
        site = Site(f"http://127.0.0.1:{listener.getsockname()[1]}", token, switch.whole.admit(path) if path else None)
        app.add_api_route("/open/{ticket}", site.redeem, include_in_schema=False)
        app.add_api_route("/auth", lambda: Json(None), include_in_schema=False)  # a team's offers a sign-in
        with running(app, listener, board.close):
            threading.Thread(target=_read_ahead, args=(site,), daemon=True).start()
            yield site


def _read_ahead(site: Site) -> None:
    """While a browser starts, ask what it will ask: FastAPI prepares its routes on first use, and a run is cached."""
    run = f"/api/v1/runs/{quote(site.run_id or '', errors='replace')}"
    paths = ["/", f"{run}/steps?count=1", f"{run}/timeline"] if site.run_id else ["/"]
    with suppress(OSError, HTTPException), closing(HTTPConnection(site.url.removeprefix("http://"))) as connection:
        for path in paths:
            connection.request("GET", path, headers={"Authorization": f"Bearer {site.token}"})
            connection.getresponse().read()
