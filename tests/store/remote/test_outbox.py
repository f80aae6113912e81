"""What leaves the spool, and what must not."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from support.spools import answer, held_in
from unspool.store.archive import Query, UnavailableError
from unspool.store.folder import Store
from unspool.store.remote.client import Server
from unspool.store.remote.outbox import Outbox
from unspool.store.tags import change_tags
from unspool.store.writer import RunWriter


@pytest.fixture
def store(team, world, monkeypatch):
    for name in ("HOME", "UNSPOOL_TOKEN"):
        monkeypatch.setenv(name, world.env[name])
    for name in ("XDG_STATE_HOME", "UNSPOOL_SPOOL", "UNSPOOL_PROJECT"):
        monkeypatch.delenv(name, raising=False)
    return Store(team.url)


def spooled(store, size=0, run_id=None):
    with store.new_run(run_id) as (run_id, path):
        store.mark_for_upload(run_id)
        writer = RunWriter.create(str(path), None)
        writer.write([{"type": "run", "id": run_id, "created": time.time()}])
        writer.write([{"type": "input", "body": os.urandom(size)}] if size else [])
        writer.close()
    return run_id


def listed(store):
    return {run["id"]: run["tags"] for run in store.archive.runs(Query(limit=None))}


def test_several_uploaders_send_each_run_once_with_its_notes(store):
    runs = [spooled(store) for _ in range(20)]
    change_tags(store, runs[0], {"seen": "yes"})
    with ThreadPoolExecutor(3) as pool:
        rounds = list(pool.map(lambda _: Outbox(store).send(), range(3)))
    assert sorted(run for done in rounds for run in done.sent) == runs
    assert listed(store) == {run: {} for run in runs} | {runs[0]: {"seen": "yes"}}
    assert [held_in(store.path, folder) for folder in ("runs", "notes", "outbox")] == [[], [], []]


def test_a_run_stays_while_it_is_recorded_or_written_to(store):
    with store.new_run() as (begun, _):
        store.mark_for_upload(begun)
        orphan = spooled(store)
        with open(store.path_of(orphan), "ab"):
            assert Outbox(store).send().sent == []
            assert Outbox(store).marked() == [begun, orphan]
    assert Outbox(store).send().sent == [orphan]
    assert Outbox(store).marked() == []


def test_a_lost_answer_and_a_note_in_mid_upload_lose_nothing(store, monkeypatch):
    run, upload = spooled(store), Server.upload

    def lose_the_answer():
        raise UnavailableError("gone")

    mishaps = [lose_the_answer, lambda: change_tags(store, run, {"late": "yes"}), lambda: None]
    monkeypatch.setattr(Server, "upload", lambda *arguments: (upload(*arguments), mishaps.pop(0)()))
    assert [Outbox(store).send().sent for _ in range(3)] == [[], [], [run]]
    change_tags(store, run, {"later": "yes"})
    assert listed(store) == {run: {"late": "yes", "later": "yes"}}


def test_refused_runs_are_kept_and_named_and_block_no_other(store, world):
    taken = spooled(store)
    Outbox(store).send()
    conflict, large, damaged = spooled(store, 10, taken), spooled(store, 8 << 20), spooled(store)
    store.path_of(damaged).write_bytes(b"no run")
    good = spooled(store)
    report = answer(world, "upload", status=1)
    assert (report["sent"], report["waiting"], list(report["refused"])) == ([good], [], [conflict, large, damaged])
    assert "another run" in report["refused"][conflict]
    ours = store.path_of(conflict).read_bytes()
    assert store.resolve(conflict[:-1]).read_bytes() == ours
    store.archive.delete([taken])
    assert answer(world, "delete", large, damaged)["deleted"] == [large, damaged]
    assert answer(world, "upload", "--retry")["sent"] == [conflict]


def test_a_run_that_always_fails_blocks_no_other(store, monkeypatch):
    *failing, good = (spooled(store) for _ in range(5))
    upload = Server.upload

    def choosy(server, path, notes):
        if path.stem in failing:
            raise UnavailableError("HTTP 500")
        return upload(server, path, notes)

    monkeypatch.setattr(Server, "upload", choosy)
    outbox = Outbox(store)
    assert outbox.send().sent + outbox.send().sent == [good]
    assert outbox.waiting() == failing


def test_a_200_from_something_else_is_no_receipt(store):
    class Gateway(BaseHTTPRequestHandler):
        def do_PUT(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n{}")

    with HTTPServer(("127.0.0.1", 0), Gateway) as gateway, ThreadPoolExecutor(1) as pool:
        run = spooled(elsewhere := Store(f"http://127.0.0.1:{gateway.server_port}"))
        pool.submit(gateway.handle_request)
        assert "does not answer as `unspool serve` does" in str(Outbox(elsewhere).send().trouble)
    assert Outbox(elsewhere).waiting() == held_in(elsewhere.path) == [run]


def test_only_fetched_runs_are_forgotten_after_a_day(store):
    old, used, waiting = spooled(store), spooled(store), spooled(store)
    Outbox(store).send([old, used], keep=True)
    for path in (store.path / "fetched" / old, store.path_of(waiting), store.path / "outbox" / waiting):
        os.utime(path, (0, time.time() - 90_000))
    store.resolve(used)
    assert held_in(store.path) == [used, waiting]
