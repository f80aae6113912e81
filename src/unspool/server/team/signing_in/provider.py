"""What the server asks of the identity provider: the authorization code flow, with PKCE."""

from __future__ import annotations

import http.client
import json
import logging
import re
import urllib.request
from base64 import b64encode
from time import monotonic
from typing import Any
from urllib.parse import quote, urlencode

from unspool.server.problems import RefusedError
from unspool.server.team.signing_in.attempt import Attempt
from unspool.server.team.signing_in.config import Config, Person, is_safe
from unspool.server.team.signing_in.id_token import checked_claims
from unspool.store.remote.connecting import plain_opener

Document = dict[str, Any]

_log = logging.getLogger("unspool")
_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")
_DESCRIBED_FOR = 600  # seconds
_PATIENCE = 10
_MAX_ANSWER = 1 << 20


class Provider:
    """It is first asked when somebody signs in, so the server starts, and tokens work, while it is away."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._described: tuple[float, Document] | None = None

    def address_for(self, attempt: Attempt) -> str:
        query = {
            "response_type": "code",
            "client_id": self._config.client_id,
            "redirect_uri": self._config.callback,
            "scope": " ".join(self._config.ask_for),
            "state": attempt.state,
            "nonce": attempt.nonce,
            "code_challenge": attempt.challenge,
            "code_challenge_method": "S256",
        }
        endpoint = self._description()["authorization_endpoint"]
        return f"{endpoint}{'&' if '?' in endpoint else '?'}{urlencode(query)}"

    def person_of(self, attempt: Attempt, code: str) -> Person:
        config, answer = self._config, self._redeem(attempt, code)
        # Sign-ins are rare. With the keys fetched for each, a new one works at once, and a withdrawn one does not.
        keys = _ask(self._description()["jwks_uri"]).get("keys")
        if not (isinstance(token := answer.get("id_token"), str) and isinstance(keys, list)):
            raise _failed("gave no ID token, or no keys")
        claims = checked_claims(token, keys, issuer=config.issuer, client_id=config.client_id, nonce=attempt.nonce)
        lacks_email = "email" in config.ask_for and "email_verified" not in claims
        lacks_groups = config.groups_claim not in claims and any(rule.groups for rule in config.rules)
        more = self._user_info(answer, claims["sub"]) if lacks_email or lacks_groups else {}
        groups = claims.get(config.groups_claim, more.get(config.groups_claim))
        groups = groups if isinstance(groups, list) else [groups]
        return Person(
            subject=claims["sub"],
            email=_verified_email(claims if "email_verified" in claims else more),
            groups=frozenset(each for each in groups if isinstance(each, str)),
        )

    def _description(self) -> Document:
        if self._described is None or monotonic() - self._described[0] > _DESCRIBED_FOR:
            found = _ask(f"{self._config.issuer.rstrip('/')}/.well-known/openid-configuration")
            if found.get("issuer") != self._config.issuer:
                raise _failed("calls itself by another name than `issuer`", found.get("issuer"))
            if not all(is_safe(found.get(name)) for name in _ENDPOINTS):
                raise _failed("has an endpoint that is missing or not https")
            self._described = monotonic(), found
        return self._described[1]

    def _redeem(self, attempt: Attempt, code: str) -> Document:
        config, described, headers = self._config, self._description(), {}
        form = {"grant_type": "authorization_code", "code": code, "redirect_uri": config.callback}
        methods = described.get("token_endpoint_auth_methods_supported")
        if isinstance(methods, list) and "client_secret_basic" not in methods:
            form |= {"client_id": config.client_id, "client_secret": config.secret}
        else:
            pair = f"{quote(config.client_id, safe='')}:{quote(config.secret, safe='')}"
            headers["Authorization"] = f"Basic {b64encode(pair.encode()).decode()}"
        return _ask(described["token_endpoint"], headers, form | {"code_verifier": attempt.verifier})

    def _user_info(self, answer: Document, subject: str) -> Document:
        """Some providers keep all but the subject out of the ID token."""
        endpoint, token = self._description().get("userinfo_endpoint"), answer.get("access_token")
        if not (is_safe(endpoint) and isinstance(token, str) and token.isascii() and token.isprintable()):
            return {}
        found = _ask(str(endpoint), {"Authorization": f"Bearer {token}"})
        return found if found.get("sub") == subject else {}


def error_code(given: object) -> str:
    """Only what looks like one of the protocol's codes is repeated to a person."""
    return given if isinstance(given, str) and re.fullmatch(r"[a-z_]{1,30}", given) else "no reason given"


def _verified_email(claims: Document) -> str | None:
    email, verified = claims.get("email"), claims.get("email_verified")
    return email if isinstance(email, str) and (verified is True or verified == "true") else None


def _ask(address: str, headers: dict[str, str] | None = None, form: dict[str, str] | None = None) -> Document:
    headers = {"Accept": "application/json", "User-Agent": "unspool"} | (headers or {})
    request = urllib.request.Request(address, urlencode(form).encode() if form else None, headers)
    try:
        with plain_opener().open(request, timeout=_PATIENCE) as response:
            status, body = response.status, response.read(_MAX_ANSWER)
    except (OSError, http.client.HTTPException, ValueError) as error:
        raise _failed("cannot be reached", f"{address}: {error}") from None
    try:
        found = json.loads(body)
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, dict):
        raise _failed(f"answered {status}, and not as the protocol says", address)
    if found.get("error") == "invalid_grant":
        raise RefusedError(400, "bad_request", "the provider's code is used up, too old or wrong; sign in again")
    if status != 200:
        raise _failed(f"answered {status} ({error_code(found.get('error'))})", address)
    return found


def _failed(cause: str, detail: object = "") -> RefusedError:
    _log.warning("a sign-in failed: the provider %s %a", cause, str(detail)[:300])
    way_out = "try again, or ask an admin to check [signin] and the server's log"
    return RefusedError(502, "unavailable", f"the identity provider {cause}; {way_out}")
