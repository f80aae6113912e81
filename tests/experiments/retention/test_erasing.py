import shutil

import pytest

from builders import fork_of, recording, run_command
from support.ageing import aged, child_of, everything_in, tier
from support.exports import redacted_copy
from unspool.experiments.retention.erasing import erase
from unspool.experiments.retention.holding import hold, release_hold
from unspool.store.access_log import read_log
from unspool.store.files import locked
from unspool.store.folder import Store
from unspool.store.results import keep_result, kept_results

USER = "zebra-4471"
THEIRS = {"tags": {"user": USER}, "says": f"I am {USER}", "name": f"chat-{USER}"}


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "store"


def test_no_byte_of_the_user_is_left(store):
    other = aged(store, 1, tags={"user": "u2"})
    answering = aged(store, 1, says=f"Look up {USER}")

    def call_services(run):
        for linked in (answering, other):
            run.http(b"{}", headers=[["Unspool-Run-Id", linked.id]])

    run = aged(store, 1, **THEIRS, then=call_services)
    fork = aged(store, 0, says=USER, fork=fork_of(run, 1))
    child, later = aged(store, 0, says=USER, tags=child_of(fork)), aged(store, 0, says=USER)
    by_hand = aged(store, 0, name=USER)
    for each in (later, by_hand):
        run_command(store, "tag", each.id, f"user={USER}")
    run_command(store, "runs")
    by_hand.path.unlink()
    divergence = {"run": run.id, "step": "2", "cause": "code", "summary": f"GET shop.test/{USER}"}
    texts = {"unreplayable": {fork.id: USER, other.id: "stays"}, "gaps": {USER: f"not captured in {run.id}"}}
    keep_result(Store(store), "metrics", {"replayed": 3, "divergences": [divergence], **texts})
    (store / "running" / f"{child.id}.job").mkdir()
    (store / "runs" / ".importing-x").mkdir()
    for name in (f"running/{child.id}.job/job", "runs/.importing-x/draft", f"runs/{run.id}.spool.rewriting"):
        (store / name).write_text(USER)

    erased = erase(USER, store=store)
    assert erased.ok
    assert set(erased.runs) == {each.id for each in (run, fork, child, later, answering)}
    assert "zebra" not in everything_in(store)
    assert Store(store).ids() == [other.id]
    (result,) = kept_results(Store(store), "metrics")
    assert (result["replayed"], result["unreplayable"][other.id]) == (3, "stays")
    (entry,) = read_log(Store(store)).entries
    assert (entry["action"], entry["runs"], entry["details"]["subject"]) == ("erase", [*erased.runs], erased.subject)


def test_the_draft_of_a_killed_upload_goes_and_that_of_a_live_one_stays(store):
    aged(store, 1, **THEIRS)
    killed, live = (store / "runs" / f".uploading-{name}" for name in ("killed", "live"))
    for draft in (killed, live):
        draft.write_text(USER)
    with locked(live):
        assert erase(USER, store=store).ok
    assert (killed.exists(), live.exists()) == (False, True)


def test_the_hash_depends_on_the_user_and_the_store(store, tmp_path):
    aged(store, 0), aged(tmp_path / "other", 0)
    asked = [("a", store), ("a", store), ("b", store), ("a", tmp_path / "other")]
    first, same, *others = (erase(user, store=where, dry_run=True).subject for user, where in asked)
    assert first == same
    assert first not in others


def test_what_had_to_stay_is_reported_and_found_again_without_its_parent(store):
    run = aged(store, 1, **THEIRS)
    held = aged(store, 0, fork=fork_of(run, 1))
    hold(held.id, reason="case 7", store=store)
    with recording(store, fork=fork_of(run, 1)) as running:
        result = run_command(store, "erase", USER, "--yes", "--json")
    assert (result.status, list(result.json["runs"])) == (1, [run.id])
    assert result.json["left"] == {held.id: "it is under the legal hold h1", running.id: "it is being recorded"}
    release_hold("h1", store=store)
    assert run_command(store, "erase", USER, "--yes").status == 0
    assert Store(store).ids() == []


def test_cases_unreadable_runs_and_mentions_are_reported(store, tmp_path):
    run, broken, mention = aged(store, 1, **THEIRS), aged(store, 1), aged(store, 1, says=f"Is {USER} in?")
    broken.path.write_bytes(b"junk")
    (tmp_path / "tests/cases/fix").mkdir(parents=True)
    shutil.copy(aged(store, 0, fork=fork_of(run, 1)).path, tmp_path / "tests/cases/fix/run.spool")
    shutil.copy(aged(store, 0).path, tmp_path / "tests/cases/fix/other.spool")
    result = run_command(store, "erase", USER, "--yes")
    assert result.status == 1
    assert "left tests/cases/fix/run.spool: it is a case" in result.err
    assert f"could not check {broken.id}" in result.err
    assert f"kept {mention.id}: it mentions the user" in result.err
    assert (tier(run), tier(mention)) == ("gone", "full")


def test_it_acts_only_when_told_to(store):
    run = aged(store, 1, tags={"session": "s1"})
    for options in ([], ["--yes", "--dry-run"]):
        result = run_command(store, "erase", "s1", "--tag", "session", *options)
        assert (result.status, tier(run)) == (1, "full")
        assert run.id in result.out
    assert "found no run" in run_command(store, "erase", "s1", "--yes").err
    run_command(store, "erase", " ", "--yes").assert_refused("no user's id")
    run_command(store, "erase", "s1", "--tag", "session=s1", "--yes").assert_refused("key alone")
    run_command(store / "typo", "erase", "s1", "--yes").assert_refused("holds no runs")
    assert run_command(store, "erase", "s1", "--tag", "session", "--yes").status == 0
    assert tier(run) == "gone"


def test_a_hold_or_a_fork_that_comes_after_the_plan_counts(store):
    held, run = aged(store, 1, **THEIRS), aged(store, 1, **THEIRS)

    def meanwhile(plan):
        aged(store, 0, fork=fork_of(run, 1))
        return hold(held.id, reason="case 7", store=store)

    assert list(erase(USER, confirm=meanwhile, store=store).left) == Store(store).ids() == [held.id]


def test_a_redacted_export_that_came_back_is_known_by_its_pseudonym(store):
    theirs, other = (aged(store, 1, tags={"user": f"{name}@example.org"}) for name in "ab")
    for run in (theirs, other):
        with redacted_copy(run.path, Store(store)) as copy:
            shutil.copy(copy, run.path)
    assert "a@example.org" not in everything_in(store)
    assert list(erase("a@example.org", store=store).runs) == [theirs.id]
