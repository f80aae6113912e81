"""Keys as text: PEM, or the one line of base 64 inside it."""

from __future__ import annotations

import re
from base64 import b64decode, b64encode
from hashlib import sha256
from pathlib import Path
from typing import TypeVar

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from unspool.model.errors import UnspoolError
from unspool.store.settings import read_text

PrivateKey = X25519PrivateKey | Ed25519PrivateKey
PublicKey = X25519PublicKey | Ed25519PublicKey
_Public = TypeVar("_Public", X25519PublicKey, Ed25519PublicKey)

MAX_KEY_FILE = 1 << 20

# Secret stores and shells turn a PEM's line ends into spaces or a literal \n.
_BLOCK = re.compile(r"-----BEGIN ([A-Z0-9 ]+)-----([^-]*)-----END \1-----")
_LINE = re.compile(r"(?:MC4CAQAw|MCowBQYD)[A-Za-z0-9+/]{51,56}=?")
_MAKE = "`unspool keys create`"


def fingerprint(key: PublicKey | bytes) -> str:
    return sha256(key if isinstance(key, bytes) else key.public_bytes_raw()).hexdigest()[:16]


def holds_a_key(text: str) -> bool:
    """Rather than the path of one."""
    return "-----BEGIN" in text or bool(_LINE.search(text))


def keys_in(text: str, source: object) -> list[PrivateKey | PublicKey]:
    """At least one. `source` is for errors, which never quote the text."""
    blocks = _BLOCK.findall(text) or [("", line) for line in _LINE.findall(text)]
    if not blocks:
        raise UnspoolError(f"{source} holds no key; give a PEM file such as {_MAKE} writes")
    return [_key(title, re.sub(r"\\[rn]|\s", "", body), source) for title, body in blocks]


def read_keys(path: Path) -> list[PrivateKey | PublicKey]:
    return keys_in(read_text(path, MAX_KEY_FILE), path)


def public_key(given: str | Path, kind: type[_Public], root: Path = Path()) -> _Public:
    """From a key's text, or from the file that it names."""
    is_text = isinstance(given, str) and holds_a_key(given)
    source = "the text given as a public key" if is_text else root / Path(given).expanduser()
    found = keys_in(str(given), source) if is_text else read_keys(Path(source))
    if not all(isinstance(key, PublicKey) for key in found):
        raise UnspoolError(f"{source} is a private key; give its public half, the .pub.pem file")
    if len(found) > 1:
        raise UnspoolError(f"{source} holds {len(found)} keys; give each by itself")
    if not isinstance(key := found[0], kind):
        has, needs = ("signing", "encryption") if kind is X25519PublicKey else ("encryption", "signing")
        raise UnspoolError(f"{source} is a key for {has}; give one for {needs}, from `unspool keys list`")
    return key


def to_pem(key: PrivateKey | PublicKey) -> bytes:
    if isinstance(key, PublicKey):
        return key.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def to_line(key: PublicKey) -> str:
    encoded = key.public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
    return b64encode(encoded).decode()


def _key(title: str, body: str, source: object) -> PrivateKey | PublicKey:
    if title.startswith("ENCRYPTED"):
        raise UnspoolError(
            f"{source} needs a passphrase; set key_command to `openssl pkey -in FILE`, which asks for it"
        )
    try:
        encoded = b64decode(body, validate=True)
        is_public = "PUBLIC" in title or body.startswith("MCow")
        key = (
            serialization.load_der_public_key(encoded)
            if is_public
            else serialization.load_der_private_key(encoded, None)
        )
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise UnspoolError(f"{source} holds a key that is damaged or of another kind; give one from {_MAKE}") from None
    if not isinstance(key, PrivateKey | PublicKey):
        raise UnspoolError(f"{source} holds neither an X25519 nor an Ed25519 key; give one from {_MAKE}")
    return key
