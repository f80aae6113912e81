"""How storage, memory and CPU time grow with ten times the turns, chunks, lanes or runs.

Each figure is a whole command's growth over the growth of the work, so 1 is in step with it. The work grows tenfold,
but for an agent that resends its whole history: its requests grow a hundredfold, and time is held against those.
Time includes start-up, which hides a steeper part until that costs a second or two. Memory and storage are counted
from what a single turn takes, and may be a fifth over: numbers get longer, and tables grow in leaps.
`SCALE=3` makes everything three times as large, and `ONLY=chunks` picks by a word.
"""

import os
import shutil
import sys
from functools import partial
from typing import NamedTuple

from harness import UNSPOOL, Bench, Figure, Handler, run_benchmarks
from stores import write_runs

SCALE, ONLY = float(os.environ.get("SCALE", "1")), os.environ.get("ONLY", "")
BOUNDS = {"CPU": 1, "memory": 1.2, "storage": 1.2}
UNITS = {"CPU": "{:.1f} s", "memory": "{:.0f} MB", "storage": "{:,} bytes"}
LEAST_MB = 4  # any less is lost in a process's own noise
EXPORTS = ("spool", "json", "md", "html", "otlp.json")

AGENT = """
import asyncio, hashlib, json, os, sys, threading, time, urllib.request
import unspool
shape, count = sys.argv[1], int(sys.argv[2])

def ask(messages, chunks=0):
    body = json.dumps({"model": "small", "messages": messages, "stream": bool(chunks)}).encode()
    url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions?{chunks}"
    with urllib.request.urlopen(urllib.request.Request(url, body, {"content-type": "application/json"})) as answer:
        return sum(1 for _ in iter(answer.read1, b"")) if chunks else json.load(answer)["choices"][0]["message"]

def question(number):
    words = hashlib.shake_128(b"%d" % number).digest(90).hex(" ", 3)
    return {"role": "user", "content": f"Where is order {number}? {words}"}

def converse(kept):
    messages = []
    for turn in range(count):
        messages = [*messages[-kept:], question(turn)]
        messages.append(ask(messages))

@unspool.tool
async def lookup(order):
    await asyncio.sleep(0.001)
    return {"order": order}

async def tasks():
    await asyncio.gather(*map(lookup, range(count)))

def threads():
    crowd, room = [], threading.Semaphore(8)
    def work(number):
        with room:
            ask([question(number)])
    for number in range(count):
        crowd.append(threading.Thread(target=work, args=[number]))
        crowd[-1].start()
    for each in crowd:
        each.join()

{
    "window": lambda: converse(10),
    "history": lambda: converse(2 * count),
    "chunks": lambda: ask([question(0)], count),
    "tasks": lambda: asyncio.run(tasks()),
    "threads": threads,
}[shape]()
"""


class Shape(NamedTuple):
    what: str
    argument: str
    count: int  # the larger one
    work: int = 10


SHAPES = (
    Shape("turns with a window", "window", 1500),
    Shape("turns with all history", "history", 600, work=100),
    Shape("chunks", "chunks", 20_000),
    Shape("lanes, as tasks", "tasks", 3000),
    Shape("lanes, as threads", "threads", 1000),
)


class Model(Handler):
    def answer(self):
        if not (chunks := int(self.path.rpartition("?")[2])):
            message = {"role": "assistant", "content": "It has shipped. " * 10}
            self.send_json({"choices": [{"message": message, "finish_reason": "stop"}]})
            return
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for number in range(chunks):
            event = b'data: {"choices": [{"index": 0, "delta": {"content": "word %d "}}]}\n\n' % number
            self.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))
        self.wfile.write(b"0\r\n\r\n")


def costs_of(bench, commands):
    """By the command's name and the resource. The storage is what the first command leaves."""
    costs = {}
    for name, arguments in commands.items():
        if (cost := bench.run(*UNSPOOL, *arguments)).status:
            raise SystemExit(f"`unspool {' '.join(arguments)}` ended with status {cost.status}")
        costs |= {} if costs else {(name, "storage"): bench.stored()}
        costs |= {(name, "CPU"): cost.cpu, (name, "memory"): cost.mb}
    shutil.rmtree(bench.folder / ".unspool")
    return costs


def figures(what, count, work, costs_at, idle):
    """Memory is given for the command that grows most."""
    count = round(count * SCALE)
    small, large = costs_at(count // 10), costs_at(count)

    def growth(key):
        if key[1] == "CPU":
            return large[key] / small[key] / work
        return max(large[key] - idle[key], 0) / max(small[key] - idle[key], LEAST_MB) / 10

    hungriest = max((key for key in large if key[1] == "memory"), key=growth)
    for key in large:
        name, resource = key
        if resource != "memory" or key == hungriest:
            label = f"{count:,} {what}: {name}, {resource} ({UNITS[resource].format(large[key])})"
            yield Figure(label, [growth(key)], at_most=BOUNDS[resource])


def measure(options):
    """One round, whatever the options say."""
    with Bench(Model, AGENT) as bench:

        def of_a_run(shape, count):
            commands = {"record": ("record", "--", sys.executable, "agent.py", shape.argument, str(count))}
            commands |= {"replay": ("replay", "latest"), "show": ("show", "latest")}
            commands |= {"diff": ("diff", "latest", "latest")}
            return costs_of(bench, commands | {f"export {x}": ("export", "latest", "-o", f"run.{x}") for x in EXPORTS})

        def of_a_store(count):
            write_runs(bench.folder / ".unspool", count)
            commands = {"runs --all": ("runs", "--all"), "runs --text": ("runs", "--text", "absent")}
            return costs_of(bench, commands | {"show by name": ("show", "run-0"), "branches": ("branches", "latest")})

        idle = of_a_run(SHAPES[0], 1)
        for shape in SHAPES:
            if ONLY in shape.what:
                yield from figures(shape.what, shape.count, shape.work, partial(of_a_run, shape), idle)
        if ONLY in "runs":
            yield from figures("runs", 3000, 10, of_a_store, of_a_store(1))


if __name__ == "__main__":
    run_benchmarks(__doc__, measure)
