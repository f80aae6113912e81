import shutil
import sys
from datetime import UTC, datetime, timedelta

import pytest
from prometheus_client.parser import text_string_to_metric_families

import unspool
from builders import CREATED, flip, fork_of, recording, run_command, support_run
from unspool.analysis.incidents import change_incident
from unspool.store.folder import Store

# Of the model and three tools, only refund is never called.
UNCHANGED = {
    "replay_fidelity": 1,
    "prompt_drift": 0,
    "tool_interface_drift": 0,
    "nondeterministic_steps": 0,
    "fixture_coverage": 3 / 4,
    "time_to_explain": None,
}
SECRET = "T0kenInThePath9f8e7d"


def values(result):
    return {name: getattr(result, name) for name in UNCHANGED}


def test_unchanged_code_and_the_median_time_to_explain(shop):
    raised = datetime.fromtimestamp(CREATED, UTC)
    for name, minutes in {"order-1": 10, "order-2": 600, "bill": 30, "hello": None}.items():
        explained = minutes and raised + timedelta(minutes=minutes)
        change_incident(Store(), shop.ids[name], raised=raised, explained=explained)
    change_incident(Store(), "not-selected", raised=raised, explained=raised)
    result = unspool.metrics()
    assert values(result) == UNCHANGED | {"time_to_explain": 1800}
    assert (result.ok, result.replayed, result.explained_incidents, result.open_incidents) == (True, 4, 3, 1)
    assert list(result.gaps) == ["tool refund"]
    assert shop.server.requests == []


def test_each_drift_is_counted_where_it_arose_also_behind_another(shop):
    shop.edit("You track orders.", "You track parcels.")
    shop.edit(
        '    return {"type": "function"',
        "    if name == 'invoice' or (number == '2' and len(messages) > 2 and name == 'refund'):\n"
        "        fields['year'] = {'type': 'integer'}\n"
        '    return {"type": "function"',
    )
    result = unspool.metrics()
    assert values(result) == UNCHANGED | {
        "replay_fidelity": 1 / 4,
        "prompt_drift": 2 / 4,
        "tool_interface_drift": 2 / 4,
    }
    assert shop.places(result) == [
        ("bill", "1", "tool schema"),
        ("order-1", "1", "prompt"),
        ("order-2", "1", "prompt"),
        ("order-2", "3", "tool schema"),
    ]
    assert "the schema of invoice changed (year is new)" in str(result.divergences)
    assert b"parcels" not in shop.stored()


def test_a_prompt_in_a_file_is_todays(shop):
    shop.edit("greet", "insult", "voice.txt")
    assert shop.places(unspool.metrics("hello")) == [("hello", "1", "prompt")]


def test_nondeterministic_steps_are_no_drift(shop):
    shop.edit('{"role": "user", "content": number}', '{"role": "user", "content": number + noise()}')
    shop.edit("json.dumps(result)", "json.dumps(result) + noise()")
    shop.edit("def schema", "def noise():\n    return os.urandom(8).hex() * (number == '1')\n\n\ndef schema")
    result = unspool.metrics(["order-1", "order-2"])
    assert result.nondeterministic == {shop.ids["order-1"]: ["1", "3"]}
    assert (result.nondeterministic_steps, result.replay_fidelity, result.prompt_drift) == (2, 1 / 2, 0)


def test_a_new_tool_and_an_unrecorded_call_are_gaps(shop):
    shop.edit('["invoice"]', '["invoice", "dispute"]')
    shop.edit('print(reply["content"])', 'post("/audit", 1)')
    result = unspool.metrics("bill")
    assert list(result.gaps) == [f"host {shop.server.address}", "tool dispute"]
    assert result.fixture_coverage == 2 / 4
    assert shop.places(result) == [("bill", "1", "tool schema"), ("bill", "4", "code")]
    assert shop.server.requests == []


def test_an_added_model_call_is_no_prompt_drift(shop):
    extra = 'post("/v1/chat/completions", {"model": "steady", "messages": [{"role": "user", "content": "Safe?"}]})'
    shop.edit("while True:", f"{extra}\nwhile True:")
    result = unspool.metrics("bill")
    assert (result.replay_fidelity, result.prompt_drift, result.tool_interface_drift) == (0, 0, 0)


def test_runs_that_cannot_be_replayed_are_named_and_do_not_pass(shop):
    path = Store().path_of(shop.ids["bill"])
    flip(path, path.stat().st_size // 2)
    foreign = support_run(shop.store)
    result = unspool.metrics(["hello", "bill", foreign.id])
    assert (result.ok, result.missed, result.replayed, result.replay_fidelity) == (False, ["unreplayable"], 1, 1)
    assert "not recorded in this store" in result.unreplayable[foreign.id]
    assert shop.ids["bill"] in result.unreplayable
    (shop.project / "agent.py").unlink()
    gone = unspool.metrics("hello", objectives={"unreplayable": 5})
    assert (gone.ok, gone.replay_fidelity) == (False, None)
    assert "agent.py is neither" in gone.unreplayable[shop.ids["hello"]]


def test_the_limit_counts_recordings_and_what_is_left_out_is_said(shop):
    parent = support_run(shop.store, tags={"topic": "other"})
    for _ in range(5):
        support_run(shop.store, fork=fork_of(parent, 1), tags={"topic": "greeting"})
    support_run(shop.store, imported={"format": "otlp"}, tags={"topic": "greeting"})
    with recording(shop.store, tags={"topic": "greeting"}):
        done = shop.command("metrics", "--tag", "topic=greeting", "--limit", "1", "--json")
    assert (done.status, done.json["replayed"]) == (0, 1)
    assert done.json["left_out"] == {"running": 1, "imported": 1, "forked": 5}
    assert "5 forked" in done.err


def test_objectives_history_and_prometheus(shop):
    (shop.project / "unspool.toml").write_text("[objectives]\nreplay-fidelity = 1\ntime_to_explain = 60\n")
    table = shop.command("metrics", "hello", "--label", "nightly")
    assert table.status == 0
    assert "replay fidelity rate 100% at least 100% met" in " ".join(table.out.split())
    shop.edit("print(", "print('>', ")
    done = shop.command("metrics", "hello", "--prometheus")
    assert (done.status, done.err) == (1, "unspool: objectives missed: replay_fidelity\n")
    families = text_string_to_metric_families(done.out)
    samples = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
    assert samples["unspool_replay_fidelity_ratio",] == samples["unspool_objective_met", "replay_fidelity"] == 0
    assert samples["unspool_fixture_coverage_ratio",] == samples["unspool_runs", "replayed"] == 1
    assert ("unspool_time_to_explain_seconds",) not in samples
    with (shop.store / "results" / "metrics.jsonl").open("a") as file:
        file.write('{"type": "metrics", "result": {}}\n{"type": "metrics", "res')
    kept = shop.command("metrics", "--history", "--json").json
    assert [each.get("replay_fidelity") for each in kept] == [1, 0, None]
    assert kept[1]["objectives"] == {"unreplayable": 0, "replay_fidelity": 1, "time_to_explain": 60}
    assert len(shop.command("metrics", "--history", "--json", "--label", "nightly").json) == 1
    assert "missed replay_fidelity" in shop.command("metrics", "--history").out


@pytest.mark.parametrize(
    ("url", "failure"),
    [
        ("http://me:pass@{}/hook/" + SECRET, None),
        ("http://{}/broken/" + SECRET, "status 500"),
        ("http://{}/a b/" + SECRET, "not told"),
        ("file:///" + SECRET, "no http or https URL"),
        ("", "not set"),
    ],
)
def test_a_webhook_is_told_and_its_url_goes_nowhere(shop, monkeypatch, url, failure):
    (shop.project / "unspool.toml").write_text('[objectives]\nwebhook_env = "ALERT_URL"\n')
    monkeypatch.setenv("ALERT_URL", url.format(shop.server.address))
    result = unspool.metrics(support_run(shop.store).id)
    assert result.missed == ["unreplayable"]
    assert SECRET not in f"{result.to_json()} {shop.stored()}"
    if failure:
        assert failure in result.warnings[0]
    else:
        ((path, told, headers),) = shop.server.requests
        assert (path, told["metrics"], result.warnings) == (f"/hook/{SECRET}", result.to_json(), [])
        assert headers["Authorization"] == "Basic bWU6cGFzcw=="


def test_no_webhook_while_all_is_well_and_a_store_that_cannot_keep_the_result(shop, monkeypatch):
    monkeypatch.setenv("ALERT_URL", f"http://{shop.server.address}/hook")
    (shop.store / "results").touch()
    shutil.copy("agent.py", "renamed.py")
    command = [sys.executable, "renamed.py", "greeting", "4"]
    result = unspool.metrics("hello", command=command, objectives={"webhook_env": "ALERT_URL"})
    assert (result.ok, result.replay_fidelity, shop.server.requests) == (True, 1, [])
    assert "was not kept" in result.warnings[0]


@pytest.mark.parametrize(
    ("arguments", "settings", "words"),
    [
        (["--tag", "absent"], "", "no run in"),
        (["--limit", "0"], "", "no run in"),
        (["latest", "--since", "1d"], "", "not both"),
        (["--objective", "fidelity=1"], "", "no objective"),
        (["--objective", "prompt_drift=5"], "", "from 0 to 1"),
        (["--objective", "time_to_explain=nan"], "", "seconds"),
        (["--tool", "refund=live"], "", "offline"),
        (["--json", "--prometheus"], "", "leave out"),
        (["--history", "latest"], "", "replays nothing"),
        (["--"], "", "no command"),
        ([], f'objectives.webhook = "https://hooks.test/{SECRET}"', "webhook_env"),
        ([], f'objectives.webhook_env = "https://hooks.test/{SECRET}"', "webhook_env"),
    ],
)
def test_refusals(tmp_path, monkeypatch, arguments, settings, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "unspool.toml").write_text(settings)
    support_run(tmp_path / "store")
    done = run_command(tmp_path / "store", "metrics", *arguments)
    done.assert_refused(words)
    assert SECRET not in done.err
