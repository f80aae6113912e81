"""Work that breaks off between the bucket and the database, and who finishes it."""

import pytest

from builders import support_run
from support.ageing import EMAIL, aged
from support.team import backend_on, postgres_store
from unspool import RunNotFoundError, load
from unspool.store.archive import Query, UnavailableError

NOTE = {"type": "tags", "at": 1.0, "tags": {"mail": EMAIL}}


@pytest.fixture
def break_off(bucket_class, monkeypatch):
    """Does the action, with the bucket going away at its `method`'s first call that `is_hit`, or just after it."""

    def break_off(action, method, is_hit=lambda given: given, after=False):
        original = getattr(bucket_class, method)

        def broken(self, given, *more):
            result = original(self, given, *more) if after or not is_hit(given) else None
            if is_hit(given):
                raise UnavailableError("gone")
            return result

        with monkeypatch.context() as patch:
            patch.setattr(bucket_class, method, broken)
            with pytest.raises(UnavailableError):
                action()

    return break_off


@pytest.mark.parametrize("ending", [".spool", ".notes"])
def test_a_repeated_upload_mends_one_that_broke_off(archive, made, objects, break_off, ending, tmp_path):
    run = support_run(made)
    break_off(lambda: archive.upload(run.path, [NOTE]), "create", lambda key: key.endswith(ending), after=True)
    assert archive.runs(Query()) == []
    assert archive.upload(run.path, [NOTE]) is True
    assert [line["tags"] for line in archive.runs(Query())] == [NOTE["tags"]]
    assert objects() == [f"{run.id}/1.notes", f"{run.id}/1.spool"]


@pytest.mark.parametrize("name", ["1.spool", "1.notes"])
def test_the_empty_object_of_a_write_that_was_cut_off_is_written_again(backend, archive, made, name, tmp_path):
    run = support_run(made)
    (folder := tmp_path / "bucket/projects/shop/runs" / run.id).mkdir(parents=True)
    (folder / name).touch()
    assert archive.upload(run.path, [NOTE]) is True
    (folder / "2.notes").touch()
    archive.add_notes(run.id, [later := NOTE | {"at": 2.0}])
    assert archive.download(run.id, tmp_path / "back") == [NOTE, later]
    assert (tmp_path / "back").read_bytes() == run.path.read_bytes()

    (folder / "2.notes").write_bytes(b"")  # this one was whole
    assert "damaged" in str(backend.reindex()["problems"])


def test_an_empty_secret_is_not_taken(store, tmp_path):
    (tmp_path / "bucket").mkdir()
    (secret := tmp_path / "bucket" / "secret").touch()
    with backend_on(store):
        assert len(secret.read_bytes()) == 64


def test_an_erasure_that_broke_off_is_finished_and_never_undone(backend, archive, made, objects, break_off):
    for finish in (backend.catch_up, backend.reindex):
        archive.upload((run := support_run(made, tags={"user": "u1"})).path, [NOTE])
        break_off(lambda: archive.erase("u1", "user", dry_run=False), "delete")
        assert (archive.version(run.id), len(objects())) == (None, 2)
        finish()
        assert (archive.version(run.id), objects()) == (None, [])
    with pytest.raises(RunNotFoundError):
        archive.add_notes(run.id, [NOTE])


@pytest.mark.parametrize("step", ["before the file", "before the old file goes", "with the database lost"])
def test_a_redaction_that_broke_off_leaves_no_original(archive, store, made, objects, break_off, step, tmp_path):
    (tmp_path / "unspool.toml").write_text('retention = { full = "1d", redacted = "1y" }')
    archive.upload((run := aged(made, 3)).path, [NOTE])
    where = ("create", lambda key: key.endswith(".spool")) if step == "before the file" else ("delete",)
    break_off(lambda: archive.prune(dry_run=False), *where)
    assert f"{run.id}/1.spool" in objects()
    if step == "with the database lost":
        with backend_on(store | {"UNSPOOL_STORE": postgres_store()["UNSPOOL_STORE"]}) as fresh:
            fresh.reindex()
    else:
        archive.prune(dry_run=False)
        assert archive.upload(run.path, [NOTE]) is False
    assert sorted(key.rpartition(".")[2] for key in objects()) == ["notes", "spool"]
    assert EMAIL not in str(archive.download(run.id, tmp_path / "back.spool"))
    assert load(tmp_path / "back.spool").redacted
