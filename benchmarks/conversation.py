"""The cost of recording and replaying one long conversation through the openai SDK, beside a bare run and vcrpy."""

import json
import random
import sys
from importlib.util import find_spec

from harness import Bench, Figure, Handler, run_benchmarks

TURNS = 500

AGENT = """
import os, httpx
from openai import OpenAI
client, customer, messages = OpenAI(), httpx.Client(base_url=os.environ["BACKEND"]), []
tools = customer.post("/tools").json()
while incoming := customer.post("/next").json():
    messages += incoming
    reply = client.chat.completions.create(model="bench", messages=messages, tools=tools)
    messages.append(reply.choices[0].message.model_dump(exclude_none=True))
    print(reply.id, messages[-1])
"""
# With its default rules, which do not compare a request's body.
UNDER_VCRPY = """
import runpy, sys, vcr
with vcr.use_cassette("cassette.yaml", record_mode=sys.argv[1]):
    runpy.run_path("agent.py")
"""


def made_up(turns):
    chance = random.Random(1)
    words = ["".join(chance.choices("etaoinshrdlu", k=chance.randint(2, 9))) for _ in range(2000)]
    for _ in range(turns):
        for role in ("user", "assistant"):
            yield {"role": role, "content": " ".join(chance.choices(words, k=chance.randint(20, 100)))}


def as_turns(messages):
    """Pairs of what comes in and what the model answers."""
    incoming = []
    for message in messages:
        if message["role"] != "assistant":
            incoming.append(message)
        elif incoming:
            yield incoming, message
            incoming = []


def real_conversation(tau):
    """All of tau-bench's airline runs as one conversation, and its tools."""
    runs = sorted(json.loads((tau / "gpt-4o-airline.json").read_text()), key=lambda run: run["trial"])
    messages = [runs[0]["traj"][0], *(message for run in runs for message in run["traj"][1:])]
    return messages, json.loads((tau / "airline_tools.json").read_text())


def acting_out(turns, tools):
    """A handler that plays the customer and the model. A request for the tools begins the conversation anew."""
    left = []

    class Conversation(Handler):
        def answer(self):
            if self.path == "/tools":
                left[:] = reversed(turns)
                return self.send_json(tools)
            if self.path == "/next":
                return self.send_json(left[-1][0] if left else [])
            call = {"id": f"chatcmpl-{random.Random(len(left)).randbytes(8).hex()}", "model": "bench"}
            return self.send_json(call | {"choices": [{"index": 0, "message": left.pop()[1]}]})

    return Conversation


def measure(options):
    conversations = {"made-up": (made_up(TURNS), [])}
    if options.tau:
        conversations["real"] = real_conversation(options.tau)
    for kind, (messages, tools) in conversations.items():
        handler = acting_out(list(as_turns(messages))[:TURNS], tools)
        what = f"{TURNS} {kind} turns"
        yield from _unspool(handler, options.rounds, what, has_targets=kind == "real")
        if find_spec("vcr"):
            yield from _vcrpy(handler, what)


def _unspool(handler, rounds, what, *, has_targets):
    results = []
    for _ in range(rounds):
        with Bench(handler, AGENT) as bench:
            bare, recorded, replayed = bench.run(), bench.record(), bench.replay()
            assert (replayed.status, recorded.output, replayed.output) == (0, bare.output, bare.output)
            results.append(_beside(bare, recorded, replayed, bench.stored()))
    yield from _figures(what, results, (1.08, 1.0, 15, 300) if has_targets else (None,) * 4)


def _vcrpy(handler, what):
    """One round, as it takes minutes."""
    with Bench(handler, AGENT) as bench:
        bare = bench.run()
        recorded, replayed = (bench.run(sys.executable, "-c", UNDER_VCRPY, mode) for mode in ("all", "none"))
        assert recorded.output == replayed.output == bare.output
        results = [_beside(bare, recorded, replayed, (bench.folder / "cassette.yaml").stat().st_size)]
    yield from _figures(f"{what} under vcrpy", results, (None,) * 4)


def _beside(bare, recorded, replayed, stored):
    return recorded.cpu / bare.cpu, replayed.cpu / bare.cpu, recorded.mb - bare.mb, stored / 1e3


def _figures(what, results, targets):
    rows = {"recording, CPU": "x", "replay, CPU": "x", "recording, more memory": "MB", "stored": "KB"}
    for (label, unit), values, target in zip(rows.items(), zip(*results, strict=True), targets, strict=True):
        yield Figure(f"{what}: {label}", values, unit, at_most=target)


if __name__ == "__main__":
    run_benchmarks(__doc__, measure)
