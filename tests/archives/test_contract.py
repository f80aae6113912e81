"""What every archive does: the folder's, that on PostgreSQL and S3, and each of them through a server."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

import unspool
from builders import CREATED, chat_answer, flip, fork_of, recording, support_run
from support.keys import Pair
from unspool.archives.backend import Viewer
from unspool.archives.grants import Right, digest_of
from unspool.archives.redacted import RedactedArchive
from unspool.archives.tokens import issue
from unspool.store import reprotect
from unspool.store.archive import ConflictError, LogQuery, Query
from unspool.store.folder import Store
from unspool.store.keys.keyring import holding, key_of
from unspool.store.reader import RunFile

EMAIL = "zoe.hart@mail.example.org"


def tags(**given):
    return {"type": "tags", "at": time.time(), "tags": given}


def found(archive, **query):
    return [line["id"] for line in archive.runs(Query(**query))]


@pytest.fixture
def made(tmp_path):
    """A folder in which runs are made, before they are uploaded."""
    return tmp_path / "made"


@pytest.fixture
def put(archive, made):
    def put(**header):
        archive.upload((run := support_run(made, **header)).path)
        return run

    return put


def test_a_run_comes_back_byte_for_byte_with_its_notes(archive, made, tmp_path):
    run, note = support_run(made), tags(team="blue")
    assert archive.version(run.id) is None
    assert archive.upload(run.path, [note]) is True
    assert archive.download(run.id, tmp_path / "back") == [note]
    assert (tmp_path / "back").read_bytes() == run.path.read_bytes()
    (line,) = archive.runs(Query())
    assert line | {"path": 0} == unspool.runs(store=made)[0].to_json() | {"path": 0, "tags": {"team": "blue"}}
    with pytest.raises(unspool.RunNotFoundError):
        archive.download("0" * 14, tmp_path / "none")


def test_an_upload_can_be_repeated_also_at_once_and_never_replaces_a_run(archive, made, tmp_path):
    run, note = support_run(made), tags(team="blue")
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(lambda _: archive.upload(run.path, [note]), range(4))) == 1
    other = type(run)(tmp_path / "other.spool", run.id, name="another")
    other.finish()
    other.writer.close()
    with pytest.raises(ConflictError):
        archive.upload(other.path, [tags(team="red")])
    assert (archive.download(run.id, tmp_path / "back"), found(archive)) == ([note], [run.id])
    assert (tmp_path / "back").read_bytes() == run.path.read_bytes()


def test_a_killed_run_is_taken_and_a_damaged_one_is_not(archive, made):
    killed, damaged = support_run(made, exit_status=None), support_run(made)
    killed.path.write_bytes(killed.path.read_bytes()[:-3])
    flip(damaged.path, 700)
    archive.upload(killed.path)
    with pytest.raises(unspool.RunFileError):
        archive.upload(damaged.path)
    assert [(line["id"], line["status"]) for line in archive.runs(Query())] == [(killed.id, "incomplete")]


def test_every_filter(archive, put, made):
    plain = put(name="plain", tags={"user": "u'1 \x00%"})
    failed = put(exit_status=1, created=CREATED + 100, tags={"user": "u2"}, fork=fork_of(plain, 2))
    with recording(made, name="plain") as other:
        other.model(chat_answer("The Quokka is out of stock."))
    archive.upload(other.path)
    archive.add_notes(failed.id, [{"type": "incident", "at": 1.0, "raised": 1.0}])
    later = datetime.fromtimestamp(CREATED + 100, UTC)
    for query, wanted in [
        ({}, [other, failed, plain]),
        ({"limit": 1}, [other]),
        ({"limit": None, "before": other.id}, [failed, plain]),
        ({"status": "failed"}, [failed]),
        ({"tags": {"user": None}}, [failed, plain]),
        ({"tags": {"user": "u'1 \x00%"}}, [plain]),
        ({"since": later}, [failed]),
        ({"until": later}, [other, plain]),
        ({"model": "SMALL"}, [other, failed, plain]),
        ({"model": "%"}, []),
        ({"tool": "lookup"}, [failed, plain]),
        ({"text": "quokka is"}, [other]),
        ({"text": "wombat"}, []),
        ({"words": "u2"}, [failed]),
        ({"words": plain.id}, [plain]),
        ({"name": "plain"}, [other, plain]),
        ({"parent": plain.id}, [failed]),
        ({"noted": "incident"}, [failed]),
    ]:
        assert found(archive, **query) == [run.id for run in wanted], query
    assert found(archive, used=["small"]) == [run.id for run in unspool.runs(used="small", store=made)]
    assert [archive.find(each)[0] for each in ("latest", "plain", failed.id, plain.id[:-1])] == [
        other.id,
        other.id,
        failed.id,
        plain.id,
    ]
    for unknown in ("nothing", "", "../runs", "a\x00b", plain.id[:3]):
        with pytest.raises(unspool.RunNotFoundError):
            archive.find(unknown)


def test_notes_change_the_version_and_the_listing_once(archive, put, tmp_path):
    run, first, second = put(tags={"stage": "new"}), tags(stage="seen", by="me"), tags(by=None)
    before = archive.version(run.id)
    for notes in ([first], [first, second], [first]):
        archive.add_notes(run.id, notes)
    assert archive.version(run.id) != before
    assert archive.download(run.id, tmp_path / "back") == [first, second]
    assert (found(archive, tags={"stage": "new"}), archive.runs(Query())[0]["tags"]) == ([], {"stage": "seen"})
    with pytest.raises(unspool.RunNotFoundError):
        archive.add_notes("0" * 14, [first])


def test_a_mirror_shows_a_family_and_forgets_a_deleted_run(archive, put, tmp_path):
    parent = put(name="first")
    fork, _ = put(fork=fork_of(parent, 2)), put()
    mirror = Store(tmp_path / "mirror", archive)
    assert [each.id for each in unspool.branches(fork.id, store=mirror).branches] == [fork.id]
    assert unspool.tag("first", {"a": "b"}, store=mirror) == {"a": "b"}
    assert unspool.load("first", store=Store(tmp_path / "second", archive)).tags == {"a": "b"}
    archive.delete([fork.id])
    assert unspool.branches(parent.id, store=mirror).branches == []
    with pytest.raises(unspool.RunNotFoundError):
        unspool.load(fork.id, store=mirror)
    assert not mirror.has(fork.id)


def test_projects_and_scopes_keep_runs_apart(backend, project, made, tmp_path):
    everything = backend.archive(project, Viewer(name="all"))
    general, scoped = support_run(made), support_run(made, name="scoped", tags={"scope": "clinic"})
    for run in (general, scoped):
        everything.upload(run.path)
    everything.add_notes(scoped.id, [tags(scope=None)])
    outside = backend.archive(project, Viewer(name="some", scopes=["other"]))
    assert found(backend.archive(project, Viewer(name="some", scopes=["clinic"]))) == [scoped.id, general.id]
    assert (found(outside), found(outside, text="shipped"), outside.version(scoped.id)) == (
        [general.id],
        [general.id],
        None,
    )
    for call in (
        lambda: outside.download(scoped.id, tmp_path / "back"),
        lambda: outside.add_notes(scoped.id, [tags(a="b")]),
        lambda: outside.find("scoped"),
        lambda: outside.holds(scoped.id),
        lambda: outside.hold("why", [scoped.id], {}),
        lambda: outside.delete([scoped.id]),
    ):
        with pytest.raises(unspool.RunNotFoundError):
            call()
    elsewhere = backend.archive(f"{project}-2", Viewer(name="all"))
    assert (found(elsewhere), elsewhere.version(general.id), project in backend.projects()) == ([], None, True)


def test_an_encrypted_run_is_kept_unread_and_can_be_rewrapped(archive, made, tmp_path):
    run, pairs = support_run(made, name="secret"), [Pair(), Pair()]
    with holding(pairs[0].protection) as envelope, RunFile(run.path) as file:
        reprotect.encrypt(file, envelope)
        rewrapped = key_of(envelope).wrapped_for(pairs[1].protection)
    archive.upload(run.path)
    assert [(line["status"], line["name"], line["step_count"]) for line in archive.runs(Query())] == [
        ("locked", None, 3)
    ]
    with holding(pairs[1].protection) as alien, pytest.raises(unspool.UnspoolError, match="not the wrapped keys"):
        archive.rewrap(run.id, alien.encode())
    before = archive.version(run.id)
    archive.rewrap(run.id, rewrapped.encode())
    assert (archive.version(run.id) != before, archive.upload(run.path)) == (True, False)
    archive.download(run.id, tmp_path / "back")
    with RunFile(tmp_path / "back") as back, RunFile(run.path) as sent:
        assert (back.protection, back.verify()) == (pairs[1].protection, sent.verify())


def test_the_redacted_view_confirms_no_guess(backend, project, made, tmp_path):
    whole = backend.archive(project, Viewer(name="all"))
    with recording(made, name=f"for {EMAIL}", tags={"mail": EMAIL}) as run:
        run.model(chat_answer(f"Write to {EMAIL} about the quokka."))
    whole.upload(run.path, [tags(later=EMAIL), {"type": "incident", "at": 1.0, "raised": 1.0, "title": EMAIL}])
    while backend.catch_up():
        pass
    view = RedactedArchive(whole, tmp_path / "copies", whole.redactor, encrypted=False)
    (line,) = view.runs(Query(text="quokka"))
    pseudonym = line["tags"]["mail"]
    assert (line["tags"]["later"], line["name"], EMAIL in json.dumps(line)) == (pseudonym, f"for {pseudonym}", False)
    for guess in ({"text": EMAIL}, {"words": EMAIL}, {"tags": {"mail": EMAIL}}, {"name": f"for {EMAIL}"}):
        assert (found(whole, **guess), found(view, **guess)) == ([run.id], [])
    assert found(view, tags={"mail": pseudonym}) == [run.id]
    assert [each.title for each in unspool.incidents(store=view.mirror)] == [pseudonym]


def test_holds_outlast_delete_prune_and_erase(archive, put, tmp_path):
    (tmp_path / "unspool.toml").write_text(
        'retention = { full = "1d", redacted = "100y", failed = { redacted = "1d" } }'
    )
    old = {"created": time.time() - 3 * 86400}
    held, redacted = put(exit_status=1, tags={"user": EMAIL}, **old), put(tags={"user": EMAIL}, **old)
    fork, gone, fresh = (
        put(fork=fork_of(held, 2), exit_status=1, **old),
        put(exit_status=1, **old),
        put(created=time.time()),
    )
    hold = archive.hold("a case", [held.id], {})
    assert [each["id"] for each in (*archive.holds(), *archive.holds(fork.id), *archive.holds(gone.id))] == [
        hold["id"]
    ] * 2
    with pytest.raises(unspool.UnspoolError, match="legal hold"):
        archive.delete([fresh.id, fork.id])

    plan = archive.prune(dry_run=True)
    assert {each["id"]: each["action"] for each in plan["runs"]} == {redacted.id: "redact", gone.id: "delete"}
    assert (plan["done"], len(found(archive))) == (False, 5)
    assert archive.prune(dry_run=False)["kept"].keys() == {held.id, fork.id}
    assert found(archive) == [fresh.id, fork.id, redacted.id, held.id]
    assert (found(archive, tags={"user": EMAIL}), archive.upload(redacted.path)) == ([held.id], False)
    archive.download(redacted.id, tmp_path / "back.spool")
    assert unspool.load(tmp_path / "back.spool").redacted

    erased = archive.erase(EMAIL, "user", dry_run=False)
    assert (erased["runs"].keys(), erased["left"].keys()) == ({redacted.id}, {held.id, fork.id})
    assert archive.release_hold(hold["id"])["released"]
    assert (archive.holds(), len(archive.holds(released=True))) == ([], 1)
    assert archive.erase(EMAIL, "user", dry_run=False)["runs"].keys() == {held.id, fork.id}
    assert found(archive) == [fresh.id]
    log = archive.access(LogQuery(actions=["hold", "release", "delete", "redact", "erase"]))
    assert [each["action"] for each in log["entries"]] == ["hold", "delete", "redact", "erase", "release", "erase"]
    assert (log["intact"], EMAIL in json.dumps(log)) == (True, False)


def test_the_access_log_is_one_chain_for_all_writers(archive, put):
    run = put()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: archive.log("export", [run.id], {"format": "json"}), range(12)))
    log = archive.access(LogQuery(run=run.id, actions=["export"]))
    assert (len(log["entries"]), log["intact"], log["entries"][0]["user"][:9]) == (12, True, "the admin")
    assert archive.access(LogQuery(limit=1, head=log["head"]))["entries"] == log["entries"][-1:]
    assert not archive.access(LogQuery(head="0" * 64))["intact"]


def test_the_details_of_an_entry_can_have_any_names(archive, put):
    archive.log("export", [put().id], details := {"store": "a", "action": "b", "runs": "c"})
    (entry,) = archive.access(LogQuery(actions=["export"]))["entries"]
    assert entry["details"].items() >= details.items()


def test_results_are_kept_in_order(archive):
    results = [{"created": f"2026-03-0{day}T00:00:00+00:00", "warnings": []} for day in (1, 2, 3)]
    for result in results:
        archive.keep_result("metrics", result)
    assert (archive.results("metrics", 2), archive.results("metrics"), archive.results("canary")) == (
        results[1:],
        results,
        [],
    )


def test_a_back_end_keeps_tokens_and_a_schedule_and_can_be_reindexed(backend, project, made):
    grant, token = issue(
        backend, "host", Right(project=project, role="recorder"), "1h", operator := Viewer(name="operator")
    )
    assert (backend.grant_of(digest_of(token)).rights, backend.grant_of(digest_of("other"))) == (grant.rights, None)
    assert backend.grant_of(digest_of(token)).is_valid
    assert (backend.revoke(grant.id).is_valid, backend.grant_of(digest_of(token)).is_valid) == (False, False)
    assert (grant.id in [each.id for each in backend.grants()], backend.revoke("unknown")) == (True, None)
    assert [backend.is_due(project, 3600), backend.is_due(project, 3600), backend.is_due(project, 0)] == [
        True,
        False,
        True,
    ]

    archive = backend.archive(project, operator)
    archive.upload(support_run(made).path, [tags(a="b")])
    before = archive.runs(Query(tags={"a": "b"}))
    backend.check()
    assert backend.reindex()["problems"] == {}
    assert (archive.runs(Query(tags={"a": "b"})), len(before)) == (before, 1)
