"""`unspool.audit`, and a packet for a caller that must run no code."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import BadZipFile, ZipFile

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from unspool.analysis.listing import Place
from unspool.analysis.views import Printable
from unspool.exchange.audit.replaying import Replay, replay_section
from unspool.exchange.audit.writing import Packet, make_packet
from unspool.exchange.exports.target import writing
from unspool.experiments.audit.packet import REPORT
from unspool.model.errors import UnspoolError
from unspool.model.verdict import Verdict
from unspool.store.access_log import log_access
from unspool.store.files import StrPath
from unspool.store.folder import Store
from unspool.store.keys.pem import fingerprint
from unspool.store.keys.signing import signing_key
from unspool.store.reader import RunFile
from unspool.store.settings import find_root, load_settings

if TYPE_CHECKING:
    from unspool.store.remote.client import Server


_NOT_ASKED = "no replay was asked for"


@dataclass(frozen=True, kw_only=True)
class Audited(Printable):
    """A packet that was written. `key` is a fingerprint, and `replay` a verdict's result or `not replayed`."""

    id: str
    path: Path
    key: str
    replay: str
    replay_summary: str
    notes: list[str]


def audit(
    run: StrPath,
    output: StrPath | None = None,
    *,
    key: StrPath | None = None,
    redact: bool = False,
    replay: bool = True,
    command: Sequence[str] | None = None,
    trusted: bool | Callable[[str], bool] = False,
    store: StrPath | None = None,
) -> Audited:
    """Write a signed packet to `output`, by default `ID.audit.zip`. `key` is the file of a private signing key.

    The replay runs `command`, else the code as it was recorded, else today's. A foreign run must be `trusted`, which
    may be a function that is given its command.
    A team server makes the packet itself for an auditor, or if no key is here.
    """
    if not replay and command:
        raise UnspoolError("--no-replay runs no code; leave it out, or leave out the command")
    if output is not None and (not (text := os.fspath(output)) or "\0" in text or text.endswith(os.sep)):
        raise UnspoolError(f"{text!r} is not a file's name; give one such as run.audit.zip")
    if server := (home := Store(store)).server:
        server.require("audit", "an audit packet")
        if not (server.can("originals") and (key or command or _has_a_signing_key())):
            if key or command:
                raise UnspoolError("an auditor's packet is made and signed by the server; give no --key and no command")
            return _from_the_server(server, Place.of(run, home), output, redact=redact)
    ask = trusted if callable(trusted) else lambda _: bool(trusted)
    how = Replay(command=command, ask=ask) if replay else _NOT_ASKED
    with _opened(run, store, key) as (place, file, signer):
        path = Path(os.path.expanduser(output or f"{place.path.stem}.audit.zip"))
        with writing(path, place) as out:  # before the replay, so that a bad name is refused at once
            verdict = replay_section(place, file, how, redact=redact)
            made = make_packet(place, file, signer, verdict, redact=redact)
            out.write(made.data)
    _log(place, made, signer, redact=redact)
    return Audited(
        id=made.id,
        path=Path(os.path.abspath(path)),
        key=fingerprint(signer.public_key()),
        replay=verdict["result"],
        replay_summary=verdict["summary"],
        notes=made.notes,
    )


def packet_of(
    run: StrPath,
    *,
    key: StrPath | None = None,
    redact: bool = False,
    verdict: Verdict | None = None,
    store: StrPath | None = None,
) -> Packet:
    """The same packet in memory. No recorded program is run: without a `verdict`, it says "not replayed"."""
    with _opened(run, store, key) as (place, file, signer):
        replay = replay_section(place, file, verdict or _NOT_ASKED, redact=redact)
        made = make_packet(place, file, signer, replay, redact=redact)
    _log(place, made, signer, redact=redact)
    return made


def _has_a_signing_key() -> bool:
    return signing_key(load_settings(root := find_root(os.getcwd())), None, root) is not None


def _from_the_server(server: Server, place: Place, output: StrPath | None, *, redact: bool) -> Audited:
    run_id = place.stored_id("bring it in with `unspool import`")
    with writing(path := Path(os.path.expanduser(output or f"{run_id}.audit.zip")), place) as out:
        data = server.packet(run_id, redact=redact)
        try:
            report = json.loads(ZipFile(BytesIO(data)).read(REPORT))
            facts, result = report["packet"], report["replay"]["result"]
            known = {"key": facts["key"], "notes": facts["notes"], "replay": result}
        except (BadZipFile, ValueError, LookupError, TypeError):
            raise UnspoolError(f"{server.location} has sent no packet that can be read; try again") from None
        out.write(data)
    summary = "the server made the packet, and it runs no code"
    return Audited(id=run_id, path=Path(os.path.abspath(path)), replay_summary=summary, **known)


@contextmanager
def _opened(
    run: StrPath, store: StrPath | None, key: StrPath | None
) -> Iterator[tuple[Place, RunFile, Ed25519PrivateKey]]:
    place, root = Place.of(run, Store(store)), find_root(os.getcwd())
    if (signer := signing_key(load_settings(root), key, root)) is None:
        raise UnspoolError(
            "a packet is signed, and there is no signing key; make one with `unspool keys create NAME --signing`,"
            " and give it with --key, in UNSPOOL_SIGNING_KEY, or as key_file under [signing]"
        )
    if place.running:
        raise UnspoolError(f"run {place.id} is still being recorded; audit it once it has ended")
    with place.open() as file:
        file.header()  # a locked run is refused before anything is started
        yield place, file, signer


def _log(place: Place, made: Packet, signer: Ed25519PrivateKey, *, redact: bool) -> None:
    digest, key = sha256(made.data).hexdigest(), fingerprint(signer.public_key())
    if place.store.server:  # which takes a client's word only for an export, and briefly
        log_access(place.store, "export", [made.id], format="audit", redacted=redact, key=key, sha256=digest[:40])
    else:
        log_access(place.store, "audit", [made.id], redacted=redact, key=key, sha256=digest)
