"""A team server's API, as an archive. docs/team.md has the routes."""

from __future__ import annotations

import http.client
import json
import os
import shutil
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import asdict
from datetime import datetime
from functools import cached_property
from itertools import chain
from pathlib import Path
from ssl import SSLEOFError
from time import sleep
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from unspool.model.errors import RunFileError, RunLockedError, RunNotFoundError, UnspoolError
from unspool.store.archive import Archive, ConflictError, Json, LogQuery, Query, UnavailableError
from unspool.store.files import private
from unspool.store.folder import SERVER_MARK
from unspool.store.reader import RunFile
from unspool.store.remote.connecting import connection_to, explained, is_loopback
from unspool.store.remote.parcel import NOTES_LENGTH, PROJECT, notes_length, pack_notes, unpack_notes

TOKEN_VARIABLE, PROJECT_VARIABLE = "UNSPOOL_TOKEN", "UNSPOOL_PROJECT"

_PAGE = 1000
_PATIENCE = 300.0  # seconds; a prune answers when it is done
_TRIES_WHEN_BUSY = 8
_MOST_NOTES = 256 << 20  # far over an upload's limit, since a stored run goes on gathering notes
_ROLES = {
    "upload": "recorder, engineer or admin",
    "originals": "engineer or admin",
    "audit": "auditor or admin",
    "administer": "admin",
}
_ERRORS = {"not_found": RunNotFoundError, "conflict": ConflictError, "damaged": RunFileError, "locked": RunLockedError}


class DeniedError(UnspoolError):
    """The token is wrong, or its role does not allow this."""


class TooLargeError(UnspoolError):
    pass


class Server(Archive):
    """No redirect is followed, so the token goes to this address alone."""

    may_be_away = True

    def __init__(self, address: str, token: str | None = None, project: str | None = None) -> None:
        self.location = checked_address(address)
        self._parts = urlsplit(self.location)
        self._token = (os.environ.get(TOKEN_VARIABLE, "") if token is None else token).strip()
        self.project = (os.environ.get(PROJECT_VARIABLE, "") if project is None else project).strip()

    def runs(self, query: Query) -> list[Json]:
        found: list[Json] = []
        while (count := _PAGE if query.limit is None else min(_PAGE, query.limit - len(found))) > 0:
            before = found[-1]["id"] if found else query.before
            found += (page := self.call("POST", "/search", asdict(query) | {"limit": count, "before": before}))
            if len(page) < count:
                break
        return found

    def version(self, run_id: str, *, unread: bool = False) -> str | None:
        """Unless it is `unread`, the server logs an access, since we may go on to use our copy."""
        with suppress(RunNotFoundError):
            return str(self.call("GET", f"/files/{quote(run_id, '')}/version{'?unread=true' * unread}")["version"])
        return None

    def download(self, run_id: str, target: Path) -> list[Json]:
        with self._patiently("GET", f"/files/{quote(run_id, '')}") as answer:
            notes = unpack_notes(answer.read(notes_length(answer.getheader(NOTES_LENGTH), most=_MOST_NOTES)))
            with open(target, "wb", opener=private) as file:
                shutil.copyfileobj(answer, file)
            if answer.length:
                raise http.client.IncompleteRead(b"", answer.length)
        return notes

    def upload(self, path: Path, notes: Sequence[Json] = ()) -> bool:
        with RunFile(path, logged=False) as run, run.reading():
            run_id = str(run.label.id)
        with open(path, "rb") as file:
            packed, size = pack_notes(notes), os.fstat(file.fileno()).st_size
            headers = {NOTES_LENGTH: str(len(packed)), "Content-Length": str(len(packed) + size)}
            pieces = (os.pread(file.fileno(), min(1 << 20, size - at), at) for at in range(0, size, 1 << 20))
            with self.request("PUT", f"/files/{quote(run_id, '')}", chain([packed], pieces), headers) as answer:
                stored = self._json(answer.read(1 << 16))
        # Our copy is deleted on this word, and a gateway's own page is a 200 too.
        if not isinstance(stored, dict) or stored.get("id") != run_id:
            raise self._is_something_else()
        return answer.status == 201

    def add_notes(self, run_id: str, notes: Sequence[Json]) -> None:
        self.call("POST", f"/files/{quote(run_id, '')}/notes", {"notes": list(notes)})

    def rewrap(self, run_id: str, keys: bytes) -> None:
        self.call("POST", f"/files/{quote(run_id, '')}/keys", {"keys": b64encode(keys).decode()})

    def results(self, kind: str, limit: int | None = None) -> list[Json]:
        return list(self.call("GET", f"/results/{kind}?limit={10_000 if limit is None else limit}"))

    def keep_result(self, kind: str, result: Json) -> None:
        self.call("POST", f"/results/{kind}", result)

    def log(self, action: str, runs: Sequence[str], details: Json) -> None:
        self.call("POST", "/access", {"action": action, "runs": list(runs), "details": details})

    def access(self, query: LogQuery) -> Json:
        given = {name: _plain(value) for name, value in asdict(query).items() if value is not None}
        return dict(self.call("GET", f"/access?{urlencode(given, doseq=True)}"))

    def holds(self, run_id: str | None = None, *, released: bool = False) -> list[Json]:
        return list(self.call("GET", f"/runs/{quote(run_id, '')}/holds" if run_id else f"/holds?released={released}"))

    def hold(self, reason: str, runs: Sequence[str], tags: Mapping[str, str | None]) -> Json:
        return dict(self.call("POST", "/holds", {"reason": reason, "runs": list(runs), "tags": dict(tags)}))

    def release_hold(self, hold_id: str) -> Json:
        return dict(self.call("DELETE", f"/holds/{quote(hold_id, '')}"))

    def delete(self, run_ids: Sequence[str]) -> None:
        self.call("POST", "/delete", {"runs": list(run_ids)})

    def prune(self, *, dry_run: bool) -> Json:
        return dict(self.call("POST", "/prune", {"dry_run": dry_run}))

    def erase(self, user: str, tag: str, *, dry_run: bool) -> Json:
        return dict(self.call("POST", "/erase", {"user": user, "tag": tag, "dry_run": dry_run}))

    def packet(self, run_id: str, *, redact: bool) -> bytes:
        """An audit packet, signed with the server's key."""
        with self._patiently("GET", f"/runs/{quote(run_id, '')}/packet?redact={redact}") as answer:
            return answer.read()

    @cached_property
    def about(self) -> Json:
        return dict(self.call("GET", "/about"))

    @property
    def role(self) -> str:
        return str((self.about.get("team") or {}).get("role"))

    def can(self, ability: str) -> bool:
        return ability in self.about.get("can", ())

    def require(self, ability: str, purpose: str) -> None:
        """For work that would be done in part, or on redacted copies, before the server refused anything."""
        if not self.can(ability):
            raise DeniedError(
                f"on {self.location}, {purpose} needs the role {_ROLES[ability]}, and yours is {self.role};"
                " ask an admin for such a token"
            )

    def claim(self, mirror: Path) -> None:
        if not (mirror / SERVER_MARK).exists():
            draft = mirror / f"{SERVER_MARK}.{os.urandom(4).hex()}"
            draft.write_text(json.dumps({"address": self.location, "project": self.project}))
            draft.replace(mirror / SERVER_MARK)

    def call(self, method: str, path: str, body: object = None) -> Any:
        """JSON in and out."""
        data = None if body is None else json.dumps(body, default=_plain).encode()
        with self._patiently(method, path, data) as answer:
            return self._json(answer.read())

    @contextmanager
    def _patiently(self, method: str, path: str, data: bytes | None = None) -> Iterator[http.client.HTTPResponse]:
        """It waits while the server says that it is asked too often."""
        headers = {"Content-Type": "application/json"} if data else {}
        with ExitStack() as stack:
            for tries_left in reversed(range(_TRIES_WHEN_BUSY)):
                try:
                    answer = stack.enter_context(self.request(method, path, data, headers))
                    break
                except _BusyError:
                    if not tries_left:
                        raise
                    sleep(1)
            yield answer

    @contextmanager
    def request(
        self,
        method: str,
        path: str,
        body: bytes | Iterable[bytes] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Iterator[http.client.HTTPResponse]:
        """`path` follows /api/v1. A refusal is raised as the error that it stands for."""
        if not (self._token.isascii() and self._token.isprintable() and self._token):
            raise DeniedError(
                f"{self.location} needs a token; set {TOKEN_VARIABLE} to one from `unspool tokens create`"
            )
        ours = {"Authorization": f"Bearer {self._token}"} | ({PROJECT: quote(self.project)} if self.project else {})
        try:
            with closing(connection_to(self._parts)) as connection:
                connection.connect()
                connection.sock.settimeout(_PATIENCE)
                with suppress(ConnectionError, SSLEOFError):  # a refusal may come before the body is sent
                    connection.request(method, f"{self._parts.path}/api/v1{path}", body, ours | dict(headers or {}))
                answer = connection.getresponse()
                if answer.status >= 300:
                    raise self._refusal(answer.status, answer.read(1 << 16))
                yield answer
        except (OSError, http.client.HTTPException) as error:
            if getattr(error, "filename", None):  # of our own disk
                raise
            raise UnavailableError(f"{self.location} {explained(error, self._parts)}") from None

    def _json(self, data: bytes) -> Any:
        try:
            return json.loads(data)
        except (ValueError, RecursionError):
            raise self._is_something_else() from None

    def _is_something_else(self) -> UnavailableError:
        return UnavailableError(f"{self.location} does not answer as `unspool serve` does; check the address")

    def _refusal(self, status: int, body: bytes) -> UnspoolError:
        code, message = (
            "",
            f"{self.location} answered HTTP {status}, and not as `unspool serve` does; check the address",
        )
        with suppress(ValueError, TypeError, LookupError, RecursionError):
            error = json.loads(body)["error"]
            code, message = str(error["code"]), str(error["message"])
        if kind := {401: DeniedError, 403: DeniedError, 413: TooLargeError, 429: _BusyError}.get(status):
            return kind(f"{self.location}: {message}" if code else message)
        return UnavailableError(message) if status >= 500 or not code else _ERRORS.get(code, UnspoolError)(message)


class _BusyError(UnavailableError):
    pass


def checked_address(address: str) -> str:
    try:
        parts = urlsplit(address.strip())
        is_usable = bool(parts.hostname) and parts.port != 0 and not (parts.query or parts.fragment)
    except ValueError:
        is_usable = False
    if not is_usable or not address.isascii() or any(each.isspace() for each in address.strip()):
        raise UnspoolError("the store's address is malformed; write it like https://unspool.example.com")
    if "@" in parts.netloc:
        raise UnspoolError(f"the store's address holds a password; give the token in {TOKEN_VARIABLE}")
    if parts.scheme == "http" and not is_loopback(parts.hostname or "") and not os.environ.get("UNSPOOL_ALLOW_HTTP"):
        raise UnspoolError(
            f"http://{parts.netloc} would carry the token and the runs in the clear;"
            " use https://, or set UNSPOOL_ALLOW_HTTP=1 on a network that you trust"
        )
    return f"{parts.scheme}://{parts.netloc.lower()}{parts.path.rstrip('/')}"


def _plain(value: Any) -> Any:
    return value.isoformat() if isinstance(value, datetime) else value
