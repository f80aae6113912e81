"""Checking the provider's word on who has signed in."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import jwt

from unspool.server.problems import RefusedError

_ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
_LEEWAY = 60  # seconds by which two clocks may differ
_CAUSES: dict[type[Exception], str] = {
    jwt.ExpiredSignatureError: "it has expired",
    jwt.ImmatureSignatureError: "it is not valid yet",
    jwt.InvalidAudienceError: "it is for another client",
    jwt.InvalidIssuerError: "it is from another issuer",
    jwt.MissingRequiredClaimError: "it lacks a claim that is required",
}


def checked_claims(token: str, keys: list[Any], *, issuer: str, client_id: str, nonce: str) -> dict[str, Any]:
    try:
        claims = _decoded(token, keys, issuer, client_id)
    except (jwt.PyJWTError, ValueError) as error:
        raise _refused(_CAUSES.get(type(error), "it is malformed")) from None
    is_shared = isinstance(claims["aud"], list) and len(claims["aud"]) > 1
    if claims.get("azp", None if is_shared else client_id) != client_id:
        raise _refused("it is for another client")
    if claims.get("nonce") != nonce:
        raise _refused("it belongs to another sign-in")
    if not claims["sub"]:
        raise _refused("it names nobody")
    return claims


def _decoded(token: str, keys: list[Any], issuer: str, client_id: str) -> dict[str, Any]:
    header = jwt.get_unverified_header(token)
    if (algorithm := header.get("alg")) not in _ALGORITHMS:
        raise _refused("it is not signed with a private key")
    for key in keys:
        wanted = {"use": "sig", "alg": algorithm} | ({"kid": header["kid"]} if "kid" in header else {})
        if isinstance(key, dict) and all(key.get(name, value) == value for name, value in wanted.items()):
            with suppress(jwt.InvalidSignatureError, jwt.InvalidKeyError, jwt.PyJWKError):
                return jwt.decode(
                    token,
                    jwt.PyJWK(key, algorithm),
                    algorithms=_ALGORITHMS,
                    audience=client_id,
                    issuer=[issuer],
                    leeway=_LEEWAY,
                    options={"require": ["iss", "sub", "aud", "exp", "iat"]},
                )
    raise _refused("none of the provider's keys has signed it")


def _refused(cause: str) -> RefusedError:
    way_out = "try again, or ask an admin to check [signin] and the server's clock"
    return RefusedError(401, "unauthorized", f"the provider's ID token was refused, since {cause}; {way_out}")
