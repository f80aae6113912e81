"""The bytes of an encrypted run."""

import random
from contextlib import closing

import pytest

from support.keys import Pair
from unspool.model.errors import RunDamagedError, RunFileError, RunLockedError
from unspool.store import frames, naming, reprotect
from unspool.store.folder import Store
from unspool.store.keys.data_key import DataKey, Protection
from unspool.store.reader import RunFile
from unspool.store.writer import RunWriter

EVENTS = [
    {"type": "run", "id": "one", "created": 5.0, "name": "secret", "fork": {"parent": "zero"}},
    *({"type": "output", "target": "stdout", "body": b"line %d\n" % number} for number in range(3)),
    {"type": "finish", "at": 1},
    {"type": "exit", "at": 1, "status": 0},
]


@pytest.fixture
def pair(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("UNSPOOL_PRIVATE_KEY", (pair := Pair()).private)
    return pair


def written(path, protection, *, sealed=True):
    with closing(RunWriter.create(str(path), protection)) as writer:
        for event in EVENTS:
            writer.write([dict(event)])
        if sealed:
            writer.seal(sync=False)
    return path


def verified(path):
    with RunFile(path) as file:
        return file.verify()


@pytest.mark.parametrize("has_key", [True, False])
def test_any_changed_byte_shows_with_or_without_the_key(tmp_path, pair, monkeypatch, has_key):
    data = written(path := tmp_path / "run.spool", pair.protection).read_bytes()
    digest, chance = verified(path).digest, random.Random(8)
    if not has_key:
        monkeypatch.delenv("UNSPOOL_PRIVATE_KEY")
    assert verified(path).digest == digest
    for at in range(len(data)):
        path.write_bytes(data[:at] + bytes([data[at] ^ 1 << chance.randrange(8)]) + data[at + 1 :])
        try:
            found = verified(path)
        except RunFileError:
            continue
        assert found.torn, at  # a length that now reaches past the end


def test_with_the_key_a_dropped_frame_shows_although_the_chain_was_made_anew(tmp_path, pair):
    with written(path := tmp_path / "run.spool", pair.protection, sealed=False).open("rb") as file:
        start = frames.HEADER + frames.pack_keys(frames.read_keys(file, path))
        stored = list(frames.read_frames(file, path, len(start), path.stat().st_size))
    chain, forged = frames.first_link(), start
    for frame in stored[:-2] + stored[-1:]:
        packed, chain = frames.pack(chain, frame.flags, frame.payload)
        forged += packed
    path.write_bytes(forged)
    with pytest.raises(RunDamagedError, match="changed after it was encrypted"):
        verified(path)


def test_nobody_without_the_key_can_add_a_reader_for_forks_to_inherit(tmp_path, pair):
    data = written(path := tmp_path / "run.spool", pair.protection).read_bytes()
    with RunFile(path) as file:
        genuine, added = file.envelope, DataKey().wrapped_for(Pair().protection)
    readers = Protection(genuine.protection.public_keys + added.protection.public_keys)
    forged = genuine._replace(protection=readers, wrapped=genuine.wrapped + added.wrapped)
    path.write_bytes(data.replace(frames.pack_keys(genuine.encode()), frames.pack_keys(forged.encode())))
    with RunFile(path) as file, pytest.raises(RunDamagedError, match="list of readers"):
        file.load()


def test_each_run_has_a_key_of_its_own_that_each_reader_opens(tmp_path, pair, monkeypatch):
    both = Protection(pair.protection.public_keys + (other := Pair()).protection.public_keys)
    secrets = set()
    for number, reader in enumerate((pair, other)):
        monkeypatch.setenv("UNSPOOL_PRIVATE_KEY", reader.private)
        with RunFile(written(tmp_path / f"{number}.spool", both)) as file:
            assert file.load().output("stdout") == b"line 0\nline 1\nline 2\n"
            secrets.add(file.key.secret)
    assert len(secrets) == 2


def test_a_torn_run_loses_only_its_tail_and_can_be_carried_on(tmp_path, pair):
    path = written(tmp_path / "run.spool", pair.protection, sealed=False)
    path.write_bytes(path.read_bytes()[:-3])
    with RunFile(path) as file:
        assert (file.load().status, file.verify().torn > 0) == ("incomplete", True)
        with closing(RunWriter.reopen(str(path), file.position())) as writer:
            writer.write([dict(EVENTS[-1])])
            writer.seal(sync=False)
    with RunFile(path) as file:
        assert (file.verify().sealed, file.load().status) == (True, "ok")


def test_rewrapping_keeps_the_digest_and_shuts_the_old_key_out(tmp_path, pair, monkeypatch):
    before, new = verified(path := written(tmp_path / "run.spool", pair.protection)), Pair()
    with RunFile(path) as file:
        reprotect.rewrap(file, new.protection._replace(scope="longer than before"))
    with RunFile(path) as file:
        assert file.label == ("one", 5.0, "zero", "ok", 0)
        with pytest.raises(RunLockedError):
            file.header()
    monkeypatch.setenv("UNSPOOL_PRIVATE_KEY", new.private)
    assert verified(path) == before


def test_a_name_never_reaches_the_catalog(tmp_path, pair, monkeypatch):
    monkeypatch.setattr(naming, "_READ_DIRECTLY", 0)
    written(path := Store(tmp_path).folder("runs") / "one.spool", pair.protection)
    assert Store(tmp_path).resolve("secret") == path
    assert b"secret" not in (tmp_path / "catalog.sqlite").read_bytes()
