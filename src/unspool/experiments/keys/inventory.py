"""New keys, and what is known of those that exist."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from unspool.analysis.views import Printable
from unspool.experiments.keys.walking import run_files
from unspool.model.errors import RunFileError, UnspoolError
from unspool.store.folder import Store
from unspool.store.keys import private, unlocking
from unspool.store.keys.pem import PublicKey, fingerprint, to_line, to_pem
from unspool.store.keys.policy import Policy
from unspool.store.reader import RunFile
from unspool.store.settings import load_settings
from unspool.store.signatures import KEY_VARIABLE


@dataclass(kw_only=True)
class Key(Printable):
    """`private` says where its private half was found. `scopes` has None for the general `[encryption]` table."""

    fingerprint: str
    use: str
    public: str
    private: str | None = None
    scopes: list[str | None] = field(default_factory=list)
    runs: int = 0


def create_key(name: str, folder: Path | None = None, *, signs: bool = False) -> Key:
    """Write NAME.pem and NAME.pub.pem. A key that exists is never replaced."""
    if not re.fullmatch(r"\w[\w-]{0,99}", name, re.ASCII):
        raise UnspoolError(f"a key cannot be named {name!r}; use letters, digits, _ and -")
    key = Ed25519PrivateKey.generate() if signs else X25519PrivateKey.generate()
    folder = (folder or private.key_folder()).expanduser().absolute()
    folder.mkdir(0o700, parents=True, exist_ok=True)
    path = folder / f"{name}.pem"
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        raise UnspoolError(f"{path} exists, and runs may depend on it; choose another name") from None
    with open(descriptor, "wb") as file:
        file.write(to_pem(key))
        file.flush()
        os.fsync(descriptor)
    (folder / f"{name}.pub.pem").write_bytes(to_pem(key.public_key()))
    return _described(key.public_key(), str(path))


def list_keys(store: Store, root: Path, faults: list[str]) -> list[Key]:
    """Those at hand, in the settings, and in the store's runs. Sources that cannot be read are added to `faults`."""
    keys: dict[str, Key] = {}

    def known(public: PublicKey | bytes) -> Key:
        key = _described(X25519PublicKey.from_public_bytes(public) if isinstance(public, bytes) else public)
        return keys.setdefault(key.fingerprint, key)

    settings = load_settings(root)
    protections = Policy(settings.encryption, root).protections
    sources = [each for scope in {None, *(each.scope for each in protections)} for each in unlocking.sources(scope)]
    sources += [private.from_variable(KEY_VARIABLE), private.from_table(settings.signing, root)]
    for key, source in _readable(sources, faults):
        entry = known(key.public_key())
        entry.private = entry.private or source
    for protection in protections:
        for public in protection.public_keys:
            known(public).scopes.append(protection.scope)
    try:
        if store.server:
            store.server.require("originals", "seeing their keys")
        for _, path in run_files(store):
            with suppress(RunFileError, ValueError), RunFile(path) as file:
                for public in file.protection.public_keys if file.protection else ():
                    known(public).runs += 1
    except UnspoolError as error:
        faults.append(f"the runs are not counted: {error}")
    return list(keys.values())


def _readable(sources: list[Iterator[private.Found]], faults: list[str]) -> Iterator[private.Found]:
    for source in sources:
        try:
            yield from source
        except UnspoolError as error:
            faults += [str(error)] * (str(error) not in faults)


def _described(key: PublicKey, source: str | None = None) -> Key:
    use = "encryption" if isinstance(key, X25519PublicKey) else "signing"
    return Key(fingerprint=fingerprint(key), use=use, public=to_line(key), private=source)
