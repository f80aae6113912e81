"""Issuing and revoking tokens. Both go into the access log of each project that the token is for."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta

from unspool.archives.backend import Backend, Viewer
from unspool.archives.grants import EVERY, Grant, Right, digest_of, new_grant
from unspool.model.durations import seconds_in
from unspool.model.errors import UnspoolError

USUAL_LIFE = "90d"

_LONGEST = timedelta(days=10 * 365.25)
_REMEMBERED_FOR = timedelta(days=30)  # so that whoever still uses a token is told why it is refused


def issue(backend: Backend, name: str, right: Right, life: str, by: Viewer) -> tuple[Grant, str]:
    grant, token = new_grant(name, [right], span_of(life))
    register(backend, grant, token, by)
    return grant, token


def register(backend: Backend, grant: Grant, token: str, by: Viewer, **details: str) -> None:
    """The log comes first, so that no token works without its entry."""
    _log(backend, grant, by, created=grant.id, **details)
    backend.add_grant(grant, digest_of(token))


def revoke(backend: Backend, grant_id: str, by: Viewer) -> Grant:
    if (grant := backend.revoke(grant_id)) is None:
        raise UnspoolError(f"there is no token with the id {grant_id[:12]!r}; list them with `unspool tokens`")
    _log(backend, grant, by, revoked=grant.id)
    return grant


def remove_spent(backend: Backend) -> None:
    """Each sign-in makes a token, so they would pile up. The access log keeps who had which."""
    long_ago = datetime.now(UTC) - _REMEMBERED_FOR
    spent = {each.id for each in backend.grants() if min(each.expires, each.revoked or each.expires) < long_ago}
    if spent:
        backend.remove_grants(spent)


def span_of(text: str) -> timedelta:
    if not 1 <= (seconds := seconds_in(text) or 0) <= _LONGEST.total_seconds():
        raise UnspoolError(f"{text[:30]!r} is not a length of time; give one such as 30min, 12h or 90d, up to 10y")
    return timedelta(seconds=seconds)


def _log(backend: Backend, grant: Grant, by: Viewer, **change: str) -> None:
    for right in grant.rights:
        details = change | {"holder": grant.name, "role": right.role, "scopes": right.scopes}
        for project in backend.projects() if right.project == EVERY else [right.project]:
            backend.archive(project, by).log("token", [], details)
