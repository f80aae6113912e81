"""The wait for a step back, and for a further fork, late in a long conversation, beside the wait for a full replay."""

import os
import subprocess
import time

from conversation import as_turns, made_up
from harness import UNSPOOL, Bench, Figure, Handler, run_benchmarks

TURNS = int(os.environ.get("TURNS", "500"))
STEPS_BACK = 12
PROMPT = b"(unspool) "

AGENT = """
import os, httpx
from openai import OpenAI
client, customer, messages = OpenAI(), httpx.Client(base_url=os.environ["BACKEND"]), []
while incoming := customer.post("/next").json():
    messages += incoming
    reply = client.chat.completions.create(model="bench", messages=messages)
    messages.append(reply.choices[0].message.model_dump(exclude_none=True))
    print(messages[-1])
"""


def time_at_the_prompt(debugger, command, expected):
    began, shown = time.monotonic(), b""
    debugger.stdin.write(command.encode())
    while not shown.endswith(PROMPT):
        shown += (data := debugger.stdout.read(1 << 16))
        assert data, shown
    assert expected in shown.decode(), shown
    return time.monotonic() - began


def measure(options):
    turns = list(as_turns(made_up(TURNS)))
    left = turns[::-1]

    class Conversation(Handler):
        def answer(self):
            if self.path == "/next":
                return self.send_json(left[-1][0] if left else [])
            _, message = left.pop() if left else turns[-1]  # each fork asks for the last answer again
            return self.send_json({"id": "bench", "choices": [{"index": 0, "message": message}]})

    with Bench(Conversation, AGENT) as bench:
        bench.record()
        replay, last = bench.replay(), 2 * TURNS
        assert replay.status == 0
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "bufsize": 0}
        command = [*UNSPOOL, "debug", "latest", "--step", str(last)]
        with subprocess.Popen(command, cwd=bench.folder, env=bench.environment, **pipes) as debugger:
            way = time_at_the_prompt(debugger, "", f"Step {last} of")
            seeds = range(1 + options.rounds)
            first, *forks = (time_at_the_prompt(debugger, f"fork --seed {seed}\n", "finished") for seed in seeds)
            back = [time_at_the_prompt(debugger, "back\n", f"Step {last - 1 - n} of") for n in range(STEPS_BACK)]

    def shares(waits):
        return [100 * seconds / replay.wall for seconds in waits]

    yield Figure(f"{TURNS} made-up turns: a step back in debug, of a full replay", shares(back), "%", at_most=5)
    yield Figure(f"{TURNS} made-up turns: a further fork from the last turn, of that", shares(forks), "%", at_most=5)
    yield Figure(f"{TURNS} made-up turns: debug up to the last turn, over that", [way / replay.wall])
    yield Figure(f"{TURNS} made-up turns: the first fork from there, over that", [first / replay.wall])


if __name__ == "__main__":
    run_benchmarks(__doc__, measure)
