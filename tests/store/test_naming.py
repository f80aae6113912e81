import os
import shutil

import pytest

import unspool
from builders import RunBuilder, recording
from unspool.model.errors import RunNotFoundError
from unspool.store import ids, naming
from unspool.store.folder import Store


@pytest.fixture(autouse=True)
def few_are_many(monkeypatch):
    monkeypatch.setattr(naming, "_READ_DIRECTLY", 1)
    monkeypatch.setattr(ids, "_FIRST_FEW", 2)


@pytest.fixture
def read(monkeypatch):
    """The ids of the runs whose files were opened."""
    opened, original = [], naming.RunFile
    monkeypatch.setattr(naming, "RunFile", lambda path: opened.append(path.stem) or original(path))
    return opened


def named(store, *names):
    runs = []
    for name in names:
        with recording(store, name=name) as run:
            runs.append(run)
    return runs


def write_over(path, run_id, name):
    other = RunBuilder(path.with_name(".other"), run_id, name=name)
    other.writer.close()
    shutil.copyfile(other.path, path)
    other.path.unlink()


def on_disk(store):
    return b"".join(path.read_bytes() for path in store.glob("catalog.sqlite*"))


def test_ids_come_newest_first_whatever_else_lies_there(tmp_path):
    made = [run.id for run in named(tmp_path, *"abcd")]
    for name in ("zz.spool", "zzzzzzzzzzzzzz.spool.rewriting", ".hidden.spool", "0.spool"):
        (tmp_path / "runs" / name).touch()
        assert Store(tmp_path).ids()[:4] == made[::-1]
    assert Store(tmp_path).ids() == [*made[::-1], "zz", "0"]
    assert [Store(tmp_path).holds_more_than(count) for count in (5, 6)] == [True, False]
    assert Store(tmp_path).listed().beginning_with("zz.") == []


def test_a_name_is_found_again_without_reading_the_runs_between(tmp_path, read):
    oldest, *_, newest = named(tmp_path, "wanted", "a", None, "\ud83d", "b")
    assert Store(tmp_path).resolve("wanted") == oldest.path
    read.clear()
    assert Store(tmp_path).resolve("wanted") == oldest.path
    with pytest.raises(RunNotFoundError):
        Store(tmp_path).resolve("absent")
    assert read == [newest.id, oldest.id, newest.id]


def test_runs_that_come_and_go_by_hand_are_noticed(tmp_path):
    old, new, *_ = named(tmp_path, "wanted", "wanted", "a", "b")
    new.path.rename(tmp_path / "aside")
    assert Store(tmp_path).resolve("wanted") == old.path
    (tmp_path / "aside").rename(new.path)
    assert Store(tmp_path).resolve("wanted") == new.path
    new.path.unlink()
    assert Store(tmp_path).resolve("wanted") == old.path


def test_a_file_that_was_written_over_goes_by_its_new_name(tmp_path):
    old, *_ = named(tmp_path, "before", "a", "b")
    assert Store(tmp_path).resolve("before") == old.path
    write_over(old.path, old.id, "after")
    os.utime(old.path, (0, 0))
    assert Store(tmp_path).resolve("after") == old.path
    with pytest.raises(RunNotFoundError):
        Store(tmp_path).resolve("before")


def test_a_file_copied_in_under_another_name_is_read_every_time(tmp_path):
    named(tmp_path, "a", "b")
    write_over(first := tmp_path / "runs/bug-1.spool", "one", "wanted")
    write_over(second := tmp_path / "runs/bug-2.spool", "two", "other")
    assert Store(tmp_path).resolve("wanted") == first
    write_over(second, "three", "wanted")
    assert Store(tmp_path).resolve("wanted") == second


def test_no_name_outlives_its_run(tmp_path):
    deleted, by_hand, *_ = named(tmp_path, "zebra", "okapi", "a", "b", "c")
    with recording(tmp_path, tags={"user": "u-1"}):
        assert Store(tmp_path).resolve("zebra") == deleted.path
    assert b"zebra" in on_disk(tmp_path)
    unspool.delete("zebra", store=tmp_path)
    assert (b"zebra" in on_disk(tmp_path), b"okapi" in on_disk(tmp_path)) == (False, True)
    by_hand.path.unlink()
    named(tmp_path, "d", "e", "f")  # so that no count of rows gives it away
    unspool.erase("u-1", store=tmp_path)
    assert b"okapi" not in on_disk(tmp_path)


@pytest.mark.parametrize("spoil", [lambda path: path.write_bytes(b"junk" * 999), lambda path: path.mkdir()])
def test_a_name_is_found_without_a_catalog(tmp_path, spoil):
    oldest, *_ = named(tmp_path, "wanted", "a", "b")
    spoil(tmp_path / "catalog.sqlite")
    assert Store(tmp_path).resolve("wanted") == oldest.path
