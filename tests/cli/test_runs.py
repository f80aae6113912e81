import time

import pytest

from builders import CREATED, chat_answer, flip, recording, run_command, support_run
from unspool.store import frames


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("store")
    support_run(path, name="old", tags={"env": "prod", "urgent": ""})
    with recording(path, 3, name="middle", tags={"env": "test"}, created=CREATED + 10 * 86400) as run:
        run.model(chat_answer("No idea."), name="large")
    with recording(path, None, name="new", created=time.time()):
        pass
    return path


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        ("", "new middle old"),
        ("--limit 2", "new middle"),
        ("--limit 0", ""),
        ("--limit 1 --all", "new middle old"),
        ("--limit 1 --status ok", "old"),
        ("--status failed", "middle"),
        ("--status incomplete", "new"),
        ("--tag env", "middle old"),
        ("--tag env=prod --tag urgent", "old"),
        ("--tag env=test --tag urgent", ""),
        ("--since 1h", "new"),
        ("--since yesterday --until today", "new"),
        ("--since 2026-03-01T12:00Z --until 2026-03-11T12:00Z", "old"),
        ("--since 2026-03-05 --until 2026-03-12", "middle"),
        ("--model LARGE", "middle"),
        ("--model small-2026", "middle old"),
        ("--tool lookup", "old"),
        ("--tool look", ""),
        ("--text idea", "middle"),
    ],
)
def test_filters(store, arguments, names):
    assert [run["name"] for run in run_command(store, "runs", "--json", *arguments.split()).json] == names.split()


def test_the_json(store):
    run = run_command(store, "runs", "--json").json[-1]
    assert run == {
        "id": run["id"],
        "name": "old",
        "status": "ok",
        "path": str(store / "runs" / f"{run['id']}.spool"),
        "created": "2026-03-01T12:00:00.000+00:00",
        "duration": 1.75,
        "command": ["python", "agent.py"],
        "entry": None,
        "exit_status": 0,
        "stop_reason": None,
        "tags": {"env": "prod", "urgent": ""},
        "step_count": 3,
        "models": ["small", "small-2026-01"],
        "tools": ["lookup"],
        "input_tokens": 200,
        "output_tokens": 14,
        "problem": None,
        "parent": None,
        "forked_at": None,
        "changes": [],
        "imported": None,
        "redacted": False,
        "examined": True,
        "anomaly": None,
    }


def test_the_table(store):
    header, *lines = run_command(store, "runs").out.splitlines()
    assert [line.split()[0] for line in lines] == run_command(store, "runs", "--ids").out.split()
    assert lines[1].index("failed") == header.index("status")
    assert "python agent.py · env=prod urgent" in lines[2]


@pytest.mark.parametrize("arguments", ["--since 01/02/2026", "--until 9999999999999d", "--status fine", "--limit -1"])
def test_a_bad_filter(store, arguments):
    run_command(store, "runs", *arguments.split()).assert_refused(arguments.split()[1])


def test_an_empty_store_stays_uncreated(tmp_path):
    assert run_command(tmp_path / "store", "runs", "--json").json == []
    assert "unspool record" in run_command(tmp_path / "store", "runs").err
    assert not (tmp_path / "store").exists()


def test_every_status_is_listed_together(tmp_path):
    support_run(tmp_path)
    flip(support_run(tmp_path, name="hit").path, 400)
    support_run(tmp_path).path.write_bytes(frames.MAGIC + b"\x00\x09")
    support_run(tmp_path, created="not a time")
    with recording(tmp_path, None):
        found = run_command(tmp_path, "runs", "--json").json
        assert [run["status"] for run in found] == ["running", "damaged", "unreadable", "damaged", "ok"]
    assert "upgrade Unspool" in found[2]["problem"]
    assert found[3]["name"] == "hit"
    assert "incomplete" in run_command(tmp_path, "runs").out.splitlines()[1]
