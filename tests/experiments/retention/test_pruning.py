import json

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

import builders
from builders import flip, fork_of, recording, run_command
from support.ageing import EMAIL, RULES, aged, child_of, everything_in, tier
from unspool.analysis.incidents import change_incident, incident_of
from unspool.experiments.retention import redacting
from unspool.experiments.retention.erasing import erase
from unspool.experiments.retention.holding import hold
from unspool.experiments.retention.pruning import prune
from unspool.model.errors import UnspoolError
from unspool.store.access_log import read_log
from unspool.store.folder import Store
from unspool.store.keys.data_key import Protection
from unspool.store.notes import add_note, notes
from unspool.store.reader import RunFile
from unspool.store.results import keep_result
from unspool.store.writer import RunWriter


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "store"


def digest(run):
    with RunFile(run.path) as file:
        return file.verify().digest


def test_each_mark_is_found_where_the_product_puts_it(store):
    def ask(run):
        run.outcome(step := run.begin("human", "refund", request={"approval": True}), "result", value="escalate")
        run.end(step)

    marked = {
        "failed": [aged(store, 400, exit_status=1), aged(store, 400, exit_status=None)],
        "escalated": [aged(store, 400, then=ask), aged(store, 400, then=lambda run: run.annotate("escalation", "2"))],
        "flagged": [aged(store, 400, tags={"flagged": "thumbs down"})],
        "incident": [tagged := aged(store, 400), reported := aged(store, 400)],
    }
    plain = aged(store, 400)
    run_command(store, "tag", tagged.id, "incident=4711")
    change_incident(Store(store), reported.id, raised=1, closed=2)
    for mark, runs in marked.items():
        plan = prune(retention=RULES | {mark: {"redacted": "7y"}}, dry_run=True, store=store)
        assert {run.id: run.rule for run in plan.runs if run.action == "redact"} == {run.id: mark for run in runs}
        assert plain.id in [run.id for run in plan.runs if run.action == "delete"]


def test_the_redacted_tier_covers_what_lies_beside_the_run(store):
    run = aged(store, 40, name=f"for {EMAIL}", tags={"customer": EMAIL})
    run_command(store, "tag", run.id, f"copy={EMAIL}")
    change_incident(Store(store), run.id, raised=1, closed=2, title=f"Refund to {EMAIL}", step=1)
    add_note(Store(store), run.id, "signature", {"digest": (original := digest(run))}, clear=True)
    keep_result(Store(store), "canary", {"unreplayable": {run.id: f"no file {EMAIL}"}})
    run_command(store, "runs")
    assert EMAIL in (store / "catalog.sqlite").read_text("latin-1")

    assert [each.id for each in prune(retention=RULES, store=store).runs] == [run.id]
    assert tier(run) == "redacted"
    assert "lovelace" not in everything_in(store)
    incident = incident_of(Store(store), run.id)
    assert (incident.status, incident.step, incident.title.startswith("Refund to ")) == ("closed", 1, True)
    assert [note["digest"] for note in notes(Store(store), run.id, "signature")] == [original]
    (note,) = notes(Store(store), run.id, "redacted")
    assert (note["original"], note["digest"]) == (original, digest(run))
    assert [(each["action"], each["runs"]) for each in read_log(Store(store)).entries] == [("redact", [run.id])]
    assert prune(retention=RULES, store=store).runs == []


def test_rules_holds_and_erase_know_a_redacted_copy_by_its_old_tags(store):
    ruled, held, erased, plain = (aged(store, 40, tags={"user": f"{name}@example.org"}) for name in "abcd")
    child = aged(store, 40, tags=child_of(erased))
    fork = aged(store, 40, fork=fork_of(child, 1))
    prune(retention=RULES, store=store)
    assert "c@example.org" not in everything_in(store)
    assert set(erase("c@example.org", store=store).runs) == {erased.id, child.id, fork.id}
    hold(tags={"user": "b@example.org"}, reason="case 7", store=store)
    prune(retention={"full": "1d", "redacted": "1d", "tags": {"user=a@example.org": {"redacted": "1y"}}}, store=store)
    assert [tier(run) for run in (ruled, held, plain)] == ["redacted", "redacted", "gone"]


def test_a_run_stays_while_another_needs_it(store):
    top = aged(store, 400)
    child, middle = aged(store, 400, tags=child_of(top)), aged(store, 400, fork=fork_of(top, 1))
    sibling, young = aged(store, 400, fork=fork_of(top, 1)), aged(store, 1, fork=fork_of(middle, 1))
    killed = aged(store, 400, exit_status=1)
    resumed = aged(store, 400, fork=fork_of(killed, 1, kind="resume"))
    result = prune(retention=RULES | {"failed": {"redacted": "7y"}}, store=store)
    assert [tier(run) for run in (top, child, middle, young, sibling)] == ["full"] * 4 + ["gone"]
    assert [tier(run) for run in (killed, resumed)] == ["redacted"] * 2
    assert result.kept == {
        top.id: f"its fork {middle.id} stays",
        child.id: f"its parent {top.id} stays",
        middle.id: f"its fork {young.id} stays",
    }


def test_what_it_may_not_touch_or_cannot_judge_is_left_and_named(store):
    held, unexplained, unsealed = aged(store, 400), aged(store, 400), aged(store, 400, exit_status=None)
    damaged, newer, notes_lost, due = (aged(store, 400) for _ in range(4))
    hold(held.id, reason="case 7", store=store)
    change_incident(Store(store), unexplained.id, raised=1)
    unsealed.path.touch()
    flip(damaged.path, damaged.path.stat().st_size // 2)
    flip(newer.path, 9)
    (store / "notes" / f"{notes_lost.id}.jsonl").mkdir()
    with recording(store) as running:
        result = prune(retention={"full": "0s", "redacted": "0s"}, store=store)
    assert [run.id for run in result.runs] == [due.id]
    assert len(Store(store).ids()) == 7
    reasons = result.kept | result.problems
    for run, word in [(held, "h1"), (unexplained, "incident"), (unsealed, "no seal"), (running, "being recorded")]:
        assert word in result.kept[run.id]
    for run, word in [(damaged, "damaged"), (newer, "upgrade"), (notes_lost, ".jsonl")]:
        assert word in result.problems[run.id]
    assert len(reasons) == 7


def test_damaged_holds_stop_it(store):
    run = aged(store, 400)
    hold(run.id, reason="case 7", store=store)
    flip(store / "holds" / "holds.jsonl", 40)
    with pytest.raises(UnspoolError, match="is damaged"):
        prune(retention=RULES, store=store)
    assert tier(run) == "full"


@pytest.mark.parametrize("days", [40, 400])
def test_each_run_is_judged_again_after_the_plan(store, days):
    held, tagged, reported, forked, due = (aged(store, days) for _ in range(5))

    def meanwhile(plan):
        assert len(plan.runs) == 5
        hold(held.id, reason="case 7", store=store)
        run_command(store, "tag", tagged.id, "flagged")
        change_incident(Store(store), reported.id, raised=1)
        aged(store, 0, fork=fork_of(forked, 1))
        return aged(store, days)  # which nobody has agreed to

    result = prune(retention=RULES | {"flagged": {"full": "2y"}}, confirm=meanwhile, store=store)
    assert [run.id for run in result.runs] == [due.id]
    assert set(result.kept) == {run.id for run in (held, tagged, reported, forked)}
    assert all(tier(run) == "full" for run in (held, tagged, reported, forked))


def test_a_fork_that_begins_while_the_copy_is_written_counts(store, monkeypatch):
    run, write = aged(store, 40), redacting.write_redacted
    monkeypatch.setattr(redacting, "write_redacted", lambda *all: (write(*all), aged(store, 0, fork=fork_of(run, 1))))
    assert "its fork" in prune(retention=RULES, store=store).kept[run.id]
    assert tier(run) == "full"
    assert len(list((store / "runs").iterdir())) == 2


def test_an_encrypted_run_needs_its_key_and_stays_encrypted(store, monkeypatch):
    key, create = X25519PrivateKey.generate(), RunWriter.create
    with monkeypatch.context() as patch:
        protection = Protection((key.public_key().public_bytes_raw(),))
        patch.setattr(builders.RunWriter, "create", lambda path: create(path, protection))
        young, old, older = (aged(store, days, tags={"user": EMAIL}) for days in (1, 40, 400))
    locked = prune(retention=RULES, store=store)
    assert (locked.runs, set(locked.problems)) == ([], {old.id, older.id})
    assert set(erase(EMAIL, store=store).unchecked) == {young.id, old.id, older.id}

    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    monkeypatch.setenv("UNSPOOL_PRIVATE_KEY", pem.decode())
    change_incident(Store(store), old.id, raised=1, closed=2, title="Wrong refund")
    assert prune(retention=RULES, store=store).ok
    assert [tier(run) for run in (young, old, older)] == ["full", "redacted", "gone"]
    with RunFile(old.path) as file:
        assert file.protection == protection
    assert incident_of(Store(store), old.id).title == "Wrong refund"
    assert "refund" not in (store / "notes" / f"{old.id}.jsonl").read_text()
    assert set(erase(EMAIL, store=store).runs) == {young.id, old.id}


def test_the_command_shows_its_plan_and_acts_only_when_told_to(store, tmp_path, monkeypatch):
    young, old, older = (aged(store, days) for days in (1, 40, 400))
    run_command(store, "prune", "--yes").assert_refused("no retention rules", 'full = "30d"')
    (tmp_path / "unspool.toml").write_text(
        "[retention]\n" + "\n".join(f"{k} = {json.dumps(v)}" for k, v in RULES.items())
    )
    size, before = older.path.stat().st_size, everything_in(store)

    shown = run_command(store, "prune")
    assert [line.split()[:2] for line in shown.out.splitlines()[1:]] == [["delete", older.id], ["redact", old.id]]
    assert f"delete 1 run, which frees {size / 1000:.1f} KB" in shown.err or f"frees {size} bytes" in shown.err
    assert "add --yes" in shown.err
    plan = run_command(store, "prune", "--yes", "--dry-run", "--json").json
    assert (plan["done"], plan["freed"], len(plan["runs"])) == (False, size, 2)
    monkeypatch.setattr("unspool.cli.options.in_a_terminal", lambda: True)
    monkeypatch.setattr("click.confirm", lambda *_, **__: False)
    run_command(store, "prune")
    assert everything_in(store) == before

    monkeypatch.setattr("click.confirm", lambda *_, **__: True)
    assert "deleted 1 run and redacted 1 run" in run_command(store, "prune").err
    assert [tier(run) for run in (young, old, older)] == ["full", "redacted", "gone"]
    old.path.write_bytes(b"junk")
    assert run_command(store, "prune", "--yes").status == 1


def test_a_case_and_a_fork_still_work_once_their_relatives_are_pruned(world):
    world.write('[retention]\nfull = "0s"\nredacted = "0s"\nflagged = { full = "forever" }', "unspool.toml")
    world.record("import unspool\nprint(unspool.tool(lambda: 'shipped')())")
    for command in (
        ("promote", "first"),
        ("fork", "first", "--at", "1", "--result", '"lost"', "--name", "tried"),
        ("tag", "tried", "flagged"),
        ("prune", "--yes"),
    ):
        assert (result := world.unspool(*command)).returncode == 0, result.stderr
    assert world.unspool("diff", "first", "tried", "--json").stdout.count("lost")
    world.unspool("tag", "tried", "--remove", "flagged")
    assert "deleted 2 runs" in world.unspool("prune", "--yes").stderr
    assert world.unspool("test").returncode == 0
