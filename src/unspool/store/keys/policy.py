"""The `[encryption]` settings: for whom a new run is encrypted."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from unspool.model.errors import UnspoolError
from unspool.store.keys.data_key import MAX_READERS, Protection
from unspool.store.settings import checked_table, load_settings, read_text, suggest

SCOPE_VARIABLE = "UNSPOOL_SCOPE"

_KEYS = {"public_keys": list, "key_file": str, "key_command": str}
_STRAY_HEADING = re.compile(r"(?m)^[ \t]*(\[[ \t]*((tool\.)?unspool\.)?encryption\b|encryption[ \t]*[.=])")
_STRAY_KEYS = re.compile(r"(?m)^[^#\n]*public[_-]keys")


class Policy:
    """Every public key is read at once, so that a slip shows before the run that needs it. Nothing falls back."""

    def __init__(self, table: Mapping[str, Any], root: Path, scope: str | None = None) -> None:
        """`scope` puts every run into that scope, whatever its tags."""
        if not table:
            _refuse_stray_keys(root)
        general, scopes = _tables(table)
        self._general = _protection(general, root, None) if "public_keys" in general else None
        self._scopes = {name: _protection(each, root, name) for name, each in scopes.items()}
        self._rules = {name: each["tags"] for name, each in scopes.items() if each.get("tags")}
        self._chosen = self.of_scope(scope) if scope else None

    def for_run(self, tags: Mapping[str, str]) -> Protection | None:
        if self._chosen:
            return self._chosen
        for name, patterns in self._rules.items():
            if all(key in tags and fnmatchcase(str(tags[key]), pattern) for key, pattern in patterns.items()):
                return self._scopes[name]
        return self._general

    def of_scope(self, scope: str | None) -> Protection | None:
        if scope is not None and scope not in self._scopes:
            way_out = suggest(scope, self._scopes) if self._scopes else f"add it as [encryption.scopes.{scope}]"
            raise UnspoolError(f"the settings have no encryption scope {scope!r}; {way_out}")
        return self._general if scope is None else self._scopes[scope]

    @property
    def protections(self) -> list[Protection]:
        return [*filter(None, [self._general]), *self._scopes.values()]


def project_policy(root: Path, scope: str | None = None) -> Policy:
    return Policy(load_settings(root).encryption, root, scope or os.environ.get(SCOPE_VARIABLE) or None)


def key_tables(table: Mapping[str, Any], scope: str | None) -> list[dict[str, Any]]:
    """Those that may name the private key of a run in this scope."""
    general, scopes = _tables(table)
    return [scopes[scope], general] if scope in scopes else [general]


def _refuse_stray_keys(root: Path) -> None:
    """Whoever has put keys where no setting is read believes that the runs are encrypted."""
    try:
        text = read_text(shared := root / "pyproject.toml", errors="replace")
    except UnspoolError:
        return
    if _STRAY_HEADING.search(text) and _STRAY_KEYS.search(text):
        problem = f"the public_keys in {shared} are not read, so runs would be in the clear"
        if (root / "unspool.toml").exists():
            raise UnspoolError(f"{problem}; move them to [encryption] in unspool.toml, which counts in its place")
        raise UnspoolError(f"{problem}; head them [tool.unspool.encryption]")


def _tables(table: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    general = checked_table("encryption", table, _KEYS | {"scopes": dict})
    scopes = {
        name: checked_table(f"encryption.scopes.{name}", each, _KEYS | {"tags": dict})
        for name, each in general.get("scopes", {}).items()
    }
    for name, each in scopes.items():
        if not all(isinstance(pattern, str) for pattern in each.get("tags", {}).values()):
            raise UnspoolError(f'the tags of the scope {name!r} are not all text; write them as {{ team = "clinic" }}')
    return general, scopes


def _protection(table: dict[str, Any], root: Path, scope: str | None) -> Protection:
    try:
        from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PublicKey

        from unspool.store.keys.pem import public_key
    except ImportError:
        raise UnspoolError("[encryption] needs the cryptography package; install `cryptography>=47`") from None

    given, where = table.get("public_keys", []), f"[encryption.scopes.{scope}]" if scope else "[encryption]"
    if not 0 < len(given) <= MAX_READERS or not all(isinstance(each, str) and each for each in given):
        raise UnspoolError(f"{where} needs 1 to {MAX_READERS} public_keys; give them as `unspool keys create` prints")
    keys = (public_key(each, X25519PublicKey, root).public_bytes_raw() for each in given)  # type: ignore[type-abstract]
    return Protection(tuple(dict.fromkeys(keys)), scope)
