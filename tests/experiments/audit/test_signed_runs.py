import shutil

import pytest

from builders import flip, run_command, support_run
from support.audits import digest_of, events_of, key_pair, rewrite, sign
from support.keys import Pair
from unspool import verify
from unspool.store import frames
from unspool.store.folder import Store
from unspool.store.notes import add_note, notes_path
from unspool.store.writer import RunWriter


@pytest.fixture
def run(pair, tmp_path):
    sign(tmp_path, run := support_run(tmp_path), pair)
    return run


def without_output(run):
    rewrite(run.path, [event for event in events_of(run.path) if event["type"] != "output"])


def test_a_signature_is_a_claim_until_a_key_is_given(run, pair, tmp_path):
    claimed, proven = verify(run.id, store=tmp_path), verify(run.id, key=pair.public, store=tmp_path)
    assert (claimed.intact, claimed.signed, proven.signed, claimed.signer) == (True, False, True, proven.signer)
    assert "proves nothing" in run_command(tmp_path, "verify", run.id).err
    result = run_command(tmp_path, "verify", run.id, "--key", pair.public)
    assert (result.status, f"{proven.signer} signed it at {proven.signed_at}" in result.err) == (0, True)


def test_each_way_around_a_signature_fails(run, pair, tmp_path):
    notes, forger = notes_path(Store(tmp_path), run.id), key_pair(tmp_path, "forger")
    genuine, signed, whole = notes.read_text(), digest_of(run.path), run.path.read_bytes()

    def problem():
        result = run_command(tmp_path, "verify", run.id, "--key", pair.public, "--json")
        assert (result.status, result.json["signed"]) == (1, False)
        return result.json["problem"]

    run.path.write_bytes(whole[: -frames.SEAL_SIZE])
    assert "cut off" in problem()
    without_output(run)
    assert "computed anew" in problem()
    assert not verify(run.id, store=tmp_path).intact
    notes.write_text(genuine.replace(signed, digest_of(run.path)))
    assert "changed or forged" in problem()
    notes.unlink()
    assert "no signature" in problem()
    sign(tmp_path, run, forger)
    assert "not signed by the key" in problem()
    sign(tmp_path, other := support_run(tmp_path), pair)
    shutil.copy(other.path, run.path)
    shutil.copy(notes_path(Store(tmp_path), other.id), notes)
    assert f"that of run {other.id}" in problem()


def test_a_redacted_copy_is_explained_but_not_called_signed(run, pair, tmp_path):
    original = digest_of(run.path)
    without_output(run)
    add_note(Store(tmp_path), run.id, "redacted", {"original": original, "digest": digest_of(run.path)}, clear=True)
    plain, keyed = verify(run.id, store=tmp_path), verify(run.id, key=pair.public, store=tmp_path)
    assert (plain.intact, plain.signer, keyed.intact, keyed.signed) == (True, None, False, False)
    assert "redacted copy" in keyed.problem
    assert plain.notes == [keyed.problem]


def test_an_export_is_not_held_against_its_runs_signature(run, pair, tmp_path):
    rewrite(tmp_path / "export.spool", events_of(run.path))
    assert verify(tmp_path / "export.spool", store=tmp_path).intact
    assert not verify(tmp_path / "export.spool", key=pair.public, store=tmp_path).intact


def test_a_locked_run(pair, tmp_path, monkeypatch):
    run, readers = support_run(tmp_path), Pair()
    events = events_of(run.path)
    run.path.unlink()
    writer = RunWriter.create(str(run.path), readers.protection)
    writer.write(events)
    writer.seal()
    writer.close()
    sign(tmp_path, run, pair)
    locked = verify(run.id, key=pair.public, store=tmp_path)
    assert (locked.signed, locked.sealed, locked.status) == (True, True, "ok")
    assert "but not that its content" in locked.notes[0]
    with monkeypatch.context() as holder:
        holder.setenv("UNSPOOL_PRIVATE_KEY", readers.private)
        assert verify(run.id, key=pair.public, store=tmp_path).notes == []
    flip(run.path, 900)
    damaged = verify(run.id, store=tmp_path)
    assert (damaged.id, damaged.intact, "is damaged" in damaged.problem) == (run.id, False, True)
