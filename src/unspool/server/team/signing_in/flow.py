"""The two halves of a sign-in, which may come to different copies of the server."""

from __future__ import annotations

from collections.abc import Mapping
from urllib.parse import urlsplit

from fastapi import Response

from unspool.archives.backend import Backend, Viewer
from unspool.archives.grants import new_grant
from unspool.archives.tokens import register
from unspool.server.problems import RefusedError
from unspool.server.team.signing_in.attempt import LIFE, Attempt
from unspool.server.team.signing_in.config import Config, Person
from unspool.server.team.signing_in.provider import Provider, error_code


class SignIn:
    def __init__(self, config: Config, backend: Backend) -> None:
        self._config, self._backend, self._provider = config, backend, Provider(config)
        self._site = urlsplit(config.public_url)
        self._is_secure = self._site.scheme == "https"
        # The prefix keeps a neighbouring domain from planting its own attempt in the browser.
        self._cookie = f"{'__Host-' * self._is_secure}unspool_signin"

    def begin(self, fragment: str) -> Response:
        attempt = Attempt.new(fragment)
        return self._redirect(self._provider.address_for(attempt), attempt.cookie, LIFE)

    def finish(self, query: Mapping[str, str], cookies: Mapping[str, str]) -> Response:
        if (attempt := Attempt.resumed(cookies.get(self._cookie, ""), query.get("state", ""))) is None:
            cause = f"this browser has not begun this sign-in in the last {LIFE // 60} minutes"
            raise RefusedError(400, "bad_request", f"{cause}; sign in again at {self._config.public_url}")
        if "error" in query or not query.get("code"):
            cause = f"the provider did not sign you in ({error_code(query.get('error'))})"
            raise RefusedError(403, "forbidden", f"{cause}; sign in again at {self._config.public_url}")
        token = self._token_for(self._provider.person_of(attempt, query["code"]))
        return self._redirect(f"{self._site.path}/#{attempt.fragment_with(token)}", "", 0)

    def _token_for(self, person: Person) -> str:
        if not (rights := self._config.rights_of(person)):
            whom = "your account" if person.email else "your account, which has no verified email"
            raise RefusedError(403, "forbidden", f"no rule covers {whom}; ask an admin to add one to [signin]")
        grant, token = new_grant((person.email or person.subject)[:200], rights, self._config.life)
        holder = Viewer(name=f"{grant.name} ({grant.id})")
        register(self._backend, grant, token, holder, subject=person.subject)
        return token

    def _redirect(self, address: str, cookie: str, life: int) -> Response:
        """The cookie is Lax, since a Strict one would not come back with the provider's redirect."""
        answer = Response(status_code=303, headers={"Location": address})
        answer.set_cookie(self._cookie, cookie, max_age=life, secure=self._is_secure, httponly=True, samesite="lax")
        return answer
