"""The commands that do more against a server than read a run."""

import json

from support.audits import key_pair
from support.imports import incident, transcript
from support.keys import Pair
from support.spools import answer, held_in, refusal, spool_of, until, use
from unspool.store.archive import Query

AGENT = """
    import kit, os
    print(kit.ask("I am zoe@example.com"))
    if os.path.exists("crash"):
        os._exit(3)
    print(kit.ask("Goodbye"))
"""


def ids_on(team):
    return [run["id"] for run in team.archive("admin").runs(Query(limit=None))]


def test_branches_are_sent_but_not_trials_nor_a_viewers(world, team):
    (world.project / "crash").touch()
    world.record(AGENT, status=3)
    (world.project / "crash").unlink()
    resumed, asked = world.resume(), len(world.provider.requests)
    assert answer(world, "why", resumed.id, "--check", "false", "--max-forks", "1")
    assert len(world.provider.requests) > asked
    assert len(ids_on(team)) == 2
    use(world, team.url, team.token("engineer"), home="engineer")
    assert f"was resumed as {resumed.id}" in refusal(world, "resume", "first", "--yes")
    use(world, team.url, team.token("viewer"), home="viewer")
    assert "needs the role engineer or admin" in refusal(world, "resume", "first", "--yes")
    branch = world.fork(1, "--yes", run=resumed.id)
    assert "stays on your machine" in branch.stderr
    assert branch.id in world.unspool("branches", "first").stdout
    assert (len(ids_on(team)), held_in(spool_of(world), "outbox")) == (2, [])


def test_a_run_of_ours_that_comes_back_changed_is_foreign(world, team):
    world.assert_replays(world.record("print(1)"))
    with open(world.root / "served" / "runs" / f"{ids_on(team)[0]}.spool", "r+b") as file:
        file.truncate(file.seek(0, 2) - 1)
    assert "add --yes" in refusal(world, "replay", "first")


def test_a_trace_or_an_export_is_stored_once_whoever_imports_it(world, team):
    world.write(json.dumps(transcript()), "named.json")
    world.write(json.dumps(incident(started_at="2026-03-01T14:30:00Z")), "dated.json")
    world.record("print(1)")
    assert world.unspool("export", "first", "-o", "first.spool").returncode == 0
    files = ("named.json", "dated.json", "first.spool")
    runs = answer(world, "import", *files)["runs"]
    use(world, team.url, team.token("engineer"), home="engineer")
    assert answer(world, "import", *files)["already_there"] == runs
    assert sorted(ids_on(team)) == sorted(runs)
    team.archive("admin").delete(runs)
    assert answer(world, "import", *files)["already_there"] == []
    assert len(ids_on(team)) == 3


def test_removal_shows_its_plan_and_clears_the_mirror(world, team, monkeypatch):
    world.write("print(1)")
    for name in ("erased", "deleted", "held", "pruned"):
        world.unspool("record", "--name", name, "--tag", f"user={name}", "--", "python", "agent.py")
    pruned, held, deleted, erased = ids_on(team)
    assert [world.show(run)["id"] for run in ("erased", "deleted")] == held_in(spool_of(world))
    assert team.url in world.unspool("hold", "held", "--reason", "case 1").stderr
    assert "legal hold" in refusal(world, "delete", "deleted", "held")
    plan = world.unspool("erase", "erased")
    assert erased in plan.stdout
    assert f"the plan for {team.url}" in plan.stderr
    assert len(ids_on(team)) == 4
    assert list(answer(world, "erase", "erased", "--yes")["runs"]) == [erased]
    assert answer(world, "delete", "deleted")["deleted"] == [deleted]
    assert held_in(spool_of(world)) == []

    world.write('retention = { full = "1s", redacted = "1s" }', "unspool.toml")
    monkeypatch.chdir(world.project)
    until(lambda: team.archive("admin").prune(dry_run=True)["runs"])
    assert pruned in world.unspool("prune").stdout
    assert len(ids_on(team)) == 2
    assert answer(world, "prune", "--yes")["done"]
    assert ids_on(team) == [held]
    assert [entry["action"] for entry in answer(world, "access", deleted[:-1])["entries"]][-1] == "delete"
    use(world, team.url, team.token("engineer"))
    assert "the role admin" in refusal(world, "delete", "held")


def test_an_auditor_gets_the_servers_packet_and_an_admin_can_make_one(world, team, monkeypatch):
    servers, own = key_pair(world.root, "server"), key_pair(world.root, "own")
    monkeypatch.setenv("UNSPOOL_SIGNING_KEY", str(servers.private))
    world.record(AGENT)
    assert answer(world, "audit", "first", "--key", str(own.private), "-o", "own.zip")["replay"] == "identical"
    assert answer(world, "access", "--action", "export")["entries"][0]["details"]["format"] == "audit"
    use(world, team.url, team.token("auditor"), home="auditor")
    assert answer(world, "audit", "first", "-o", "packet.zip")["replay"] == "not replayed"
    assert answer(world, "verify", "packet.zip", "--key", str(servers.public))["signed"]
    use(world, team.url, team.token("engineer"))
    assert "needs the role auditor or admin" in refusal(world, "audit", "first")


def test_keys_are_counted_and_rotated_on_the_server(world, team):
    old, new = Pair(), Pair()
    world.write(old.settings, "unspool.toml")
    world.record("print(1)")
    world.write(new.settings, "unspool.toml")
    world.env["UNSPOOL_PRIVATE_KEY"] = old.private + new.private
    assert answer(world, "keys", "rotate")["rewrapped"] == ids_on(team)
    assert {key["public"]: key["runs"] for key in answer(world, "keys", "list")} == {old.public: 0, new.public: 1}
    assert "never rewrites" in refusal(world, "keys", "rotate", "--encrypt")
    use(world, team.url, team.token("engineer"), home="engineer")
    world.env["UNSPOOL_PRIVATE_KEY"] = new.private
    assert world.show(ids_on(team)[0])["name"] == "first"
    assert "needs the role admin" in refusal(world, "keys", "rotate")
    assert ["cannot search" in world.unspool("runs", *more).stderr for more in (["--tag", "user"], [])] == [True, False]
