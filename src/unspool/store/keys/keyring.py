"""The data keys that this process holds without a private key: those of the runs that it writes or was handed."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, MutableMapping
from contextlib import contextmanager, suppress

from unspool.model.errors import UnspoolError
from unspool.store.keys.data_key import DataKey, Envelope, Protection

VARIABLE = "UNSPOOL_RUN_KEYS"  # a file for the program would leave them on the disk

_held: dict[str, DataKey] = {}


def is_held(envelope: Envelope) -> bool:
    return envelope.key_id in _held


def key_of(envelope: Envelope, name: str = "the run") -> DataKey:
    """Raises RunLockedError if no key opens the envelope, and ValueError if it was changed."""
    if (key := _held.get(envelope.key_id)) is None:
        from unspool.store.keys.unlocking import unlock

        key = unlock(envelope, name)
    key.check(envelope)
    return key


def has_private_keys() -> bool:
    """Whether there is one at hand, apart from those that only a scope's settings name."""
    from unspool.store.keys.unlocking import sources

    for source in sources(None):
        with suppress(UnspoolError):
            if next(source, None):
                return True
    return False


@contextmanager
def holding(protection: Protection | None) -> Iterator[Envelope | None]:
    """The envelope of a fresh key, with which the file can be read back until the block ends."""
    if protection is None:
        yield None
        return
    key = DataKey()
    _held[key.id] = key
    try:
        yield key.wrapped_for(protection)
    finally:
        del _held[key.id]


def handing_over(keys: Iterable[DataKey | None]) -> dict[str, str]:
    """The variable with which a child process can `take_over` these keys."""
    secrets = ",".join(key.secret.hex() for key in keys if key)
    return {VARIABLE: secrets} if secrets else {}


def take_over(variables: MutableMapping[str, str] = os.environ) -> None:
    """A program begins with this, and then holds no other key."""
    _held.clear()
    for secret in filter(None, variables.pop(VARIABLE, "").split(",")):
        key = DataKey(bytes.fromhex(secret))
        _held[key.id] = key
