"""Putting a packet's parts together. It all happens in memory, so an encrypted run leaves no clear copy behind."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from unspool.analysis.listing import Place
from unspool.exchange.audit.custody import ancestry_of, custody_of
from unspool.exchange.audit.page import page_of
from unspool.exchange.audit.report import sections
from unspool.exchange.audit.subject import subject_of
from unspool.experiments.audit import packet, zips
from unspool.experiments.audit.packed_runs import write_run
from unspool.experiments.audit.signed_runs import is_said_to_be_redacted
from unspool.model.errors import UnspoolError
from unspool.model.version import VERSION
from unspool.store.keys.pem import fingerprint, to_line
from unspool.store.reader import Integrity, RunFile
from unspool.store.signatures import signer_name

_FITS, _REPLACED, _DIFFERS = "of the run in the store", "of the run that `prune` has since redacted", "of ANOTHER run"


class Packet(NamedTuple):
    """`notes` say what its writer should know before handing it on."""

    id: str
    data: bytes
    notes: list[str]


def make_packet(place: Place, file: RunFile, key: Ed25519PrivateKey, replay: dict[str, Any], *, redact: bool) -> Packet:
    integrity = file.verify()
    with subject_of(place, file, redact=redact) as run:
        custody, run_id = custody_of(place, run.hide), place.id or run.view.id
        bundle, outline = write_run(run.events, sealed=integrity.sealed)
        report = sections(run.recording, run.view)
        ancestry = list(ancestry_of(run.view, place.store, run.hide))
    signatures = [each | {"state": _state(each, integrity, custody)} for each in custody["signatures"]]
    is_copy = redact or any(each["state"] == _REPLACED for each in signatures)
    notes = [*map(run.hide, run.notes), *_notes(file, signatures, custody, redact=redact)]
    facts = {
        "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "signer": signer_name(),
        "key": fingerprint(key.public_key()),
        "public_key": to_line(key.public_key()),
        "unspool": VERSION,
        "redacted": "redacted" in run.recording.header,
    }
    stored = {"id": run_id, "status": run.view.status, "sealed": integrity.sealed, "digest": integrity.digest}
    report["run"] |= stored | {"encrypted_in_its_store": file.envelope is not None}
    report = {"packet": facts | {"notes": notes}, "replay": replay, "ancestry": ancestry} | report
    report |= {"signatures": signatures, "holds": custody["holds"], "access": custody["access"]}
    parts = {
        packet.FACTS: _encode(facts | {"run": stored}),
        packet.PAGE: page_of(report),
        packet.REPORT: _encode(report),
        packet.CUSTODY: _encode(custody),
        packet.OUTLINE: _encode(outline, indent=None),
        packet.RUN: bundle,
    }
    if signatures and not is_copy:
        parts[packet.ORIGINAL] = _bytes_of(file)
    if len(data := packet.signed_packet(parts, key)) > zips.MAX_SIZE:
        raise UnspoolError(f"the packet would be over the limit of {zips.MAX_SIZE >> 20} MiB; use `unspool export`")
    return Packet(run_id, data, notes)


def _state(signature: dict[str, Any], integrity: Integrity, custody: dict[str, Any]) -> str:
    """By its digest alone. Whether the signature holds is for `verify` to say, with the reader's own key."""
    if signature["digest"] == integrity.digest:
        return _FITS
    return (
        _REPLACED if is_said_to_be_redacted(signature["digest"], integrity.digest, custody["redactions"]) else _DIFFERS
    )


def _notes(file: RunFile, signatures: list[dict[str, Any]], custody: dict[str, Any], *, redact: bool) -> Iterator[str]:
    states = {each["state"] for each in signatures}
    if file.envelope:
        copy = "a redacted copy of the run" if redact else "the run"
        yield f"the run is encrypted in its store, but the packet holds the report and {copy} in the clear"
    if states == {_DIFFERS}:
        yield "the run is NOT the one that was signed as it was recorded"
    elif _REPLACED in states:
        yield "`prune` has replaced the run that was signed by a redacted copy, and that is what the packet holds"
    if problems := custody["access_log"]["problems"]:
        yield f"the store's access log is broken: {problems[0]}"


def _bytes_of(file: RunFile) -> bytes:
    """Of the file that is open, whatever has since taken its name."""
    return os.pread(file.fileno(), min(os.fstat(file.fileno()).st_size, zips.MAX_SIZE), 0)


def _encode(value: Any, indent: int | None = 1) -> bytes:
    """ASCII, with NaN and the infinities as text."""
    return json.dumps(json.loads(json.dumps(value), parse_constant=str), indent=indent).encode() + b"\n"
