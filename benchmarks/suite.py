"""How much sooner `unspool test` is through 200 cases with warm processes than with a fresh process for each.

Each case is a conversation through the openai SDK. To keep this to minutes, they are recorded as the calls of one
service, and each round times fresh processes on another tenth of the cases, taken evenly by length, and scales that
up. SUITE_CASES sets another number of cases, and SUITE_EVERY=1 times them all.
"""

import json
import os
import sys

from conversation import as_turns, made_up
from harness import UNSPOOL, Bench, Figure, Handler, run_benchmarks

CASES = int(os.environ.get("SUITE_CASES", "200"))
EVERY = int(os.environ.get("SUITE_EVERY", "10"))

AGENT = """
import os, httpx, unspool
from openai import OpenAI
client, customer = OpenAI(), httpx.Client(base_url=os.environ["BACKEND"])

@unspool.agent
def converse(number):
    tools, messages = customer.post(f"/begin/{number}").json(), []
    while incoming := customer.post("/next").json():
        messages += incoming
        reply = client.chat.completions.create(model="bench", messages=messages, tools=tools)
        messages.append(reply.choices[0].message.model_dump(exclude_none=True))
    return messages[-1]
"""
RECORD = "import agent, sys; [agent.converse(number) for number in range(int(sys.argv[1]))]"
PROMOTE = """
import unspool
for number, run in enumerate(reversed(unspool.runs(limit=None))):
    unspool.promote(run.id, name=str(number))
"""


def conversations(tau):
    """The turns of each, the shortest first, and the tools."""
    if not tau:  # as long as the real ones, which have 12 turns on average
        turns = as_turns(made_up(22 * CASES))
        return [[next(turns) for _ in range(3 + 19 * number // CASES)] for number in range(CASES)], []
    runs = json.loads((tau / "gpt-4o-airline.json").read_text())
    chosen = [list(as_turns(run["traj"])) for run in runs[:: max(len(runs) // CASES, 1)][:CASES]]
    return sorted(chosen, key=len), json.loads((tau / "airline_tools.json").read_text())


def acting_out(all_turns, tools):
    left = []

    class Conversations(Handler):
        def answer(self):
            if self.path.startswith("/begin/"):
                left[:] = reversed(all_turns[int(self.path.removeprefix("/begin/"))])
                return self.send_json(tools)
            if self.path == "/next":
                return self.send_json(left[-1][0] if left else [])
            return self.send_json({"id": "bench", "choices": [{"index": 0, "message": left.pop()[1]}]})

    return Conversations


def measure(options):
    all_turns, tools = conversations(options.tau)
    cases, what = len(all_turns), f"a suite of {len(all_turns)} {'real' if options.tau else 'made-up'} runs"
    with Bench(acting_out(all_turns, tools), AGENT) as bench:
        (bench.folder / "unspool.toml").touch()
        assert bench.run("env", "PYTHONHASHSEED=1", sys.executable, "-c", RECORD, str(cases)).status == 0
        assert bench.run(sys.executable, "-c", PROMOTE).status == 0
        rounds = [_compare(bench, cases, number, "passed") for number in range(options.rounds)]
        wall, cpu, seconds = zip(*rounds, strict=True)
        yield Figure(f"{what}: times faster than fresh processes", wall, at_least=10 if options.tau else None)
        yield Figure(f"{what}: times less CPU", cpu)
        yield Figure(f"{what}: wall time", seconds, "s")
        (bench.folder / "agent.py").write_text(AGENT.replace('model="bench"', 'model="another"'))
        yield Figure(f"{what}: times faster when an edit fails them all", _compare(bench, cases, 0, "failed")[:1])


def _compare(bench, cases, number, expected):
    sample = [str(each) for each in range((EVERY // 2 + 3 * number) % EVERY, cases, EVERY)]
    warm = bench.run(*UNSPOOL, "test", "--json")
    fresh = bench.run("env", "UNSPOOL_FRESH=1", *UNSPOOL, "test", "--json", *sample)
    results = _results(warm)
    assert [each["result"] for each in results.values()] == [expected] * cases
    assert _results(fresh) == {name: results[name] for name in sample}
    once, scale = bench.run(*UNSPOOL, "test", "--help"), cases / len(sample)  # the command itself starts only once
    wall, cpu = once.wall + (fresh.wall - once.wall) * scale, once.cpu + (fresh.cpu - once.cpu) * scale
    return wall / warm.wall, cpu / warm.cpu, warm.wall


def _results(cost):
    return {case["name"]: case | {"duration": None} for case in json.loads(cost.output)["cases"]}


if __name__ == "__main__":
    run_benchmarks(__doc__, measure)
