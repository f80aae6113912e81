"""Two copies of the server, their database and a real spool, with `kill -9` while uploads are under way."""

import os
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from builders import RunBuilder
from support.team import Serving, Team, backend_on, postgres_store, services
from unspool.store.folder import Store
from unspool.store.ids import new_id
from unspool.store.remote.outbox import Outbox

RUNS, SENDERS = int(os.environ.get("UNSPOOL_TEST_UPLOADS", 1000)), 6


def test_every_run_arrives_once_and_whole(tmp_path):
    (postgres, seaweed), store = services(), postgres_store()
    spool, sent, stopped = Store(tmp_path / "spool"), queue.Queue(), threading.Event()
    originals, troubles = {}, []
    spool.folder("runs")
    for number in range(RUNS):
        run = RunBuilder(spool.path_of(run_id := new_id()), run_id, name=f"run {number}")
        run.add("exit", at=0.0, status=0)
        run.writer.seal(sync=False)
        run.writer.close()
        (spool.folder("outbox") / run_id).touch()
        originals[run_id] = run.path.read_bytes()

    def send_all(archive, own):
        outbox = Outbox(Store(spool.path, archive))
        while own and not stopped.is_set():
            done = outbox.send(sorted(own), each=sent.put)
            own -= {*done.sent, *done.refused}
            if done.trouble:
                troubles.append(str(done.trouble))
                time.sleep(0.1)

    def await_more(count):
        for _ in range(count):
            try:
                sent.get(timeout=60)
            except queue.Empty:
                pytest.fail(f"no run has arrived for a minute: {troubles[-3:]} {[each.done() for each in senders]}")

    def await_trouble(words):
        while not any(words in each for each in troubles) and not all(each.done() for each in senders):
            time.sleep(0.01)
        assert any(words in each for each in troubles)
        troubles.clear()

    with ExitStack() as stack:
        backend = stack.enter_context(backend_on(store))
        # Redacted copies are not what is tested here, and would double the cost.
        postgres.sql("ALTER TABLE runs ALTER copying_until SET DEFAULT '9999-01-01'", store["UNSPOOL_STORE"])
        copies = [stack.enter_context(Serving(store, tmp_path)) for _ in range(2)]
        pool = stack.enter_context(ThreadPoolExecutor(SENDERS))
        stack.callback(stopped.set)
        senders = [
            pool.submit(
                send_all, Team(backend, copies[n % 2].url).archive("recorder"), set(list(originals)[n::SENDERS])
            )
            for n in range(SENDERS)
        ]
        await_more(RUNS // 10)
        postgres.kill()
        try:
            await_trouble("cannot")
        finally:
            postgres.start()
        await_more(RUNS // 10)
        copies[0].kill()
        await_trouble("does not answer")
        copies[0].start()
        await_more(RUNS - RUNS // 10 * 2)
        for sender in senders:
            sender.result()

    rows = postgres.sql(
        "SELECT id, size, file FROM runs JOIN lines USING (project, id) WHERE NOT is_copy", store["UNSPOOL_STORE"]
    )
    assert sorted(rows) == [(run_id, len(content), 1) for run_id, content in originals.items()]
    bucket = seaweed.store(f"{store['UNSPOOL_OBJECTS'].rpartition('/')[2]}/projects/default/runs")
    assert sorted(each["path"] for each in bucket.list().collect()) == [f"{each}/1.spool" for each in originals]
    assert [each for each in originals if bytes(bucket.get(f"{each}/1.spool").bytes()) != originals[each]] == []
    assert [path.name for path in spool.path.glob("*/*")] == []
