"""Stores that earlier code wrote, kept in `kept/` as they were. Never write them anew: add a folder."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import unspool
from unspool.store import catalog, naming
from unspool.store.folder import Store

KEPT = Path(__file__).with_name("kept")


def test_a_store_in_format_1_opens_whole(tmp_path):
    store = shutil.copytree(KEPT / "format-1", tmp_path / "store")
    killed, refund = unspool.runs(store=store)
    assert (killed.status, killed.parent, killed.forked_at) == ("incomplete", refund.id, 2)
    assert (refund.name, refund.status, refund.tags) == ("refund", "ok", {"user": "u-17", "triage": "done"})
    run = unspool.load("refund", store=store)
    assert ([step.kind for step in run.steps], run.stdout) == (["model", "tool", "model"], "It has shipped.\n")
    assert unspool.load_step("refund", "2.1", store=store).received == b'{"state": "shipped"}'
    assert [each.title for each in unspool.incidents(store=store)] == ["Wrong state"]
    checks = [unspool.verify(each.id, store=store) for each in (killed, refund)]
    assert [(each.intact, each.sealed) for each in checks] == [(True, False), (True, True)]


def test_its_catalog_opens_and_says_what_the_files_say(tmp_path, monkeypatch):
    """If the lines differ, a listing has changed: raise the catalog's row version."""
    monkeypatch.setattr(naming, "_READ_DIRECTLY", 0)
    store = Store(shutil.copytree(KEPT / "format-1", tmp_path / "store"))
    with closing(sqlite3.connect(store.path / catalog.FILE)) as database, database:
        for table in ("runs", "names"):  # a copy has other times, so its rows would not count
            rows = database.execute(f"SELECT id, stamp FROM {table}").fetchall()
            assert sorted(run_id for run_id, _ in rows) == sorted(store.ids())
            for run_id, stamp in rows:
                now = stamp.partition(":")[0] + ":" + catalog.stamp_of(store.path_of(run_id)).partition(":")[2]
                database.execute(f"UPDATE {table} SET stamp = ? WHERE id = ?", (now, run_id))
        database.execute("CREATE TABLE not_rebuilt (x)")
    kept = unspool.runs(store=store), store.resolve("refund")
    assert b"not_rebuilt" in (store.path / catalog.FILE).read_bytes()
    (store.path / catalog.FILE).unlink()
    assert (unspool.runs(store=store), store.resolve("refund")) == kept
