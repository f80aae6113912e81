"""Keys for tests, and a search of everything that could be read from a folder without one."""

import base64
import hashlib
import re
import zlib
from contextlib import suppress

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from unspool.store.keys.data_key import Protection
from unspool.store.keys.pem import to_line, to_pem


class Pair:
    def __init__(self):
        self.key = X25519PrivateKey.generate()
        self.private, self.public = to_pem(self.key).decode(), to_line(self.key.public_key())
        self.protection = Protection((self.key.public_key().public_bytes_raw(),))

    @property
    def settings(self):
        return f'[encryption]\npublic_keys = ["{self.public}"]\n'


def readable_in(*folders):
    """Names and bytes, inflated and taken out of base 64 wherever that works."""
    found = []
    for path in (path for folder in folders for path in folder.rglob("*")):
        found.append(str(path).encode())
        if path.is_file():
            found += [data := path.read_bytes(), *decodings(data)]
    return b"\n".join(found)


def decodings(data):
    yield from _inflated_frames(data)
    for word in re.findall(rb"[A-Za-z0-9+/]{16,}=*", data):
        with suppress(ValueError):
            yield base64.b64decode(word)


def traces_of(values, readable):
    """Those of the values that are there, as they are or as a hash that could be guessed."""

    def forms(value):
        digests = [hashlib.new(name, value).digest() for name in ("md5", "sha1", "sha256")]
        return [
            value,
            value.hex().encode(),
            *(each[:8] for each in digests),
            *(each.hex()[:16].encode() for each in digests),
        ]

    return [value for value in values if any(form in readable for form in forms(value.encode()))]


def _inflated_frames(data):
    streams, at = {}, 10
    while data.startswith(b"\x89SPOOL") and at + 5 <= len(data):
        size, flags = int.from_bytes(data[at : at + 4]), data[at + 4]
        if flags & 0x10 or flags & 0x0F not in streams:
            streams[flags & 0x0F] = zlib.decompressobj(-15)
        with suppress(zlib.error):
            yield streams[flags & 0x0F].decompress(data[at + 5 : at + 5 + size] + b"\0\0\xff\xff")
        at += size + 9
