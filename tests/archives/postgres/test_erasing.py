from builders import fork_of
from support.ageing import aged, child_of
from support.keys import Pair
from unspool.store import reprotect
from unspool.store.archive import Query
from unspool.store.reader import RunFile


def test_it_follows_families_and_calls_and_reads_no_stranger(archive, made, objects, fetched):
    called, stranger, mention = aged(made, 1), aged(made, 1, tags={"user": "u_82"}), aged(made, 1, says="ask u_81")
    own = aged(made, 1, tags={"user": "u_81"}, then=lambda run: run.http(b"", headers=[["unspool-run-id", called.id]]))
    fork, child = aged(made, 1, fork=fork_of(own, 1)), aged(made, 1, tags=child_of(called))
    held = aged(made, 1, fork=fork_of(fork, 1))
    for run in (called, stranger, mention, own, fork, child, held):
        archive.upload(run.path)
    hold = archive.hold("a case", [held.id], {})
    done = archive.erase("u_81", "user", dry_run=False)
    assert (done["runs"].keys(), list(done["left"])) == ({own.id, fork.id, called.id, child.id}, [held.id])
    assert (done["mentions"], stranger.id in fetched) == ([mention.id], False)
    archive.release_hold(hold["id"])
    assert list(archive.erase("u_81", "user", dry_run=False)["runs"]) == [held.id]
    assert objects() == [f"{stranger.id}/1.spool", f"{mention.id}/1.spool"]


def test_encrypted_runs_are_read_with_their_key_and_named_without_it(archive, made, monkeypatch):
    pair, own, other = Pair(), aged(made, 1, tags={"user": "u_81"}), aged(made, 1, tags={"user": "u_82"})
    child = aged(made, 1, tags=child_of(own))
    for run in (own, other, child):
        with RunFile(run.path) as file:
            reprotect.encrypt(file, pair.protection)
        archive.upload(run.path)
    blind = archive.erase("u_81", "user", dry_run=False)
    assert (blind["runs"], blind["unchecked"].keys()) == ({}, {own.id, other.id, child.id})
    monkeypatch.setenv("UNSPOOL_PRIVATE_KEY", pair.private)
    done = archive.erase("u_81", "user", dry_run=False)
    assert (done["runs"].keys(), done["unchecked"]) == ({own.id, child.id}, {})
    assert [line["id"] for line in archive.runs(Query())] == [other.id]
