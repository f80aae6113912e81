"""The Ed25519 keys that sign runs and audit packets."""

from __future__ import annotations

import os
from itertools import chain
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from unspool.model.errors import UnspoolError
from unspool.store.keys import private
from unspool.store.keys.pem import public_key
from unspool.store.settings import Settings, checked_table, find_root
from unspool.store.signatures import KEY_VARIABLE


def signing_key(
    settings: Settings, file: str | os.PathLike[str] | None = None, root: Path | None = None
) -> Ed25519PrivateKey | None:
    """From `file`, else the environment, else the `[signing]` settings of the project at `root`."""
    table = checked_table("signing", settings.signing, {"key_file": str, "key_command": str})
    configured = chain(private.from_variable(KEY_VARIABLE), private.from_table(table, root or find_root(os.getcwd())))
    for key, source in private.from_file(Path(file)) if file else configured:
        if not isinstance(key, Ed25519PrivateKey):
            raise UnspoolError(f"{source} is a key for encryption; give one from `unspool keys create NAME --signing`")
        return key
    return None


def read_verifying_key(given: str | os.PathLike[str]) -> Ed25519PublicKey:
    """From a file, or from the key's own line."""
    return public_key(given if isinstance(given, str) else Path(given), Ed25519PublicKey)  # type: ignore[type-abstract]
