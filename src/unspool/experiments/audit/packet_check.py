"""Checking an audit packet, offline and in memory. Nothing in it is believed, and a fault does not end the search."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from unspool.analysis.views import Verification
from unspool.experiments.audit import packed_runs, packet, zips
from unspool.experiments.audit.findings import Tally, out_of_place
from unspool.experiments.audit.packet import CUSTODY, FACTS, MANIFEST, ORIGINAL, OUTLINE, RUN, SIGNATURE, Manifest
from unspool.experiments.audit.signed_runs import Keys, unproven
from unspool.formats import loose
from unspool.model.errors import UnspoolError
from unspool.store.keys.pem import fingerprint, keys_in
from unspool.store.signatures import is_signed

_MAX_DOCUMENT = 64 << 20  # of a part that is parsed


def verify_packet(path: Path, keys: Keys) -> Verification:
    found = zips.unpack(_read(path))
    parts = dict(reversed(found.entries))
    if parts and not found.findings and parts.keys().isdisjoint(packet.NAMES):
        raise UnspoolError(f"{path} is a zip, but not an audit packet; give a file from `unspool audit`")
    tally, facts = Tally(), _document(parts, FACTS)
    manifest = Manifest.parse(parts.get(MANIFEST, b""))
    if MANIFEST in parts and SIGNATURE in parts:
        if _check_signature(tally, parts, facts, keys) and manifest and manifest.version > packet.VERSION:
            raise UnspoolError(f"{path} is in packet format {manifest.version}, which is too new; upgrade Unspool")
        if manifest is None:
            tally.find("changed", f"{MANIFEST} is no list of parts", MANIFEST)
    changed = _check_parts(tally, found, manifest.digests if manifest else None)
    # Where a part has changed, that its checksum has too goes without saying.
    tally.findings += [each for each in found.findings if each.part not in changed]
    if RUN in changed and OUTLINE in parts and OUTLINE not in changed:
        tally.findings += packed_runs.name_changes(parts[RUN], _document(parts, OUTLINE))
    run = loose.table(facts.get("run"))
    run_id = loose.word(run.get("id")) or path.stem
    if not tally.findings and RUN in parts:
        packed_runs.check_original(tally, run_id, parts[RUN], parts.get(ORIGINAL), _document(parts, CUSTODY), keys)
    if found.is_repacked and not tally.findings:
        tally.notes.append("it was zipped again after it was written, with the same parts in the same order")
    sealed, status, digest = run.get("sealed") is True, loose.word(run.get("status")), loose.word(run.get("digest"))
    return tally.result(run_id, path, sealed=sealed, status=status or "damaged", digest=digest, packet=True)


def _read(path: Path) -> bytes:
    try:
        if path.stat().st_size > zips.MAX_SIZE:
            raise UnspoolError(f"{path} is over the limit of {zips.MAX_SIZE >> 20} MiB, so it is no audit packet")
        return path.read_bytes()
    except OSError as error:
        raise UnspoolError(f"cannot read {path} ({error.strerror}); check the path and its rights") from None


def _document(parts: dict[str, bytes], name: str) -> dict[str, Any]:
    content = parts.get(name, b"")
    return loose.table(loose.parse_json(content)) if len(content) <= _MAX_DOCUMENT else {}


def _check_signature(tally: Tally, parts: dict[str, bytes], facts: dict[str, Any], keys: Keys) -> bool:
    """Whether it holds. With no key given, the packet's own shows at least an accident."""
    own = _own_key(facts)
    holds = any(is_signed(parts[MANIFEST], parts[SIGNATURE], key) for key in (keys or own).values())
    tally.is_vouched_for = holds and bool(keys)
    tally.signer, tally.signed_at = loose.word(facts.get("signer")), loose.word(facts.get("time"))
    if holds:
        if not keys:
            tally.notes.append(unproven(tally.signer, tally.signed_at, *own))
    elif any(is_signed(parts[MANIFEST], parts[SIGNATURE], key) for key in own.values()):
        text = f"the packet is not signed by the key {' or '.join(keys)}, but by {next(iter(own))}"
        tally.find("unsigned", f"{text}; if that is not one that you trust, it may be a forgery", SIGNATURE)
    else:
        tally.find("changed", f"the signature does not hold: {MANIFEST} or {SIGNATURE} was changed", MANIFEST)
    return holds


def _own_key(facts: dict[str, Any]) -> Keys:
    with suppress(UnspoolError):
        if isinstance(key := keys_in(loose.text(facts.get("public_key"))[:200], FACTS)[0], Ed25519PublicKey):
            return {fingerprint(key): key}
    return {}


def _check_parts(tally: Tally, found: zips.Unzipped, digests: dict[str, str] | None) -> set[str]:
    """Returns the names of those whose content has changed."""
    names, expected = [name for name, _ in found.entries], [MANIFEST, SIGNATURE, *(digests or ())]
    changed = set()
    for name, content in dict(reversed(found.entries)).items() if digests else ():
        if name not in expected:
            tally.find("added", f"{name} was added", name)
        elif digests and name in digests and sha256(content).hexdigest() != digests[name]:
            changed.add(name)
    for name in expected:
        if name in changed:
            tally.find("changed", f"{name} was changed", name)
        elif name not in names and found.is_cut:
            tally.find("cut off", f"{name} is cut off", name)
        elif name not in names and not found.is_unreadable:
            tally.find("removed", f"{name} was removed", name)
    for name, count in Counter(names).items():
        if count > 1:
            tally.find("added", f"{name} is in the packet {count} times", name)
    for name in out_of_place(names, expected):
        tally.find("reordered", f"{name} was moved", name)
    return changed
