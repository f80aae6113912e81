"""Signatures over a run's chain digest, kept as notes beside it. `cryptography` is loaded only once there is a key."""

from __future__ import annotations

import json
import os
import sys
from base64 import b64decode, b64encode
from dataclasses import asdict, dataclass, fields, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unspool.model.errors import UnspoolError
from unspool.store.access_log import current_user
from unspool.store.folder import Store
from unspool.store.notes import add_note, notes
from unspool.store.settings import Settings

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

KEY_VARIABLE = "UNSPOOL_SIGNING_KEY"

_PURPOSE = b"unspool run signature 1\n"  # so that a run's signature can never pass for a packet's


@dataclass(frozen=True, kw_only=True)
class RunSignature:
    """All of it is a mere claim until it `is_by` a key that the reader trusts. `key` is a fingerprint."""

    run: str
    digest: str
    time: str
    signer: str
    key: str
    signature: str = ""

    @classmethod
    def parse(cls, record: object) -> RunSignature | None:
        given = {each.name: record.get(each.name) for each in fields(cls)} if isinstance(record, dict) else {}
        texts = {name: value for name, value in given.items() if isinstance(value, str)}
        return cls(**texts) if len(texts) == len(fields(cls)) else None

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def statement(self) -> bytes:
        covered = {name: value for name, value in asdict(self).items() if name != "signature"}
        return _PURPOSE + json.dumps(covered, sort_keys=True, separators=(",", ":")).encode()

    def is_by(self, key: Ed25519PublicKey) -> bool:
        try:
            return is_signed(self.statement, b64decode(self.signature, validate=True), key)
        except ValueError:
            return False


def is_signed(message: bytes, signature: bytes, key: Ed25519PublicKey) -> bool:
    from cryptography.exceptions import InvalidSignature

    try:
        key.verify(signature, message)
    except InvalidSignature:
        return False
    return True


def signer_name() -> str:
    return f"{current_user()}@{os.uname().nodename}"


def sign_run(store: Store, run_id: str, digest: str, key: Ed25519PrivateKey) -> RunSignature:
    """`digest` is the chain after the run's last frame, in hex."""
    from unspool.store.keys.pem import fingerprint

    now = datetime.now(UTC).isoformat(timespec="milliseconds")
    claim = RunSignature(run=run_id, digest=digest, time=now, signer=signer_name(), key=fingerprint(key.public_key()))
    signed = replace(claim, signature=b64encode(key.sign(claim.statement)).decode())
    add_note(store, run_id, "signature", signed.to_json(), clear=True)
    return signed


def signatures_of(store: Store, run_id: str) -> list[RunSignature]:
    """Oldest first."""
    return list(filter(None, map(RunSignature.parse, notes(store, run_id, "signature"))))


class Signer:
    """Signs runs as they are recorded. It works inside services, so it never raises: a failure is one warning."""

    def __init__(self, key: Ed25519PrivateKey) -> None:
        self._key = key
        self._has_warned = False

    @classmethod
    def of(cls, settings: Settings, root: Path | None = None) -> Signer | None:
        """None where no key is configured, or where it cannot be read."""
        if not settings.signing and not os.environ.get(KEY_VARIABLE, "").strip():
            return None
        try:
            from unspool.store.keys.signing import signing_key

            key = signing_key(settings, root=root)
        except Exception as error:
            _warn("runs will not be signed", error)
            return None
        return None if key is None else cls(key)

    def sign(self, store: Store, run_id: str, digest: str) -> bool:
        """Whether the run now has its signature."""
        try:
            sign_run(store, run_id, digest, self._key)
        except Exception as error:
            if not self._has_warned:
                self._has_warned = True
                _warn(f"run {run_id} is not signed", error)
            return False
        return True


def _warn(what: str, error: Exception) -> None:
    if isinstance(error, ImportError):
        reason = "signing needs the cryptography package; install it"
    else:
        reason = str(error) if isinstance(error, UnspoolError) else f"{type(error).__name__}: {error}"
    try:
        print(f"unspool: {what}: {reason}", file=sys.stderr)
    except (OSError, ValueError):  # a service may have closed its standard error
        return
