"""`unspool copy`."""

import json
import shutil

import pytest

import unspool
from support.imports import incident
from support.spools import answer, refusal
from support.team import postgres_store, team_on
from unspool.store.folder import Store


@pytest.fixture
def runs(world):
    """Three in the world's store, of which the first is tagged later and the second held."""
    lines = (json.dumps(incident(f"inc-{number}", input="I am zoe@example.com")) for number in range(3))
    runs = unspool.import_runs(world.write("\n".join(lines), "traces.jsonl"), store=world.store).runs
    unspool.tag(runs[0], {"kept": "yes"}, store=world.store)
    unspool.hold(runs[1], reason="case 1", store=world.store)
    return runs


def files_in(store):
    notes = {path.name: json.loads(path.read_text()) for path in store.glob("notes/*")}
    return {path.name: path.read_bytes() for path in store.glob("runs/*")}, notes


def test_runs_go_round_through_every_kind_of_store_unchanged(world, runs):
    postgres, back = postgres_store(), world.root / "back"
    world.env |= postgres
    database = postgres["UNSPOOL_STORE"]
    with team_on(world.root / "served") as team:
        world.env["UNSPOOL_TOKEN"] = team.token("admin", "shop")
        for source, target, *more in (
            (world.store, team.url),
            (team.url, database, "--to-project", "old"),
            (database, back, "--from-project", "old"),
        ):
            done = answer(world, "copy", str(source), str(target), *more)
            assert (done["copied"], len(done["holds"])) == (3, 1)
        again = answer(world, "copy", str(world.store), team.url)
    assert (again["copied"], again["already_there"], again["holds"]) == (0, 3, [])
    assert files_in(back) == files_in(world.store)
    assert [(hold.reason, hold.runs) for hold in unspool.holds(store=back)] == [("case 1", [runs[1]])]


def test_filters_names_and_runs_that_cannot_go(world, runs):
    source, target = str(world.store), world.root / "target"
    assert answer(world, "copy", source, str(target), "--tag", "kept")["copied"] == 1
    assert answer(world, "copy", source, str(target), runs[0], "latest")["copied"] == 1
    assert Store(target).ids() == [runs[2], runs[0]]
    shutil.copy(Store(target).path_of(runs[0]), Store(target).path_of(runs[1]))
    Store(source).path_of(runs[2]).write_bytes(b"no run")
    with Store(source).new_run() as (running, path):
        path.touch()
        done = answer(world, "copy", source, str(target), status=1)
    assert (done["already_there"], sorted(done["left"])) == (1, [runs[1], runs[2], running])
    assert answer(world, "access", "--action", "export")["entries"][0]["runs"] == [runs[0]]
    assert "there is no store" in refusal(world, "copy", "nowhere", source)
    assert "one or the other" in refusal(world, "copy", source, str(target), "latest", "--tag", "kept")


def test_roles_and_tokens(world, runs):
    with team_on(world.store) as source, team_on(world.root / "served") as target:
        world.env["UNSPOOL_TOKEN"] = source.token("viewer")
        assert "add --allow-redacted" in refusal(world, "copy", source.url, "copies")
        assert answer(world, "copy", source.url, "copies", "--allow-redacted")["copied"] == 3
        assert all(run.redacted for run in unspool.runs(store=world.project / "copies"))
        assert "UNSPOOL_TARGET_TOKEN" in refusal(world, "copy", source.url, target.url)
        world.env |= {"UNSPOOL_SOURCE_TOKEN": source.token("engineer"), "UNSPOOL_TARGET_TOKEN": target.token("viewer")}
        assert "needs the role recorder" in refusal(world, "copy", source.url, target.url)
        world.env["UNSPOOL_TARGET_TOKEN"] = target.token("recorder")
        done = answer(world, "copy", source.url, target.url, status=1)
    assert (done["copied"], list(done["unheld"])) == (3, [runs[1]])
