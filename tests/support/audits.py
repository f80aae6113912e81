"""Signing keys, and the ways in which somebody could tamper with a packet or a run."""

import io
import json
import warnings
import zipfile
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from unspool.exchange.exports.bundle import write_run_file
from unspool.store.folder import Store
from unspool.store.keys.pem import to_pem
from unspool.store.reader import RunFile
from unspool.store.signatures import sign_run


def key_pair(folder, name, kind=Ed25519PrivateKey):
    key, private, public = kind.generate(), folder / f"{name}.pem", folder / f"{name}.pub.pem"
    private.write_bytes(to_pem(key))
    public.write_bytes(to_pem(key.public_key()))
    return SimpleNamespace(key=key, private=private, public=public)


def digest_of(path):
    with RunFile(path) as file:
        return file.verify().digest


def sign(store, run, pair):
    return sign_run(Store(store), run.id, digest_of(run.path), pair.key)


def parts_of(packet):
    with zipfile.ZipFile(io.BytesIO(packet) if isinstance(packet, bytes) else packet) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def report_of(packet):
    return json.loads(parts_of(packet)["report.json"])


def zipped(entries):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive, warnings.catch_warnings(action="ignore"):
        for name, content in entries:
            archive.writestr(name, content)
    return out.getvalue()


def events_of(path):
    with RunFile(path) as file:
        return [event | {"body": event["body"].read()} if "body" in event else event for event in file.events()]


def rewrite(path, events, sealed=True):
    """As a careful forger would, with a new hash chain, index and seal."""
    path.unlink(missing_ok=True)
    write_run_file(path, events, sealed=sealed)
    return path.read_bytes()


def named(verification):
    return [(each["change"], each["part"], each["step"]) for each in verification.findings]


@pytest.fixture
def pair(tmp_path, monkeypatch):
    """A signing key, in a project where no other key is at hand."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    for name in ("UNSPOOL_SIGNING_KEY", "UNSPOOL_PRIVATE_KEY"):
        monkeypatch.delenv(name, raising=False)
    return key_pair(tmp_path, "audit")
