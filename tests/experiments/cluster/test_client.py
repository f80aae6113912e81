"""The four commands on a real scheduler and real workers."""

import json
import os
import queue
import re
import shutil
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from unittest import mock

import pytest

import unspool
from builders import chat_answer
from support.cluster import WORKERS_KEY, Cluster, is_alive, until
from support.keys import Pair
from support.scripted import scripted
from support.team import team_on
from support.world import AGENT, KEYS, PATIENCE, UNSPOOL

pytestmark = [pytest.mark.needs("distributed"), pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")]

SOURCE = """
    import http.client, json, os, sys

    def post(path, document):
        connection = http.client.HTTPConnection(os.environ["SHOP"])
        connection.request("POST", path, json.dumps(document), {"Authorization": "Bearer " + KEY})
        return json.load(connection.getresponse())

    def refund(order):
        return post("/refunds", {"pid": os.getpid(), "group": os.getpgrp()})

    KEY = os.environ["OPENAI_API_KEY"]
    tools = [{"type": "function", "function": {"name": "refund", "parameters": {}}}]
    system = open("prompt.txt").read()
    messages = [{"role": "system", "content": system}, {"role": "user", "content": " ".join(sys.argv[1:])}]
    request = {"model": "tiny", "messages": messages, "tools": tools, "temperature": 0}
    while calls := (reply := post("/v1/chat/completions", request)["choices"][0]["message"])["tool_calls"]:
        messages += [reply, {"role": "tool", "tool_call_id": calls[0]["id"], "content": str(refund("7"))}]
    print(reply["content"])
"""
# A case's check, which tells the test where it runs and can be held there.
CHECK = """
    import json, os, urllib.request

    def reports(text):
        facts = {"pid": os.getpid(), "group": os.getpgrp()}
        return urllib.request.urlopen("URL/checks", json.dumps(facts).encode()).status == 200
"""


class Shop:
    """The model refunds if it is asked to. The next request to the path in `holds` is left unanswered."""

    def __init__(self):
        self.says, self.holds, self.held, self.over = "Done.", None, queue.SimpleQueue(), threading.Event()

    def __call__(self, path, request):
        if path == self.holds:
            self.holds = None
            self.held.put(request)
            self.over.wait(PATIENCE)
        if not path.startswith("/v1"):
            return b"{}"
        system, *_, last = request["messages"]
        if last["content"] == "refund":
            return chat_answer(calls=[("refund", {"order": "7"})])
        return chat_answer(self.says if "kind" in system["content"] else "No.")

    def count(self, start):
        return sum(path.startswith(start) for path, _, _ in self.server.requests)


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    if find_spec("distributed") is None:
        pytest.skip("distributed is not installed")
    cluster = Cluster(tmp_path_factory.mktemp("cluster").resolve())
    yield cluster
    cluster.close()


@pytest.fixture
def cluster(scheduler):
    scheduler.scale(1)
    return scheduler


@pytest.fixture
def shop(world, monkeypatch):
    with scripted(shop := Shop()) as shop.server:
        shop.server.handle_error = lambda *_: None  # a killed worker hangs up
        world.env["SHOP"] = shop.server.url.removeprefix("http://")
        world.write(SOURCE)
        world.write("Be kind.", "prompt.txt")
        world.write("", "unspool.toml")
        monkeypatch.chdir(world.project)
        with mock.patch.dict(os.environ, world.env, clear=True):
            yield shop
        shop.over.set()


def record(name, *words):
    return unspool.record([*AGENT, *words], name=name).id


def case(name, *words):
    return unspool.promote(record(name, *words)).path


def live_case(world, shop, *words):
    world.write(f"{SOURCE}\n    # The key may go to {shop.server.url}\n")
    case("live", *words)


def add_check(world, shop, folder):
    world.write(CHECK.replace("URL", shop.server.url), "check.py")
    (folder / "expect.toml").write_text('[output]\nfunction = "check.py:reports"\n')


def without_keys():
    for name in KEYS:
        del os.environ[name]


def worker_of(cluster, held):
    """The name of the worker whose job made this request."""
    with open(f"/proc/{held['group']}/stat") as facts:
        parent = int(facts.read().rpartition(") ")[2].split()[1])
    return next(name for name, process in cluster.workers.items() if process.pid == parent)


def comparable(results):
    return [{**each, "duration": 0} for each in results["cases"]]


def test_a_cluster_that_cannot_work_is_refused(world, shop, scheduler):
    def refusal(address):
        with pytest.raises(unspool.UnspoolError) as raised:
            unspool.test(cluster=address)
        return str(raised.value)

    world.write("", "tests/cases/plain/expect.toml")
    if not scheduler.workers:  # as it is when the whole file is run
        assert "has no workers" in refusal(scheduler.address)
    scheduler.scale(2)
    with mock.patch("unspool.experiments.cluster.client.VERSION", "0.0.1"):
        assert re.match(r"the worker tcp://\S+ has Unspool .* and this is 0\.0\.1", refusal(scheduler.address))
    with mock.patch("unspool.experiments.cluster.client._CONNECTING", 0.2):
        assert "cannot reach a Dask scheduler at tcp://" in refusal(world.closed_url().replace("http", "tcp"))
    with mock.patch.dict(sys.modules, distributed=None):
        assert "its extra `cluster`" in refusal(scheduler.address)
    assert "the cluster cannot be ''" in refusal("")


def test_a_suite_gives_the_same_locally_and_on_two_workers_of_which_one_is_killed(world, shop, cluster):
    cluster.scale(2)
    world.write("Be curt.", "prompt.txt")
    world.commit()
    case("stale")
    world.write("Be kind.", "prompt.txt")
    folder = case("passing", "refund")
    add_check(world, shop, shutil.copytree(folder, folder.with_name("checked")))
    (shutil.copytree(folder, folder.with_name("halved")) / "run.spool").unlink()
    local = unspool.test().to_json()
    assert [each["result"] for each in local["cases"]] == ["passed", "error", "passed", "failed"]

    shop.holds = "/checks"
    with cluster.busy():
        command = world.start(UNSPOOL, "test", "--json", "--cluster", cluster.address)
        until(lambda: len(cluster.jobs()) == 4)
        for folder in (world.project, world.store):
            folder.rename(folder.with_suffix(".gone"))
    held = shop.held.get(timeout=PATIENCE)
    cluster.kill(worker_of(cluster, held))
    done = world.finish(command)

    assert done.returncode == 1, done.stderr
    assert comparable(json.loads(done.stdout)) == comparable(local)
    assert shop.count("/checks") == 3
    assert "distributed" not in done.stderr
    until(lambda: not (is_alive(held["pid"]) or is_alive(held["group"]) or cluster.left_behind()))


def test_a_live_effect_is_not_repeated_when_its_worker_is_lost(world, shop, cluster):
    cluster.scale(2)
    live_case(world, shop, "refund")
    shop.holds, before = "/refunds", shop.count("/refunds")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(unspool.test, live=True, routes={"refund": "live"}, cluster=cluster.address)
        held = shop.held.get(timeout=PATIENCE)
        cluster.kill(worker_of(cluster, held))
        (result,) = running.result(PATIENCE).cases
    assert (result.result, result.model_calls, shop.count("/refunds")) == ("error", 1, before + 1)
    assert result.summary.startswith("lost: its worker was lost, and it may have had an effect outside")
    until(lambda: not is_alive(held["pid"]))


def test_what_a_lost_worker_spent_counts_against_the_cap(world, shop, cluster):
    cluster.scale(2)
    live_case(world, shop)
    shop.holds, before = "/v1/chat/completions", shop.count("/v1")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(unspool.test, live=True, max_calls=1, cluster=cluster.address)
        shop.held.get(timeout=PATIENCE)
        busy = cluster.client.run(lambda dask_worker: dask_worker.state.executing_count and dask_worker.name)
        cluster.kill(*filter(None, busy.values()))
        (result,) = running.result(PATIENCE).cases
    assert (result.result, result.model_calls, shop.count("/v1")) == ("failed", 1, before + 1)
    assert "as many live calls as it may (1)" in result.summary


def test_ctrl_c_cancels_the_jobs(world, shop, cluster):
    add_check(world, shop, folder := case("a"))
    shutil.copytree(folder, folder.with_name("b"))
    shop.holds = "/checks"
    command = world.start(UNSPOOL, "test", "--workers", "1", "--cluster", cluster.address)
    held = shop.held.get(timeout=PATIENCE)
    command.send_signal(signal.SIGINT)
    done = world.finish(command)
    assert (done.returncode, done.stderr) == (130, "")
    until(lambda: not (is_alive(held["pid"]) or cluster.jobs() or cluster.left_behind()))
    assert shop.count("/checks") == 1


def test_an_encrypted_case_is_updated_with_the_workers_own_keys(world, shop, cluster):
    world.write(cluster.pair.settings, "unspool.toml")
    with mock.patch.dict(os.environ, UNSPOOL_PRIVATE_KEY=cluster.pair.private):
        case("secret")
        world.write("Be very kind.", "prompt.txt")
        without_keys()
        (result,) = unspool.test(update=True, hosts={world.env["SHOP"]: "live"}, cluster=cluster.address).cases
        assert result.result == "updated", result
        assert shop.server.requests[-1][2]["Authorization"] == f"Bearer {WORKERS_KEY}"
        assert unspool.test().ok


def test_metrics_keep_each_runs_trust_and_see_an_ignored_prompt(world, shop, cluster):
    world.commit()
    world.write("prompt.txt\n", ".gitignore")
    assert world.run("git", "rm", "--cached", "prompt.txt").returncode == 0
    own = record("own")
    foreign = world.root / "other" / "runs" / f"{unspool.record(AGENT, store=world.root / 'other').id}.spool"
    world.write((pair := Pair()).settings, "unspool.toml")
    os.environ["UNSPOOL_PRIVATE_KEY"] = pair.private
    locked = record("locked")
    world.write("Be curt.", "prompt.txt")

    found = unspool.metrics([own, foreign, locked], cluster=cluster.address)
    assert [(each.run, each.cause) for each in found.divergences] == [(own, "prompt")]
    assert found.unreplayable[str(foreign)] == unspool.metrics([foreign]).unreplayable[str(foreign)]
    assert found.unreplayable[locked].startswith(f"{world.store}/runs/{locked}.spool is encrypted")


def test_workers_fetch_a_servers_runs_with_their_own_token(world, shop, cluster):
    run = record("first")
    with team_on(world.store) as team:
        os.environ["UNSPOOL_TOKEN"] = team.token("engineer")
        with pytest.raises(unspool.UnspoolError, match=f"a worker cannot fetch run {run} with its own token"):
            unspool.metrics(store=team.url, trusted=True, cluster=cluster.address)
        cluster.client.run(lambda token: os.environ.update(UNSPOOL_TOKEN=token), team.token("engineer"))
        assert unspool.metrics(store=team.url, trusted=True, cluster=cluster.address).replay_fidelity == 1
        assert unspool.replay(run, store=team.url).identical  # the yes was remembered here


def test_a_canary_runs_the_recorded_commit_and_another_folder(world, shop, cluster):
    world.write("OPENAI_API_KEY=committed\n", ".env")
    world.commit()
    run = record("first")
    shutil.copytree(world.project, world.root / "next", ignore=shutil.ignore_patterns(".git"))
    world.edit('"tiny"', '"huge"', "../next/agent.py")
    world.edit("print(", "raise SystemExit(")
    arms = {"control": unspool.Variant(recorded_code=True), "candidate": unspool.Variant(folder="../next")}
    found = unspool.canary(**arms, check=lambda output: output == "Done.\n", cluster=cluster.address)
    assert (found.result, found.scores, found.causes) == ("blocked", {run: [1, 0]}, {"model": 1})

    with pytest.raises(unspool.UnspoolError, match="a worker says that the check fails, and this machine that it is"):
        unspool.canary(check="test -f .env", cluster=cluster.address)


def test_why_forks_on_the_workers_and_keeps_the_branch_as_its_own(world, shop, cluster):
    shop.says = "Wrong."
    record("first")
    shop.says = "Done."
    without_keys()
    found = unspool.why("first", check="grep -q Done", cluster=cluster.address)
    assert (found.step, found.search.result) == (1, "turned")
    assert found.search.spent.calls == shop.count("/v1") - 1
    assert [each.name for each in unspool.runs()] == ["first-redo-1", "first"]
    assert unspool.replay(found.search.branch).identical


def test_why_sends_the_context_through_the_workers_within_its_cap(shop, cluster):
    record("first")
    without_keys()
    found = unspool.why("first", context=1, max_calls=2, cluster=cluster.address).context
    assert (found.result, found.reproduced, found.spent.calls, shop.count("/v1")) == ("undecided", 2, 2, 3)
