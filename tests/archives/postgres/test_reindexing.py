import pytest

from builders import flip, support_run
from support.ageing import EMAIL, aged
from support.team import OPERATOR, Team, backend_on, postgres_store, services
from unspool import UnspoolError
from unspool.archives.grants import digest_of
from unspool.store.archive import LogQuery, Query


def test_an_empty_database_gets_runs_notes_and_holds_from_the_bucket(archive, store, made, tmp_path):
    (tmp_path / "unspool.toml").write_text('retention = { full = "2d", redacted = "1y" }')
    redacted, held, erased = aged(made, 3, tags={"user": EMAIL}), aged(made, 1), aged(made, 1, tags={"user": "u1"})
    for run in (redacted, held, erased):
        archive.upload(run.path, [{"type": "tags", "at": 1.0, "tags": {"team": "blue"}}])
    archive.hold("a case", [held.id], {})
    archive.prune(dry_run=False)
    archive.erase("u1", "user", dry_run=False)
    with backend_on(store | {"UNSPOOL_STORE": postgres_store()["UNSPOOL_STORE"]}) as backend:
        fresh, seen = backend.archive("shop", OPERATOR), []
        with pytest.raises(UnspoolError, match="unspool reindex"):
            fresh.erase(EMAIL, "user", dry_run=False)
        assert (backend.reindex(seen.append), seen) == ({"runs": 2, "problems": {}}, [1, 2])
        assert (fresh.runs(Query(tags={"team": "blue"})), fresh.holds()) == (archive.runs(Query()), archive.holds())
        with pytest.raises(UnspoolError, match="legal hold"):
            fresh.delete([held.id])
        assert list(fresh.erase(EMAIL, "user", dry_run=False)["runs"]) == [redacted.id]


def test_a_run_that_is_deleted_during_a_reindex_stays_away(backend, archive, made, sql, tmp_path, monkeypatch):
    from unspool.archives.postgres import reindexing

    gone, damaged, pages = support_run(made), support_run(made), reindexing._in_the_index
    for run in (gone, damaged):
        archive.upload(run.path)
    flip(tmp_path / f"bucket/projects/shop/runs/{damaged.id}/1.spool", 700)

    def listed_and_then_deleted(services):
        listed = list(pages(services))
        sql("UPDATE facts SET value = '' WHERE name = 'incomplete'")  # as for a deletion that is under way already
        archive.delete([gone.id])
        yield from listed

    monkeypatch.setattr(reindexing, "_in_the_index", listed_and_then_deleted)
    ((file, problem),) = backend.reindex()["problems"].items()
    assert (archive.version(gone.id), damaged.id in file, "damaged" in problem) == (None, True, True)


def test_a_dump_and_a_reindex_restore_a_lost_database(backend, archive, store, made, tmp_path):
    """The steps of docs/deployment.md."""
    postgres, token = services()[0], Team(backend, "").token("viewer", "shop")
    kept, deleted, later = (support_run(made) for _ in range(3))
    for run in (kept, deleted):
        archive.upload(run.path)
    postgres.run("pg_dump", "--format=custom", f"--file={tmp_path}/dump", store["UNSPOOL_STORE"])
    archive.delete([deleted.id])
    archive.upload(later.path)
    restored = store | {"UNSPOOL_STORE": postgres.new_database()}
    postgres.run("pg_restore", "--no-owner", f"--dbname={restored['UNSPOOL_STORE']}", f"{tmp_path}/dump")
    with backend_on(restored) as again:
        assert again.reindex() == {"runs": 2, "problems": {}}
        fresh = again.archive("shop", OPERATOR)
        assert [line["id"] for line in fresh.runs(Query(text="shipped"))] == [later.id, kept.id]
        log = fresh.access(LogQuery())
        assert (again.grant_of(digest_of(token)).is_valid, log["intact"], log["total"]) == (True, True, 1)
