"""The `[signin]` settings, and whom their rules let in."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

from unspool.archives.grants import DEFAULT_PROJECT, Right
from unspool.archives.tokens import span_of
from unspool.model.errors import UnspoolError
from unspool.store.remote.connecting import is_loopback
from unspool.store.settings import checked_table

SECRET_VARIABLE = "UNSPOOL_SIGNIN_SECRET"

_NEEDED = {
    "issuer": "the provider's address, exactly as it calls itself",
    "client_id": "the id under which the provider knows this server",
    "public_url": "the address at which people open this server",
    "rules": "one [[signin.rules]] for each set of people to let in",
}
_KEYS = dict.fromkeys(("issuer", "client_id", "public_url", "expires", "groups_claim"), str)
_RULE_LISTS = ("emails", "domains", "groups", "scopes")
_LONGEST = timedelta(days=7)  # nothing tells the server when somebody leaves


@dataclass(frozen=True, kw_only=True)
class Person:
    """`email` is there only if the provider has verified it."""

    subject: str
    email: str | None
    groups: frozenset[str]


@dataclass(frozen=True, kw_only=True)
class Rule:
    emails: frozenset[str]
    domains: frozenset[str]
    groups: frozenset[str]
    right: Right

    def covers(self, person: Person) -> bool:
        email = _folded(person.email or "")
        return email in self.emails or email.partition("@")[2] in self.domains or bool(person.groups & self.groups)


@dataclass(frozen=True, kw_only=True)
class Config:
    issuer: str
    client_id: str
    secret: str = field(repr=False)
    public_url: str
    life: timedelta
    groups_claim: str
    ask_for: list[str]
    rules: list[Rule]

    @property
    def callback(self) -> str:
        return f"{self.public_url}/auth/callback"

    def rights_of(self, person: Person) -> list[Right]:
        """For each project, the first rule that covers the person."""
        rights: dict[str, Right] = {}
        for rule in self.rules:
            if rule.covers(person):
                rights.setdefault(rule.right.project, rule.right)
        return list(rights.values())


def config_from(table: Mapping[str, Any]) -> Config:
    given = checked_table("signin", table, _KEYS | {"ask_for": list, "rules": list})
    for name, meaning in _NEEDED.items():
        if not given.get(name):
            raise UnspoolError(f"[signin] has no {name}; give {meaning}")
    for name in ("issuer", "public_url"):
        if not is_safe(given[name]) or "?" in given[name]:
            raise UnspoolError(f"{name} under [signin] is no plain https:// address; give {_NEEDED[name]}")
    try:
        life = span_of(given.get("expires", "12h"))
    except UnspoolError:
        life = None
    if life is None or life > _LONGEST:
        raise UnspoolError(f'expires under [signin] is no time up to {_LONGEST.days}d; give one such as "12h"')
    rules = [_rule(number, each) for number, each in enumerate(given["rules"], start=1)]
    if not (secret := os.environ.get(SECRET_VARIABLE, "").strip()):
        raise UnspoolError(f"[signin] needs the client's secret; put it in {SECRET_VARIABLE}")
    return Config(
        issuer=given["issuer"],
        client_id=given["client_id"],
        secret=secret,
        public_url=given["public_url"].rstrip("/"),
        life=life,
        groups_claim=given.get("groups_claim", "groups"),
        ask_for=list(dict.fromkeys(["openid", *_texts("ask_for under [signin]", given.get("ask_for", ["email"]))])),
        rules=rules,
    )


def is_safe(address: object) -> bool:
    """Whether a secret may be sent there: over TLS, or to this machine."""
    if not (isinstance(address, str) and address.isascii() and address.isprintable()) or set(address) & set(" #\\"):
        return False
    try:
        parts = urlsplit(address)
        if not parts.hostname or parts.port == 0 or "@" in parts.netloc or parts.path.startswith("//"):
            return False
        if parts.scheme == "http":
            return is_loopback(parts.hostname)
    except ValueError:
        return False
    return parts.scheme == "https"


def _rule(number: int, table: object) -> Rule:
    try:
        kinds: dict[str, type] = {"project": str, "role": str, **dict.fromkeys(_RULE_LISTS, list)}
        given = checked_table("[signin.rules]", table, kinds)
        emails, domains, groups, scopes = (_texts(name, given.get(name, [])) for name in _RULE_LISTS)
        if not (emails or domains or groups):
            raise UnspoolError("it names nobody; give it emails, domains or groups")
        if not all(each.count("@") == 1 and "*" not in each for each in emails):
            raise UnspoolError("one of its emails is no whole address; put a whole company under domains")
        if any(set(each) & set("@* ") for each in domains):
            raise UnspoolError('one of its domains is more than a name; write it like "example.com"')
        right = Right(project=given.get("project", DEFAULT_PROJECT), role=given.get("role", ""), scopes=scopes)
    except UnspoolError as error:
        raise UnspoolError(f"rule {number} under [signin]: {error}") from None
    return Rule(
        emails=frozenset(map(_folded, emails)),
        domains=frozenset(map(_folded, domains)),
        groups=frozenset(groups),
        right=right,
    )


def _texts(name: str, values: list[Any]) -> list[str]:
    if not all(isinstance(each, str) and each.strip() for each in values):
        raise UnspoolError(f"{name} holds something that is no name; give a list of texts in quotes")
    return values


def _folded(address: str) -> str:
    """Beyond ASCII, lower case would turn another address into a known one: the Kelvin sign becomes k."""
    return address.lower() if address.isascii() else address
