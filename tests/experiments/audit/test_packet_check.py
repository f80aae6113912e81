import io
import json
import shutil
import struct
import subprocess
import zipfile
import zlib

import pytest

from builders import run_command, support_run
from support.audits import events_of, key_pair, named, parts_of, rewrite, sign, zipped
from unspool import verify
from unspool.exchange.audit.api import packet_of
from unspool.experiments.audit import packet, zips
from unspool.store import frames


@pytest.fixture
def parts(pair, tmp_path):
    run = support_run(tmp_path / "store")
    sign(tmp_path / "store", run, pair)
    return parts_of(packet_of(run.id, key=pair.private, store=tmp_path / "store").data)


@pytest.fixture
def check(pair, tmp_path):
    def check(data, key=pair.public):
        (tmp_path / "packet.zip").write_bytes(data)
        return verify(tmp_path / "packet.zip", key=key)

    return check


def listed(parts):
    return {name: content for name, content in parts.items() if not name.startswith("manifest")}


def test_only_a_key_proves_anything(parts, pair, check, tmp_path):
    forger = key_pair(tmp_path, "forger")
    facts = json.loads(parts["packet.json"]) | {"public_key": forger.public.read_text()}
    forged = packet.signed_packet(listed(parts) | {"packet.json": json.dumps(facts).encode()}, forger.key)
    assert named(check(forged)) == [("unsigned", "manifest.sig", None)]
    unchecked = check(forged, key=None)
    assert (unchecked.intact, unchecked.signed, "proves nothing" in unchecked.notes[0]) == (True, False, True)
    assert named(check(zips.pack((parts | {"report.html": b""}).items()), key=None)) == [
        ("changed", "report.html", None)
    ]


def test_the_command(parts, pair, tmp_path):
    (path := tmp_path / "renamed").write_bytes(zips.pack(parts.items()))
    good = run_command(tmp_path / "nowhere", "verify", path, "--key", pair.public)
    assert (good.status, "is intact, and" in good.err) == (0, True)
    path.write_bytes(zips.pack([*list(parts.items())[:-1], ("\x1b[2J", b"")]))
    bad = run_command(tmp_path / "nowhere", "verify", path, "--key", pair.public)
    assert (bad.status, bad.err) == (1, "unspool: \\x1b[2J was added\nunspool: original.spool was removed\n")
    assert not (tmp_path / "nowhere").exists()


def test_the_packets_own_signer_cannot_swap_a_run_that_was_signed(parts, pair, check, tmp_path):
    (path := tmp_path / "run.spool").write_bytes(parts["run.spool"])
    other = rewrite(path, [event for event in events_of(path) if event.get("step") != 4])
    assert ("removed", "run.spool", "3") in named(
        check(packet.signed_packet(listed(parts) | {"run.spool": other}, pair.key))
    )
    both = listed(parts) | {"run.spool": other, "original.spool": other}
    assert named(check(packet.signed_packet(both, pair.key))) == [("changed", "original.spool", None)]


def test_data_around_the_zip_and_a_cut(parts, check):
    whole = zips.pack(parts.items())
    assert "begins with 3 bytes" in check(b"#!/" + whole).problem
    assert "ends with 3 bytes" in check(whole + b"end").problem
    assert named(check(whole + whole)) == [("added", None, None)]
    cut = check(whole[: whole.index(parts["run.spool"]) + 50])
    assert named(cut) == [("cut off", part, None) for part in ("run.spool", "original.spool", None)]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda info: setattr(info, "comment", b"pay me"),
        lambda info: setattr(info, "external_attr", 0o120777 << 16),
        lambda info: setattr(info, "extra", struct.pack("<HHBI", 0x7075, 6, 1, zlib.crc32(b"report.html")) + b"x"),
    ],
    ids=["comment", "link", "another name"],
)
def test_a_zip_that_other_tools_would_read_differently(spoil, parts, check):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as file:
        for name, content in parts.items():
            info = zipfile.ZipInfo(name)
            if name == "report.html":
                spoil(info)
            file.writestr(info, content)
    assert set(named(check(out.getvalue()))) == {("changed", "report.html", None)}


@pytest.mark.skipif(not shutil.which("zip"), reason="needs zip")
def test_zipping_again_is_noticed_and_allowed(parts, check, tmp_path):
    for name, content in parts.items():
        (tmp_path / name).write_bytes(content)
    found = check(subprocess.run(["zip", "-q", "-", *parts], capture_output=True, check=True).stdout)
    assert (found.signed, "zipped again" in found.notes[-1]) == (True, True)


def test_bombs_are_not_unpacked(parts, check):
    bomb = zipped([*parts.items(), ("zeros", bytes(20 << 20))])
    lying = bomb.replace(struct.pack("<I", 20 << 20), struct.pack("<I", 1))
    for each in (bomb, lying):
        assert "unpacks to more than" in check(each).problem
    assert "more than 64 parts" in check(zipped((str(number), b"") for number in range(100))).findings[-1]["text"]

    stream = zlib.compressobj(wbits=-15)
    payload = (stream.compress(b"{}\n" * (7 << 20)) + stream.flush(zlib.Z_SYNC_FLUSH))[:-4]
    run = frames.HEADER + frames.pack(frames.first_link(), frames.EVENTS | frames.RESTART, payload)[0]
    assert check(zips.pack((parts | {"run.spool": run}).items())).problem == "run.spool was changed"


def test_what_cannot_be_judged_is_refused(parts, pair, tmp_path, monkeypatch):
    path = tmp_path / "packet.zip"
    path.write_bytes(zipped([("photo.jpg", b"")]))
    run_command(tmp_path, "verify", path).assert_refused("not an audit packet")
    with monkeypatch.context() as later:
        later.setattr(packet, "VERSION", 2)
        path.write_bytes(packet.signed_packet(listed(parts), pair.key))
    run_command(tmp_path, "verify", path, "--key", pair.public).assert_refused("upgrade Unspool")
    run_command(tmp_path, "verify", path, "--key", pair.private).assert_refused("is a private key")
    run_command(tmp_path, "verify", path, "--key", "").assert_refused("is empty")
    with path.open("wb") as file:
        file.truncate(zips.MAX_SIZE + 1)
    run_command(tmp_path, "verify", path).assert_refused("over the limit")
