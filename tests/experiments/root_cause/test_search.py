import json
import os
import signal
import threading
from collections import Counter
from random import Random
from unittest import mock

import pytest

import unspool
from builders import chat_answer, run_command
from support.imported import conversation, imported
from support.scripted import scripted
from support.world import UNSPOOL
from unspool.experiments.seal import Seal

AGENT = """
    import json
    from kit import chat, effect, get, offer

    def fetch(page):
        return get("/page", {"page": page})

    def refund(amount):
        effect(f"refund {amount}")
        return "done"

    def main(task):
        tools, messages = {"fetch": fetch, "refund": refund}, [{"role": "user", "content": task}]
        while calls := (reply := chat(messages, tools=offer(tools), temperature=0)).get("tool_calls"):
            call = calls[0]["function"]
            result = tools[call["name"]](**json.loads(call["arguments"]))
            messages += [reply, {"role": "tool", "tool_call_id": calls[0]["id"], "content": json.dumps(result)}]
        return reply["content"]
"""
PAGES = [1, 2, 3, 4]
CHECK = "grep -qx 'Total 40.'"


class Shop:
    """The model fetches the `pages`, of 10 each, and sums them. It `strays` to page 9 with a chance, by its turn."""

    def __init__(self):
        self.pages, self.refunds, self.spoilt, self.strays, self.luck = PAGES, False, set(), {}, Random(3)

    def __call__(self, path, request):
        if path == "/page":
            is_spoilt = request["page"] in self.spoilt
            self.spoilt.discard(request["page"])
            return b'"<html>"' if is_spoilt else b'{"amount": 10}'
        said = [each["content"] for each in request["messages"] if each["role"] == "tool"]
        if (turn := len(said)) < len(self.pages):
            strays = self.luck.random() < self.strays.get(turn, 0)
            return chat_answer(calls=[("fetch", {"page": 9 if strays else self.pages[turn]})])
        calls = [call["function"] for each in request["messages"] for call in each.get("tool_calls") or ()]
        amounts = {call["arguments"]: "amount" in text for call, text in zip(calls, said, strict=True)}
        total = 10 * sum(amounts.get(json.dumps({"page": page}), False) for page in set(self.pages))
        if self.refunds and turn == len(self.pages):
            return chat_answer(calls=[("refund", {"amount": total})])
        return chat_answer(f"Total {total}.")


@pytest.fixture
def shop(world):
    with scripted(shop := Shop()) as shop.server:
        world.env |= {"BACKEND_URL": shop.server.url, "OPENAI_BASE_URL": f"{shop.server.url}/v1"}
        world.write(AGENT + '\n    print(main("Sum the pages."))\n')
        yield shop


def why(world, *options, check=CHECK, run="first"):
    done = world.unspool("why", run, "--check", check, "--json", *options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def names(world):
    return [each.name for each in unspool.runs(store=world.store)][::-1]


def test_a_bad_result_is_redone_only_where_its_tool_is_live(world, shop):
    shop.spoilt = {2}
    world.record()
    found = why(world)
    assert (found["step"], found["search"]["result"]) == (None, "not found")
    assert found["search"]["allow"] == ["--tool fetch=live"]
    assert not any(each["blamed"] for each in found["suspects"])
    assert Counter(path for path, *_ in shop.server.requests)["/page"] == len(PAGES)
    assert names(world) == ["first"]

    done = world.unspool("why", "first", "--check", CHECK, "--tool", "f*=live")
    assert done.stdout.startswith("Step 4 · tool fetch · the outcome turns when it is redone")
    assert "step 5 redone from here, the run is good in 0 of" in " ".join(done.stdout.split())
    assert done.stderr.startswith("unspool: budget: about")
    assert "for real: f*, fetch" in done.stderr.splitlines()[1]
    assert names(world) == ["first", "first-redo-4"]
    assert world.verdict(run="first-redo-4")["output"] == "Total 40.\n"
    assert why(world, run="first-redo-4")["search"]["result"] == "passes"


@pytest.mark.skipif(not Seal().is_available, reason="needs the kernel's seal")
def test_a_live_host_is_reached_through_the_tool_that_calls_it(world, shop):
    shop.spoilt = {1}
    world.record()
    assert why(world, "--host", f"{shop.server.url}=live")["step"] == 2


def test_a_repair_comes_from_a_good_run_and_needs_no_live_tool(world, shop):
    world.record(name="good")
    shop.spoilt = {3}
    world.record()
    found = why(world, "--against", "good")
    assert (found["step"], found["search"]["branch_name"]) == (6, "first-repair-6")
    rows = [(row["repair"], row["good"] > 0) for row in found["search"]["trials"] if row["step"] == 6]
    assert rows == [("step 6 of the good run", True), (None, False)]
    assert Counter(path for path, *_ in shop.server.requests)["/page"] == 2 * len(PAGES)


@pytest.mark.skipif(not Seal().is_available, reason="needs the kernel's seal")
def test_a_tool_that_keeps_state_is_repaired_through_its_request(world, shop):
    world.edit(
        '    return get("/page", {"page": page})', '    kept.append(get("/page", {"page": page}))\n    return "kept"'
    )
    world.edit("def fetch", "kept = []\ndef fetch")
    world.edit('print(main("Sum the pages."))', 'main("Sum.")\nprint(f"Total {str(kept).count(\'10\') * 10}.")')
    world.record(name="good")
    shop.spoilt = {2}
    world.record()
    found = why(world, "--against", "good")
    assert found["step"] == 4
    assert [row["repair"] for row in found["search"]["trials"] if row["good"]] == ["step 4.1 of the good run"]


def test_people_answer_as_they_did_unless_something_real_could_follow(world, shop):
    world.edit("    return reply[", '    assert input() == "yes"\n    return reply[')
    world.record(name="good", stdin="yes\n")
    shop.spoilt = {2}
    world.record(stdin="yes\n")
    assert why(world, "--against", "good")["step"] == 4
    assert why(world, "--tool", "refund=live", "--max-forks", "1")["search"]["trials"][0]["broken"] == 1


def test_a_stopped_fork_is_no_verdict_and_nothing_is_done_unasked(world, shop):
    shop.spoilt, shop.refunds = {2}, True
    world.record()
    found = why(world, "--tool", "fetch=live")
    assert (found["step"], found["search"]["allow"][0]) == (None, "--tool refund=live")
    assert "up to step 4 broke" in found["search"]["summary"]
    assert (world.effects(), names(world)) == (["refund 30"], ["first"])
    world.write("def refund(amount):\n    return 'done'\n", "fakes.py")
    assert why(world, "--tool", "fetch=live", "--tool", "refund=sandbox:fakes:refund")["step"] == 4
    assert world.effects() == ["refund 30"]


def test_a_fix_in_todays_code_is_not_taken_for_a_turn(world, shop):
    world.edit("print(main(", "print('Sum:', main(")
    world.record()
    world.edit("print('Sum:', main(", "print(main(")
    found = why(world)
    assert (found["step"], found["search"]["result"]) == (None, "not found")
    assert "run it as it was" in found["notes"][0]


def test_a_call_in_a_service(world, shop):
    shop.spoilt = {4}
    world.write(AGENT.replace("    def main", "    import unspool\n    @unspool.agent\n    def main"), "desk.py")
    world.write("import desk\ndesk.main('Sum the pages.')")
    assert world.run().returncode == 0
    assert why(world, "--tool", "fetch=live", run="latest")["step"] == 8


def test_ctrl_c_leaves_no_branch(world, shop):
    shop.spoilt = {2}
    world.record()
    asked, released = threading.Event(), threading.Event()
    shop.server.answer = lambda *_: (asked.set(), released.wait(), 500)[-1]
    process = world.start(UNSPOOL, "why", "first", "--check", CHECK)
    assert asked.wait(90)
    shop.server.answer = shop
    os.killpg(process.pid, signal.SIGINT)
    done = world.finish(process)
    released.set()
    assert (done.returncode, "Traceback" in done.stderr) == (130, False)
    assert [len(list((world.store / folder).iterdir())) for folder in ("runs", "running")] == [1, 0]


@pytest.fixture
def search(world, shop):
    """On an imported run, whose forks start no program. Its model strays at step 5, and makes up for none of it."""

    def run(pages=(1, 2, 9, 4, 3), check=lambda text: text == "Total 40.\n", **options):
        calls = [("fetch", {"page": page}, '{"amount": 10}') for page in pages]
        if not world.store.exists():
            imported(world.store, conversation("Sum the pages.", *calls, "Total 30."))
        with mock.patch.dict(os.environ, world.env, clear=True):
            return unspool.why("first", check=check, **options)

    return run


def test_a_sampled_choice_is_tried_again_and_again(world, shop, search):
    shop.strays = {2: 0.3}
    found = search()
    assert found.step == 5
    at, after = (next(row for row in found.search.trials if row.step == step) for step in (5, 7))
    assert (at.good > 1, after.good, after.bad > 1) == (True, 0, True)
    assert 0 < at.low < at.good / (at.good + at.bad) <= at.high
    assert found.search.spent.calls == len(shop.server.requests)
    assert names(world) == ["first", "first-redo-5"]


def test_a_repair_comes_from_the_same_call_elsewhere_in_the_run(world, shop, search):
    shop.pages = [1, 2, 3, 4, 3]
    calls = [("fetch", {"page": page}, '{"amount": 10}') for page in (1, 2, 3, 4)]
    imported(world.store, conversation("Sum the pages.", *calls, ("fetch", {"page": 3}, "<html>"), "Total 30."))
    found = search()
    assert (found.step, found.suspects[0].evidence[0].text[:28]) == (10, "given the result of step 6, ")


def test_a_plan_spends_nothing(shop, search):
    found = search(dry_run=True, max_tokens=500).search
    assert (found.result, found.budget.limit.tokens, shop.server.requests) == ("planned", 500, [])


@pytest.mark.parametrize(("limit", "most"), [("forks", 2), ("calls", 4), ("tokens", 214)])
def test_the_budget_holds(world, shop, search, limit, most):
    found = search(**{f"max_{limit}": most})
    assert (found.step, found.search.result, getattr(found.search.spent, limit)) == (None, "undecided", most)
    assert f"--max-{limit}" in found.search.summary
    assert (found.search.spent.calls, names(world)) == (len(shop.server.requests), ["first"])


def test_a_provider_that_fails_gives_no_verdicts(shop, search):
    shop.server.answer = lambda *_: 401
    found = search()
    assert (found.step, found.search.summary) == (None, "no fork could be judged")


def test_a_check_that_breaks_midway_is_an_error(world, search):
    with pytest.raises(unspool.UnspoolError, match="KeyError"):
        search(check=lambda text: {"Total 30.\n": False}["Total 30.\n" * (len(names(world)) == 1)])
    assert names(world) == ["first"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--tool", "fetch=live"], "add --check"),
        (["--step", "1"], "go together"),
        (["--check", "false", "--step", "1", "--context"], "leave out --check"),
        (["--check", "false", "--tool", "fecth=recorded"], "fetch"),
        (["--check", "false"], "OPENAI_API_KEY"),
        (["--check", "no-such-program-here"], "could not be run"),
        (["--step", "2", "--context"], "no model call"),
    ],
)
def test_bad_use(tmp_path, options, words):
    imported(tmp_path, conversation("Sum.", ("fetch", {"page": 1}, "10"), "Total 10."))
    run_command(tmp_path, "why", "first", *options).assert_refused(words)
