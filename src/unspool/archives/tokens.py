"""Issuing and revoking tokens. Both go into the access log of each project that the token is for."""

from __future__ import annotations

import re
from datetime import UTC, datetime, timedelta

from unspool.archives.backend import Backend, Viewer
from unspool.archives.grants import EVERY, Grant, Right, digest_of, new_grant
from unspool.model.errors import UnspoolError

USUAL_LIFE = "90d"

_LIFE = re.compile(r"([1-9]\d{0,4}) ?(s|min|h|d|w|y)")
_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86400, "w": 7 * 86400, "y": 365 * 86400}
_LONGEST = timedelta(days=3650)
_REMEMBERED_FOR = timedelta(days=30)  # so that whoever still uses a token is told why it is refused


def issue(backend: Backend, name: str, right: Right, life: str, by: Viewer) -> tuple[Grant, str]:
    grant, token = new_grant(name, [right], span_of(life))
    _log(backend, grant, by, "created")
    backend.add_grant(grant, digest_of(token))
    return grant, token


def revoke(backend: Backend, grant_id: str, by: Viewer) -> Grant:
    if (grant := backend.revoke(grant_id)) is None:
        raise UnspoolError(f"there is no token with the id {grant_id[:12]!r}; list them with `unspool tokens`")
    _log(backend, grant, by, "revoked")
    return grant


def remove_spent(backend: Backend) -> None:
    """Each sign-in makes a token, so they would pile up. The access log keeps who had which."""
    long_ago = datetime.now(UTC) - _REMEMBERED_FOR
    spent = {each.id for each in backend.grants() if min(each.expires, each.revoked or each.expires) < long_ago}
    if spent:
        backend.remove_grants(spent)


def span_of(text: str) -> timedelta:
    if (
        not (found := _LIFE.fullmatch(text))
        or (span := timedelta(seconds=int(found[1]) * _SECONDS[found[2]])) > _LONGEST
    ):
        raise UnspoolError(f"{text[:30]!r} is not a length of time; give one such as 30min, 12h or 90d, up to 10y")
    return span


def _log(backend: Backend, grant: Grant, by: Viewer, change: str) -> None:
    for right in grant.rights:
        details = {change: grant.id, "holder": grant.name, "role": right.role, "scopes": right.scopes}
        for project in backend.projects() if right.project == EVERY else [right.project]:
            backend.archive(project, by).log("token", [], details)
