"""The files that never leave the client, whatever git says of them."""

from __future__ import annotations

import re
from pathlib import PurePath

_NAMES = re.compile(
    r"\.env([._-].*)?|.*\.env|\.envrc|\.netrc|\.pypirc|\.npmrc|\.pgpass|\.git-credentials|secrets\.(toml|json|ya?ml)"
    r"|credentials(\.json)?|id_(rsa|dsa|ecdsa|ed25519)|.*\.(key|p12|pfx|jks)",
    re.IGNORECASE,
)
_FOLDERS = {".git", ".ssh", ".aws", ".gnupg", ".unspool"}
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:\s|\\[rn])+(?:Proc-Type|[A-Za-z0-9+/]{20})")


def has_secret_name(name: PurePath) -> bool:
    """`name` starts at the project's root."""
    return bool(_NAMES.fullmatch(name.name)) or not _FOLDERS.isdisjoint(name.parts)


def holds_a_private_key(content: bytes) -> bool:
    return bool(_PRIVATE_KEY.search(content))
