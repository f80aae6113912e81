import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import unspool
from builders import flip, support_run
from unspool.analysis import listing
from unspool.store import catalog
from unspool.store.folder import Store


def rows(store):
    with closing(sqlite3.connect(store / "catalog.sqlite")) as database:
        return {run_id for (run_id,) in database.execute("SELECT id FROM runs")}


def test_a_second_listing_reads_no_run(tmp_path, monkeypatch):
    support_run(tmp_path, name="one", tags={"env": "prod"}, created=1772366400.123456)
    assert not (tmp_path / "catalog.sqlite").exists()
    first = unspool.runs(store=tmp_path)
    monkeypatch.delattr(listing, "RunFile")
    assert unspool.runs(store=tmp_path) == first


def test_it_is_private_and_holds_no_conversation(tmp_path):
    support_run(tmp_path)
    unspool.runs(store=tmp_path)
    assert (tmp_path / "catalog.sqlite").stat().st_mode & 0o777 == 0o600
    assert b"lookup" in (tmp_path / "catalog.sqlite").read_bytes()
    assert b"shipped" not in (tmp_path / "catalog.sqlite").read_bytes()


def test_only_the_runs_listed_are_read(tmp_path):
    ids = [support_run(tmp_path).id for _ in range(4)]
    unspool.runs(store=tmp_path, limit=2)
    assert rows(tmp_path) == set(ids[2:])


def test_files_changed_or_removed_by_hand_are_noticed(tmp_path):
    changed, removed = support_run(tmp_path), support_run(tmp_path)
    unspool.runs(store=tmp_path)
    flip(changed.path, 400)
    os.utime(changed.path, (0, 0))
    removed.path.unlink()
    assert [run.status for run in unspool.runs(store=tmp_path)] == ["damaged"]
    assert removed.id not in rows(tmp_path)


@pytest.mark.parametrize(
    "spoil",
    [lambda data: b"junk" * 999, lambda data: data[:5000], lambda data: data.replace(b'{"id"', b'\xff"id"')],
    ids=["not a database", "cut short", "a bad row"],
)
def test_a_damaged_catalog_is_rebuilt(spoil, tmp_path):
    run = support_run(tmp_path)
    before = unspool.runs(store=tmp_path)
    (tmp_path / "catalog.sqlite").write_bytes(spoil((tmp_path / "catalog.sqlite").read_bytes()))
    assert unspool.runs(store=tmp_path) == unspool.runs(store=tmp_path) == before
    assert rows(tmp_path) == {run.id}


def test_a_catalog_that_cannot_be_opened_is_done_without(tmp_path):
    run = support_run(tmp_path)
    (tmp_path / "catalog.sqlite").mkdir()
    assert [each.id for each in unspool.runs(store=tmp_path)] == [run.id]


@pytest.mark.skipif(os.geteuid() == 0, reason="root can write anywhere")
@pytest.mark.parametrize("listed_before", [True, False])
def test_a_read_only_store(listed_before, tmp_path):
    support_run(tmp_path)
    if listed_before:
        unspool.runs(store=tmp_path)
        (tmp_path / "catalog.sqlite").chmod(0o400)
    support_run(tmp_path)
    tmp_path.chmod(0o500)
    try:
        assert [run.status for run in unspool.runs(store=tmp_path)] == ["ok", "ok"]
    finally:
        tmp_path.chmod(0o700)


def test_a_locked_catalog_stops_neither_listing_nor_deleting(tmp_path, monkeypatch):
    monkeypatch.setattr(catalog, "_PATIENCE", 0.01)
    run = support_run(tmp_path)
    unspool.runs(store=tmp_path)
    with closing(sqlite3.connect(tmp_path / "catalog.sqlite")) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert len(unspool.runs(store=tmp_path)) == 1
        assert (tmp_path / "catalog.sqlite").exists()
        unspool.delete(run.id, store=tmp_path)
        assert not (tmp_path / "catalog.sqlite").exists()


def test_a_run_deleted_during_a_listing_leaves_no_row(tmp_path):
    run = support_run(tmp_path)
    unspool.runs(store=tmp_path)
    with catalog.Catalog(Store(tmp_path)) as slow:
        slow.put("runs", run.id, catalog.stamp_of(run.path), "{}")
        unspool.delete(run.id, store=tmp_path)
    assert rows(tmp_path) == set()


def test_many_processes_list_at_once(tmp_path):
    ids = [support_run(tmp_path).id for _ in range(30)]
    command, environment = [sys.executable, "-m", "unspool", "runs", "--json"], os.environ | {"UNSPOOL_STORE": tmp_path}
    crowd = [subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) for _ in range(4)]
    for process in crowd:
        assert [run["id"] for run in json.loads(process.communicate()[0])] == ids[::-1]
    assert rows(tmp_path) == set(ids)
