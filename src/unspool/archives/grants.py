"""Who may do what: roles, and the tokens that carry them. Only a token's hash is kept."""

from __future__ import annotations

import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Any

from unspool.analysis.views import Printable
from unspool.model.errors import UnspoolError
from unspool.store.settings import suggest

ROLES = ("recorder", "viewer", "engineer", "auditor", "admin")
EVERY = "*"
DEFAULT_PROJECT = "default"

PROJECT_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,62}")


@dataclass(frozen=True, kw_only=True)
class Right(Printable):
    """A role in a project. Beside the runs in no scope, it covers those in `scopes`. Either may be `*` for all."""

    project: str
    role: str
    scopes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.role not in ROLES:
            raise UnspoolError(f"there is no role {self.role!r}; {suggest(self.role, ROLES)}")
        if self.project != EVERY:
            check_project(self.project)
        if not all(isinstance(each, str) and each.isprintable() and 0 < len(each) <= 200 for each in self.scopes):
            raise UnspoolError("a scope has no usable name; give it as it stands under [encryption.scopes]")


@dataclass(frozen=True, kw_only=True)
class Grant(Printable):
    """What a token stands for. `name` is what the access log calls its holder."""

    id: str
    name: str
    rights: list[Right]
    created: datetime
    expires: datetime
    revoked: datetime | None = None

    @classmethod
    def from_json(cls, given: dict[str, Any]) -> Grant:
        times = {
            name: given[name] and datetime.fromisoformat(given[name]) for name in ("created", "expires", "revoked")
        }
        return cls(id=given["id"], name=given["name"], rights=[Right(**each) for each in given["rights"]], **times)

    @property
    def is_valid(self) -> bool:
        return self.revoked is None and datetime.now(UTC) < self.expires

    def right_in(self, project: str) -> Right | None:
        """One that names the project goes before one for all."""
        return next((each for wanted in (project, EVERY) for each in self.rights if each.project == wanted), None)


def new_grant(name: str, rights: Sequence[Right], life: timedelta) -> tuple[Grant, str]:
    """With its token, which is shown once."""
    if not (name.strip() and name.isprintable() and len(name) <= 200):
        raise UnspoolError(f"a token cannot be named {name[:50]!r}; name the person or the service that will hold it")
    now, token_id = datetime.now(UTC), secrets.token_hex(6)
    grant = Grant(id=token_id, name=name.strip(), rights=list(rights), created=now, expires=now + life)
    return grant, f"usp_{token_id}_{secrets.token_hex(24)}"


def digest_of(token: str) -> str:
    """A token is random, so a quick hash is enough."""
    return sha256(token.encode(errors="replace")).hexdigest()


def check_project(name: str) -> None:
    if not PROJECT_NAME.fullmatch(name):
        raise UnspoolError(f"a project cannot be named {name[:70]!r}; use up to 63 small letters, digits, - and _")
