"""A run's own key, and the envelope in which its file carries it for each reader. docs/format.md has the layout."""

from __future__ import annotations

import hmac
import json
from base64 import b64decode, b64encode
from posix import urandom  # the seam on `os.urandom` would record a key, or replay a nonce
from typing import TYPE_CHECKING, Any, NamedTuple

from unspool.model.errors import UnspoolError

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

MAX_READERS = 100

_NONCE_SIZE = 12
_WRAPPING = b"unspool data key 1"


class Protection(NamedTuple):
    """Who can read a run: raw X25519 public keys, and the scope that named them."""

    public_keys: tuple[bytes, ...]
    scope: str | None = None


class Envelope(NamedTuple):
    """`mac` is made with the data key, so nobody without it can add a reader for later forks to inherit."""

    key_id: str
    protection: Protection
    wrapped: tuple[bytes, ...]
    mac: str = ""

    @classmethod
    def parse(cls, payload: bytes) -> Envelope:
        fields = json.loads(payload)
        if not 0 < len(readers := fields["readers"]) <= MAX_READERS or not isinstance(fields["scope"], str | None):
            raise ValueError("its keys are malformed")
        protection = Protection(tuple(b64decode(each["public"]) for each in readers), fields["scope"])
        return cls(str(fields["id"]), protection, tuple(b64decode(each["wrapped"]) for each in readers), fields["mac"])

    def encode(self) -> bytes:
        pairs = zip(self.protection.public_keys, self.wrapped, strict=True)
        readers = [{"public": b64encode(to).decode(), "wrapped": b64encode(key).decode()} for to, key in pairs]
        fields = {"id": self.key_id, "scope": self.protection.scope, "readers": readers, "mac": self.mac}
        return json.dumps(fields, separators=(",", ":")).encode()

    def opened_by(self, key: X25519PrivateKey) -> DataKey | None:
        """None if it is not for this key. Raises ValueError if it is, and does not open."""
        from cryptography.exceptions import InvalidTag

        public = key.public_key().public_bytes_raw()
        if public not in self.protection.public_keys:
            return None
        try:
            return DataKey(_suite().decrypt(self.wrapped[self.protection.public_keys.index(public)], key, _WRAPPING))
        except InvalidTag:
            raise ValueError("its wrapped key was changed") from None


class DataKey:
    def __init__(self, secret: bytes | None = None) -> None:
        try:
            from cryptography.hazmat.primitives import hashes
            from cryptography.hazmat.primitives.ciphers.aead import AESGCM
            from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand
        except ImportError:
            raise UnspoolError(
                "encrypted runs need the cryptography package in the program's environment; "
                "install `cryptography>=47` there"
            ) from None
        self.secret = secret or urandom(32)
        derived = HKDFExpand(hashes.SHA256(), 80, b"unspool run 1").derive(self.secret)
        self._cipher, self._mac_key, self.id = AESGCM(derived[:32]), derived[32:64], derived[64:].hex()

    def encrypt(self, plain: bytes, context: bytes) -> bytes:
        """The nonce is random: after a torn write, other bytes take the same place in the file."""
        nonce = urandom(_NONCE_SIZE)
        return nonce + self._cipher.encrypt(nonce, plain, context)

    def decrypt(self, stored: bytes, context: bytes) -> bytes:
        try:
            return self._cipher.decrypt(stored[:_NONCE_SIZE], stored[_NONCE_SIZE:], context)
        except Exception:
            raise ValueError("part of it was changed after it was encrypted") from None

    def encrypt_json(self, value: Any, purpose: str) -> str:
        return b64encode(self.encrypt(json.dumps(value).encode(), purpose.encode())).decode()

    def decrypt_json(self, text: str, purpose: str) -> Any:
        return json.loads(self.decrypt(b64decode(text), purpose.encode()))

    def wrapped_for(self, protection: Protection) -> Envelope:
        from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PublicKey

        readers = map(X25519PublicKey.from_public_bytes, protection.public_keys)
        envelope = Envelope(self.id, protection, tuple(_suite().encrypt(self.secret, to, _WRAPPING) for to in readers))
        return envelope._replace(mac=self._mac(envelope))

    def check(self, envelope: Envelope) -> None:
        if envelope.key_id != self.id or not hmac.compare_digest(envelope.mac, self._mac(envelope)):
            raise ValueError("its list of readers was changed")

    def _mac(self, envelope: Envelope) -> str:
        return hmac.new(self._mac_key, envelope._replace(mac="").encode(), "sha256").hexdigest()


def _suite() -> Any:
    try:
        from cryptography.hazmat.primitives import hpke
    except ImportError:
        raise UnspoolError(
            "wrapping a run's key needs a newer cryptography package; install `cryptography>=47`"
        ) from None
    return hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
