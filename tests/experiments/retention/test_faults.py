"""`prune` and `erase`, killed at each of their writes and raced against other processes."""

import os
import shutil
import sys
import threading
import time
from functools import partial

import pytest

from builders import fork_of, run_command
from support.ageing import EMAIL, RULES, aged, everything_in
from support.killing import crashed_copies
from support.world import UNSPOOL
from unspool.analysis.incidents import change_incident, incident_of
from unspool.experiments.retention.erasing import erase
from unspool.experiments.retention.holding import hold
from unspool.experiments.retention.pruning import prune
from unspool.model.errors import UnspoolError
from unspool.store.access_log import read_log
from unspool.store.folder import Store
from unspool.store.notes import notes
from unspool.store.reader import RunFile
from unspool.store.results import keep_result, kept_results
from unspool.store.tags import current_tags


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def files_of(store, *runs):
    return {path.name: path.read_bytes() for run in runs for path in store.glob(f"*/{run.id}*")}


def state_of(store, run):
    with RunFile(Store(store).path_of(run.id)) as file:
        integrity, header = file.verify(), file.header()
    assert integrity.sealed
    return integrity.digest, bool(header.get("redacted")), current_tags(Store(store), run.id, header["tags"])


def test_prune_killed_at_each_write(tmp_path, monkeypatch):
    store = tmp_path / "store"
    stay = [
        young := aged(store, 1, says="Hi"),
        held := aged(store, 400, says="Hi"),
        parent := aged(store, 400, says="Hi"),
    ]
    stay += [aged(store, 0, says="Hi", fork=fork_of(parent, 1))]
    old, older = aged(store, 40, name=EMAIL), aged(store, 400, name=EMAIL)
    hold(held.id, reason="case 7", store=store)
    run_command(store, "tag", young.id, "reviewed")
    for run in (old, older):
        run_command(store, "tag", run.id, f"user={EMAIL}")
        change_incident(Store(store), run.id, raised=1, closed=2, title=f"Refund to {EMAIL}")
    keep_result(Store(store), "metrics", {"replayed": 2, "unreplayable": {old.id: EMAIL, older.id: EMAIL}})
    run_command(store, "runs")
    monkeypatch.setattr(os, "fsync", lambda _: None)
    monkeypatch.setenv("UNSPOOL_REDACTION_KEY", "the same in every copy")
    redacted_once = tmp_path / "whole"
    shutil.copytree(store, redacted_once)
    prune(retention=RULES, store=redacted_once)
    before, (original, *_), (_, _, tags) = files_of(store, *stay), state_of(store, old), state_of(redacted_once, old)

    seen = set()
    for copy in crashed_copies(store, partial(prune, retention=RULES)):
        folder, (digest, is_redacted, _) = Store(copy), state_of(copy, old)
        seen.add((is_redacted, folder.has(older.id)))
        assert files_of(copy, *stay) == before
        assert incident_of(folder, old.id).status == "closed"
        if is_redacted:
            assert [(note["original"], note["digest"]) for note in notes(folder, old.id, "redacted")] == [
                (original, digest)
            ]
        else:
            assert digest == original
        if folder.has(older.id):
            assert files_of(copy, older) == files_of(store, older)

        assert prune(retention=RULES, store=copy).ok
        assert files_of(copy, *stay) == before
        assert state_of(copy, old)[1:] == (True, tags)
        assert sorted(files_of(copy, old, older)) == [f"{old.id}.jsonl", f"{old.id}.spool"]
        assert "lovelace" not in everything_in(copy)
        assert [result["replayed"] for result in kept_results(folder, "metrics")] == [2]
        log = read_log(folder)
        assert not log.problems
        assert {(each["action"], *each["runs"]) for each in log.entries} >= {("redact", old.id), ("delete", older.id)}
        assert list(erase(EMAIL, dry_run=True, store=copy).runs) == [old.id]
    assert seen == {(False, True), (False, False), (True, False)}


def test_erase_killed_at_each_write(tmp_path, monkeypatch):
    store = tmp_path / "store"
    other, run = aged(store, 1, says="Hi"), aged(store, 1, name=EMAIL)
    aged(store, 0, fork=fork_of(run, 1))
    run_command(store, "tag", run.id, f"user={EMAIL}")
    run_command(store, "runs")
    monkeypatch.setattr(os, "fsync", lambda _: None)
    seen = set()
    for copy in crashed_copies(store, partial(erase, EMAIL)):
        seen.add(len(Store(copy).ids()))
        assert erase(EMAIL, store=copy).ok
        assert Store(copy).ids() == [other.id]
        assert "lovelace" not in everything_in(copy)
    assert seen == {3, 2, 1}


def test_for_a_power_cut_each_change_is_on_the_disk_before_the_next_relies_on_it(tmp_path, monkeypatch):
    store, done = tmp_path / "store", []
    old, older = aged(store, 40), aged(store, 400)
    run_command(store, "tag", older.id, "reviewed")
    for name, real in [("fsync", os.fsync), ("replace", os.replace), ("unlink", os.unlink)]:

        def noting(first, *more, name=name, real=real, **options):
            real(first, *more, **options)
            paths = (path for path in store.rglob("*") if os.path.samestat(path.stat(), os.fstat(first)))
            done.append(f"{name} {os.path.basename(next(paths) if name == 'fsync' else first)}")

        monkeypatch.setattr(os, name, noting)
    prune(retention=RULES, store=store)
    rest = iter(done)
    for step in (
        *("fsync log.jsonl", f"replace {older.id}.spool", "fsync runs", f"unlink {older.id}.jsonl", "fsync notes"),
        *(f"unlink {older.id}.spool.removing", f"fsync {old.id}.spool.redacting", "fsync log.jsonl"),
        *(f"fsync {old.id}.jsonl.rewriting", f"replace {old.id}.jsonl.rewriting", "fsync notes"),
        *(f"replace {old.id}.spool.redacting", "fsync runs"),
    ):
        assert step in rest


def test_a_hold_that_races_prune_is_refused_or_keeps_its_run_as_it_was(tmp_path):
    store, placed = tmp_path / "store", {}
    runs = [aged(store, 40 if number % 2 else 400) for number in range(24)]
    begun = threading.Event()

    def place_holds():
        begun.wait()
        for run in runs:
            try:
                hold(run.id, reason="case 7", store=store)
            except UnspoolError:
                continue
            placed[run] = run.path.read_bytes()

    (holder := threading.Thread(target=place_holds)).start()
    try:
        prune(retention=RULES, confirm=lambda _: begun.set() or True, store=store)
    finally:
        begun.set()
        holder.join()
    assert placed == {run: run.path.read_bytes() for run in runs if run.path.exists()}
    held = set()
    for entry in read_log(Store(store)).entries:
        assert held.isdisjoint(entry["runs"])
        held |= set(entry["runs"]) if entry["action"] == "hold" else set()


SERVICE = """
    import sys
    import unspool

    @unspool.agent
    def handle(number):
        unspool.current_run().tag(number=str(number))
        if number % 2:
            unspool.current_run().flag()
        return number

    for line in sys.stdin:
        handle(int(line))
"""
WAITING = """
    print("ready", flush=True)
    print(input())
"""


def test_prune_raced_against_recorders(world):
    world.write(SERVICE, "service.py")
    world.write(WAITING)
    rules = {"full": "0s", "redacted": "0s", "flagged": {"full": "forever"}, "tags": {"slow": {"redacted": "forever"}}}
    service = world.start(sys.executable, "service.py")
    recorder = world.start(UNSPOOL, "record", "--tag", "slow=yes", "--", sys.executable, "agent.py")
    assert recorder.stdout.readline() == "ready\n"
    for first in range(0, 60, 6):
        known = Store(world.store).ids()
        print(*range(first, first + 6), sep="\n", file=service.stdin, flush=True)
        while Store(world.store).ids() == known:  # prune as soon as the recorder has begun a file
            assert service.poll() is None
            time.sleep(0.001)
        assert prune(retention=rules, store=world.store).problems == {}
    print(EMAIL, file=recorder.stdin, flush=True)
    service.stdin.close()
    while None in (recorder.poll(), service.poll()):
        assert prune(retention=rules, store=world.store).problems == {}
    service.stdin = None
    assert world.finish(recorder).returncode == world.finish(service).returncode == 0
    assert prune(retention=rules, store=world.store).problems == {}

    runs = run_command(world.store, "runs", "--json").json
    assert sorted(int(run["tags"].get("number", -1)) for run in runs) == [-1, *range(1, 60, 2)]
    assert {run["status"] for run in runs} == {"ok"}
    assert "lovelace" not in everything_in(world.store)
    assert world.unspool("replay", next(run["id"] for run in runs if "slow" in run["tags"])).returncode == 0
