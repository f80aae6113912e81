"""Services, `record` and the proxy, while the server is there, away or unwilling."""

import ast
import signal
import socket
import sys

import httpx
import pytest

from support.spools import answer, held_in, is_tended, serve, spool_of, until, use
from support.team import Team, backend_on
from support.world import AGENT, UNSPOOL
from unspool.server.team.app import Options, serving_team
from unspool.store.archive import Query

SERVICE = """
    import kit, os, sys, time, unspool
    @unspool.agent
    def handle(what):
        time.sleep(0.01)
        return kit.ask(what)
    def report():
        print((unspool.flush(30), vars(unspool.recorder_status())), flush=True)
"""


def write_service(world, rest):
    world.write(SERVICE + "".join(f"    {line}\n" for line in rest.splitlines()))


def run_service(world, rest):
    write_service(world, rest)
    result = world.run()
    assert result.returncode == 0, result.stderr
    return *ast.literal_eval(result.stdout), result.stderr


def on(team):
    return team.archive("admin").runs(Query(limit=None))


def test_all_arrives_once_after_an_outage_in_which_recorders_are_killed(world):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with backend_on(world.store) as backend:
        team = Team(backend, f"http://127.0.0.1:{port}")
        use(world, team.url, team.token("recorder"))
        write_service(world, "for what in 'abc': handle(what)\nreport()\ntime.sleep(600)")
        for _ in range(2):
            service = world.start(*AGENT)
            flushed, status = ast.literal_eval(service.stdout.readline())
            assert (flushed, status["written"], status["waiting"], status["uploaded"]) == (False, 3, 3, 0)
            assert "does not answer" in status["upload_error"]
            assert world.kill(service)[1].count("runs wait in the spool") == 1
        world.write("import kit, time\nprint(kit.ask('a'), flush=True)\ntime.sleep(600)", "job.py")
        job = world.start(UNSPOOL, "record", "--", sys.executable, "job.py")
        job.stdout.readline()
        world.kill(job)
        recorded = held_in(spool := spool_of(world))
        assert len(recorded) == 7

        write_service(world, "time.sleep(600)")
        world.start(*AGENT)
        serve(world, {"UNSPOOL_STORE": str(world.store)}, "--port", str(port))
        until(lambda: not held_in(spool, "outbox"))
        assert [(run["id"], run["status"]) for run in reversed(on(team))] == [
            *((run_id, "ok") for run_id in recorded[:-1]),
            (recorded[-1], "incomplete"),
        ]
        assert held_in(spool) == []


def test_record_leaves_one_uploader_which_ends_with_the_spool(world):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with backend_on(world.store) as backend:
        team = Team(backend, f"http://127.0.0.1:{port}")
        use(world, team.url, team.token("recorder"))
        assert "1 run waits in the spool to be sent in the background" in world.record("print(1)").stderr
        first = (spool := spool_of(world)).joinpath("uploader.pid").read_text()
        assert "2 runs wait" in world.record("raise SystemExit(3)", status=3).stderr
        assert is_tended(spool)
        assert spool.joinpath("uploader.pid").read_text() == first
        with serving_team(backend, Options(port=port)):
            until(lambda: not is_tended(spool))
            assert [run["exit_status"] for run in on(team)] == [3, 0]


def test_a_server_that_never_answers_holds_up_no_call_and_no_exit(world):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        use(world, f"http://127.0.0.1:{silent.getsockname()[1]}", "a-token")
        write_service(world, "for what in 'abc': handle(what)")
        assert world.run().returncode == 0
    assert len(held_in(spool_of(world), "outbox")) == 3


def test_a_wrong_token_keeps_everything_up_to_the_limit_and_is_told_once(world, team):
    good = world.env["UNSPOOL_TOKEN"]
    world.env |= {"UNSPOOL_TOKEN": good[:-4] + "zzzz", "UNSPOOL_SPOOL_MB": "0.01"}
    _, status, log = run_service(world, "for _ in range(20): handle('a'), unspool.flush(30)\nreport()")
    assert 1 < status["written"] == status["waiting"] == 20 - status["lost"] < 20
    assert (log.count("the token is missing or wrong"), log.count("the spool is at its limit")) == (1, 1)
    told = world.record("print(1)").stderr
    assert "for `unspool upload`" in told
    assert "over its limit" in told
    assert not is_tended(spool_of(world))
    world.env["UNSPOOL_TOKEN"] = good
    assert len(answer(world, "upload")["sent"]) == len(on(team)) == status["written"] + 1


def test_forked_workers_upload_and_no_upload_is_part_of_a_run(world, team):
    work = "handle('a')\nif not (child := os.fork()):\n    handle('b')\n    os._exit(0)\nos.waitpid(child, 0)"
    world.env["PYTHONWARNINGS"] = "ignore:This process"  # since Python 3.12, of a fork beside our threads
    flushed, status, log = run_service(world, f"{work}\nfor _ in range(5): handle('c')\nreport()")
    assert (flushed, status["written"], status["waiting"], status["upload_error"], log) == (True, 6, 0, None, "")
    assert [run["step_count"] for run in on(team)] == [1] * 7
    world.store = world.root / "served"
    assert "/api/v1/files" not in world.decoded()


@pytest.mark.parametrize("how", [(), ("--proxy",)])
def test_the_token_is_in_no_run_and_reaches_no_replay(world, team, how):
    world.write('not_secrets = ["UNSPOOL_TOKEN"]', "unspool.toml")
    world.write("import os\nprint(os.environ.get('UNSPOOL_TOKEN'))")
    token = world.env["UNSPOOL_TOKEN"]
    assert token in world.unspool("record", "--name", "first", *how, "--", *AGENT).stdout
    world.store = world.root / "served"
    assert len(on(team)) == 1
    assert token.rpartition("_")[2] not in world.decoded()
    world.write("import os\nprint('has', b'UNSPOOL_TOKEN' in os.environ._data)")
    assert "has False" in world.replay().stdout


def test_child_runs_and_a_standing_proxys_runs_are_sent(world, team):
    world.write("import kit\nkit.ask('a')", "child.py")
    world.record("import subprocess, sys\nsubprocess.run([sys.executable, 'child.py'])")
    parent, child = on(team)
    assert child["tags"]["parent"] == parent["id"]
    proxy = world.start(UNSPOOL, "proxy", "--port", "0", "--json", "--idle", "0.1")
    address = ast.literal_eval(proxy.stdout.readline())["url"]
    body = {"model": "tiny", "messages": [{"role": "user", "content": "a"}]}
    httpx.post(f"{address}/run/standing/openai/chat/completions", json=body, trust_env=False).raise_for_status()
    until(lambda: on(team)[0]["name"] == "standing")
    proxy.send_signal(signal.SIGTERM)
    assert world.finish(proxy).returncode == 0


def test_a_folder_store_loads_none_of_this(world):
    write_service(world, "handle('a')\nreport()\nassert not [name for name in sys.modules if '.remote' in name]")
    assert world.run().returncode == 0
