"""What the signatures that were made as a run was recorded say of it today."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from unspool.experiments.audit.findings import Tally
from unspool.store.reader import Integrity
from unspool.store.signatures import RunSignature

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

Keys = Mapping[str, "Ed25519PublicKey"]  # by fingerprint


def check_signatures(
    tally: Tally,
    run_id: str,
    run: Integrity,
    signatures: Sequence[RunSignature],
    redactions: Sequence[Mapping[str, Any]],
    keys: Keys,
) -> None:
    """With keys, only their signatures count, and there must be one. `redactions` are the notes that `prune` left."""
    counted = [each for each in signatures if not keys or is_genuine(each, keys)]
    if not counted:
        if keys:
            tally.find("unsigned", _why_unsigned(run_id, signatures, keys))
        return
    fitting = [each for each in counted if (each.run, each.digest) == (run_id, run.digest)]
    last = (fitting or counted)[-1]
    if fitting:
        tally.is_vouched_for = tally.is_as_recorded = bool(keys)
        tally.signer, tally.signed_at = last.signer, last.time
        if not keys:
            tally.notes.append(unproven(last.signer, last.time, last.key))
    elif last.run != run_id:
        tally.find("changed", f"the signature kept for run {run_id} is that of run {last.run}")
    elif is_said_to_be_redacted(last.digest, run.digest, redactions):
        text = (
            f"run {run_id} is not the run that was signed at {last.time}: a note says that `prune` replaced that one"
            " by this redacted copy, but neither the note nor the copy is signed"
        )
        if keys:
            tally.find("unsigned", text)
        else:
            tally.notes.append(text)
    else:
        how = "changed, and its hash chain computed anew" if run.sealed else "cut off, and has lost its seal"
        tally.find(
            "changed" if run.sealed else "cut off", f"run {run_id} was signed at {last.time}; it was since {how}"
        )


def is_genuine(signature: RunSignature, keys: Keys) -> bool:
    return signature.key in keys and signature.is_by(keys[signature.key])


def is_said_to_be_redacted(signed: str, digest: str, redactions: Sequence[Mapping[str, Any]]) -> bool:
    copies = [signed]
    for note in redactions:  # oldest first, and a copy may have been redacted again
        copies += [str(note.get("digest"))] if note.get("original") in copies else []
    return digest in copies[1:]


def unproven(signer: object, time: object, fingerprint: object) -> str:
    return (
        f"it claims that {signer} signed it at {time} with the key {fingerprint};"
        " that proves nothing until you add --key with a public key that you trust"
    )


def _why_unsigned(run_id: str, signatures: Sequence[RunSignature], keys: Keys) -> str:
    if not signatures:
        return f"the store has no signature for run {run_id}: it was never signed, or its signature was removed"
    if any(each.key in keys for each in signatures):
        return f"the signature of run {run_id} does not hold: it was changed or forged"
    return f"run {run_id} is not signed by the key {' or '.join(keys)}; it claims the key {signatures[-1].key}"
