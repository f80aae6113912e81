"""An audit packet's parts, and its manifest: a list that `sha256sum --check` reads. docs/audit.md has the format."""

from __future__ import annotations

import re
from collections.abc import Mapping
from hashlib import sha256
from typing import TYPE_CHECKING, NamedTuple

from unspool.experiments.audit import zips

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

VERSION = 1

MANIFEST, SIGNATURE = "manifest.txt", "manifest.sig"
FACTS, PAGE, REPORT, CUSTODY = "packet.json", "report.html", "report.json", "custody.json"
OUTLINE, RUN, ORIGINAL = "outline.json", "run.spool", "original.spool"
NAMES = (MANIFEST, SIGNATURE, FACTS, PAGE, REPORT, CUSTODY, OUTLINE, RUN, ORIGINAL)

_TITLE = "# unspool audit packet "  # also what keeps this signature from passing for any other
_MANIFEST = re.compile(rf"{_TITLE}([0-9]{{1,6}})\n((?:[0-9a-f]{{64}}  [\w.-]{{1,100}}\n){{1,64}})", re.ASCII)


class Manifest(NamedTuple):
    version: int
    digests: dict[str, str]

    @classmethod
    def parse(cls, data: bytes) -> Manifest | None:
        if not (found := _MANIFEST.fullmatch(data.decode("latin-1"))):
            return None
        return cls(int(found[1]), {line[66:]: line[:64] for line in found[2].splitlines()})


def manifest_of(parts: Mapping[str, bytes]) -> bytes:
    lines = (f"{sha256(content).hexdigest()}  {name}\n" for name, content in parts.items())
    return f"{_TITLE}{VERSION}\n{''.join(lines)}".encode()


def signed_packet(parts: Mapping[str, bytes], key: Ed25519PrivateKey) -> bytes:
    manifest = manifest_of(parts)
    return zips.pack([(MANIFEST, manifest), (SIGNATURE, key.sign(manifest)), *parts.items()])
