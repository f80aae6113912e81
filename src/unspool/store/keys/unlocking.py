"""Opening a run's envelope with the first of the user's private keys that fits."""

from __future__ import annotations

import os
from collections.abc import Iterator

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from unspool.model.errors import RunLockedError, UnspoolError
from unspool.store.keys import private
from unspool.store.keys.data_key import DataKey, Envelope
from unspool.store.keys.pem import fingerprint
from unspool.store.keys.policy import key_tables
from unspool.store.settings import find_root, load_settings

VARIABLE = "UNSPOOL_PRIVATE_KEY"


def unlock(envelope: Envelope, name: str) -> DataKey:
    faults: list[UnspoolError] = []
    for source in sources(envelope.protection.scope):
        try:
            for key, _ in source:
                if isinstance(key, X25519PrivateKey) and (opened := envelope.opened_by(key)):
                    return opened
        except UnspoolError as error:
            faults.append(error)
    scope, readers = envelope.protection.scope, [fingerprint(key) for key in envelope.protection.public_keys]
    whose = (f"in the scope {scope!r} " if scope else "") + f"for the key {' or '.join(readers[:5])}"
    way_out = f"set {VARIABLE} to the private key or its file, or key_file or key_command under [encryption]"
    raise RunLockedError(f"{name} is encrypted {whose}" + (f", and {faults[0]}" if faults else f"; {way_out}"))


def sources(scope: str | None) -> list[Iterator[private.Found]]:
    """Cheapest first. Each is read only when it is asked, and may then fail."""

    def configured() -> Iterator[private.Found]:
        root = find_root(os.getcwd())
        for table in key_tables(load_settings(root).encryption, scope):
            yield from private.from_table(table, root)

    return [private.from_variable(VARIABLE), private.from_folder(), configured()]
