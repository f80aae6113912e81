import time

import pytest

from builders import fork_of
from support.ageing import DAY, aged, child_of
from unspool.store.archive import LogQuery, Query


@pytest.fixture
def put(archive, made, tmp_path, monkeypatch):
    monkeypatch.setattr("unspool.archives.postgres.pruning._RUNS_A_BATCH", 2)
    (tmp_path / "unspool.toml").write_text('retention = { full = "5d", redacted = "5d", tags.long = { full = "20d" } }')

    def put(days, **header):
        archive.upload((run := aged(made, days, **header)).path)
        return run

    return put


def pruned(archive, dry_run=False):
    return {run["id"] for run in archive.prune(dry_run=dry_run)["runs"]}


def test_a_run_that_stays_is_fetched_again_only_when_something_changes(archive, put, fetched, tmp_path, monkeypatch):
    held, needed, long, open_case, due = put(9), put(9), put(9, tags={"long": ""}), put(9), put(9)
    child, fork = put(9, tags=child_of(needed)), put(1, fork=fork_of(needed, 1))
    hold = archive.hold("a case", [held.id], {})
    archive.add_notes(open_case.id, [{"type": "incident", "at": 1.0, "raised": 1.0}])
    assert pruned(archive, dry_run=True) == pruned(archive) == {due.id}

    fetched.clear()
    assert archive.prune(dry_run=False)["kept"].keys() == {held.id, needed.id, child.id, open_case.id}
    assert fetched == []

    archive.release_hold(hold["id"])
    assert pruned(archive) == {held.id}
    archive.delete([fork.id])
    assert pruned(archive) == {needed.id, child.id}
    archive.add_notes(open_case.id, [{"type": "incident", "at": 2.0, "closed": 2.0}])
    assert pruned(archive) == {open_case.id}
    later = time.time() + 12 * DAY
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: later)
        assert pruned(archive, dry_run=True) == {long.id}
    longer = put(9, tags={"long": ""})
    assert pruned(archive) == set()
    (tmp_path / "unspool.toml").write_text('retention = { full = "5d", redacted = "5d" }')
    assert (pruned(archive), archive.runs(Query())) == ({long.id, longer.id}, [])


def test_a_hold_or_a_tag_that_comes_while_a_batch_is_fetched_counts(archive, put, bucket_class, monkeypatch):
    held, tagged, fetch = put(9), put(9), bucket_class.fetch

    def fetch_and_meddle(*arguments):
        monkeypatch.setattr(bucket_class, "fetch", fetch)
        archive.hold("a case", [held.id], {})
        archive.add_notes(tagged.id, [{"type": "tags", "at": 1.0, "tags": {"long": ""}}])
        return fetch(*arguments)

    monkeypatch.setattr(bucket_class, "fetch", fetch_and_meddle)
    assert (pruned(archive), len(archive.runs(Query()))) == (set(), 2)


def test_results_lose_their_words_about_a_deleted_run_and_a_changed_log_shows(archive, put, sql):
    gone, stays = put(9), put(1)
    archive.keep_result("metrics", {"warnings": [f"{gone.id} asked for a lamp", f"{stays.id} was slow"]})
    assert pruned(archive) == {gone.id}
    assert archive.results("metrics") == [{"warnings": [f"{stays.id} was slow"]}]
    sql(f"UPDATE access SET line = replace(line, '{gone.id}', '{stays.id}')")
    assert archive.access(LogQuery(actions=["hold"]))["problems"] == ["entry 1 (line 1) was changed"]
