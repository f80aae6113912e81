"""`unspool.verify`: whether a run or an audit packet is as it was written, and who vouches for it."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from unspool.analysis.listing import Place
from unspool.analysis.views import Verification
from unspool.experiments.audit.findings import Tally
from unspool.experiments.audit.signed_runs import Keys, check_signatures
from unspool.experiments.audit.zips import ENTRY_MARK
from unspool.model.errors import RunDamagedError, UnspoolError
from unspool.store import frames
from unspool.store.files import StrPath
from unspool.store.folder import Store
from unspool.store.notes import notes
from unspool.store.signatures import signatures_of

_LOCKED = (
    "the run is encrypted, and no key at hand opens it: its hash chain and its seal were checked,"
    " but not that its content can be decrypted and read"
)


def verify(
    run: StrPath, *, key: StrPath | Iterable[StrPath] | None = None, store: StrPath | None = None
) -> Verification:
    """Check every byte of a run or of a packet. With `key`, one or more public keys, one of them must have signed it.

    Damage is a result; an unknown run or a newer format is an error.
    """
    keys = _read_keys(key)
    place = Place.of(run, Store(store))
    if place.id is None and _is_a_packet(place.path):
        from unspool.experiments.audit.packet_check import verify_packet

        return verify_packet(place.path, keys)
    return _verify_run(place, keys)


def _read_keys(given: StrPath | Iterable[StrPath] | None) -> Keys:
    if given is None:
        return {}
    from unspool.store.keys.pem import fingerprint
    from unspool.store.keys.signing import read_verifying_key

    # An unset variable in a script must not turn the check off.
    if not (names := [given] if isinstance(given, str | os.PathLike) else list(given)) or not all(names):
        raise UnspoolError("the key to verify with is empty; give the signer's .pub.pem file, or no key at all")
    return {fingerprint(key): key for key in map(read_verifying_key, names)}


def _is_a_packet(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            start = file.read(1 << 16)
    except OSError:  # the run's reader says why
        return False
    if start.startswith(frames.MAGIC):
        return path.suffix == ".zip"
    return path.suffix == ".zip" or ENTRY_MARK in start


def _verify_run(place: Place, keys: Keys) -> Verification:
    tally = Tally()
    try:
        with place.open() as file:
            integrity, label, is_locked = file.verify(), file.label, file.locked
    except RunDamagedError as error:
        info = place.salvage(error)
        tally.find("changed", str(error))
        return tally.result(info.id, place.path, sealed=False, status=info.status, digest=None)
    if integrity.torn and not place.running:
        tally.find(
            "cut off",
            f"{place.path} is torn: its last {integrity.torn} bytes are not a whole record; "
            "all before them is intact, and can be shown and replayed",
        )
    if is_locked:
        tally.notes.append(_LOCKED)
    run_id = place.id or label.id
    is_a_name = run_id.isprintable() and os.sep not in run_id  # a stranger's file may say anything
    signatures = signatures_of(place.store, run_id) if is_a_name else []
    redactions = list(notes(place.store, run_id, "redacted")) if is_a_name else []
    if place.id is None and not keys:  # an export has the id of its run, and other bytes
        signatures = [each for each in signatures if each.digest == integrity.digest]
    check_signatures(tally, run_id, integrity, signatures, redactions, keys)
    status = place.status(label.status or "incomplete")
    return tally.result(run_id, place.path, sealed=integrity.sealed, status=status, digest=integrity.digest)
