import threading
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from support.ageing import aged, tier
from support.spans import imported, otlp, span, tool_loop
from support.team import team_on
from unspool.archives.backend import open_backend
from unspool.model.errors import UnspoolError
from unspool.server.team import chores
from unspool.server.team.monitoring import Meters
from unspool.store.folder import Store


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "unspool.toml").write_text("")
    monkeypatch.chdir(tmp_path)


def scraped(client):
    families = text_string_to_metric_families(client.http.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return {(each.name.removeprefix("unspool_"), *each.labels.values()): each.value for each in samples}


def test_requests_uploads_and_spans_are_counted_with_nothing_that_a_caller_chose(tmp_path):
    [run] = imported(tmp_path / "laptop", otlp(*tool_loop())).runs
    file = (tmp_path / "laptop" / "runs" / f"{run}.spool").read_bytes()
    with team_on(tmp_path / "store", max_upload=len(file)) as team:
        client = team.client("engineer", "chosen")
        for body in (file, file, file + b"!"):
            client.send("PUT", f"files/{run}", content=body)
        client.send("GET", "runs/chosen")
        client.http.request("CHOSEN", "/chosen")
        client.http.get("/api/v1/chosen")
        headers = {"Authorization": f"Bearer {client.token}"}
        client.http.post("/v1/traces", json=otlp(span(1), span(2), span(3, spanId="")), headers=headers)
        found = scraped(client)

    assert {key[1:]: value for key, value in found.items() if key[0] == "requests_total"} == {
        ("put_file", "201"): 1,
        ("put_file", "200"): 1,
        ("none", "413"): 1,
        ("get_run", "404"): 1,
        ("none", "404"): 1,
        ("none", "401"): 1,
        ("take_spans", "200"): 1,
    }
    assert found["request_seconds_sum", "put_file", "201"] > 0
    assert (found["uploads_total", "stored"], found["uploads_total", "repeated"]) == (1, 1)
    assert found["upload_bytes_total",] == len(file)
    assert (found["refusals_total", "size"], found["refusals_total", "rate"]) == (1, 0)
    assert (found["spans_total", "taken"], found["spans_total", "rejected"]) == (2, 1)
    assert not [word for word in ("chosen", run, "engineer") if word in str(found).lower()]


def test_refusals_for_rate_are_counted(tmp_path):
    with team_on(tmp_path / "store", rate=0.001) as team:
        client = team.client("viewer")
        assert [client.send("GET", "about").status_code for _ in range(3)] == [200, 429, 429]
        assert scraped(client)["refusals_total", "rate"] == 2


def test_a_chore_that_fails_is_counted_and_tried_again():
    meters, outcomes, done = Meters(), [OSError(), ValueError()], threading.Event()

    def work():
        if outcomes:
            raise outcomes.pop()
        done.set()

    with chores.doing([chores.Chore("index", 0.001, work)], meters):
        assert done.wait(60)
    assert meters.registry.get_sample_value("unspool_chore_failures_total", {"chore": "index"}) == 2


def test_only_the_copy_that_applied_retention_says_so(tmp_path):
    (tmp_path / "unspool.toml").write_text('[retention]\nfull = "30d"\nredacted = "1y"\n')
    one, other, before = Meters(), Meters(), time.time()
    with open_backend(tmp_path / "store") as backend:
        backend.check()
        for meters in (one, other):
            chores.prune_if_due(backend, 3600, meters)
    ran = [each.registry.get_sample_value("unspool_retention_last_run_timestamp_seconds") for each in (one, other)]
    assert ran[0] >= before
    assert ran[1] == 0


def test_a_project_that_cannot_be_pruned_holds_up_no_other(tmp_path):
    (tmp_path / "unspool.toml").write_text('[retention]\nfull = "1d"\nredacted = "1d"\n')
    kept, due = (aged(tmp_path / "store" / folder, 2) for folder in ("", "projects/shop"))
    Store(tmp_path / "store").folder("holds").joinpath("holds.jsonl").write_text("damaged\n")
    with open_backend(tmp_path / "store") as backend, pytest.raises(UnspoolError, match="holds"):
        chores.prune_if_due(backend, 3600, meters := Meters())
    assert (tier(kept), tier(due)) == ("full", "gone")
    assert meters.registry.get_sample_value("unspool_retention_last_run_timestamp_seconds") == 0
