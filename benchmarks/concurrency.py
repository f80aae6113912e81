"""What the gate costs and what it buys, on workers that stream answers and race for one queue.

python benchmarks/gate.py [--workers N] [--rounds N]
"""

import argparse
import random
import statistics
import time

from harness import Bench, Handler

THREADS = """
import os, queue, random, threading, httpx
jobs, seen, client = queue.Queue(), [], httpx.Client(base_url=os.environ["BACKEND"], limits=httpx.Limits())
def work():
    while (job := jobs.get()) is not None:
        with client.stream("POST", "/stream", json=[job, random.random(), len(seen)]) as reply:
            for line in reply.iter_lines():
                seen.append((job, sum(range(20_000)), line))
workers = [threading.Thread(target=work) for _ in range(WORKERS)]
for job in [*range(2 * WORKERS), *[None] * WORKERS]: jobs.put(job)
for worker in workers: worker.start()
for worker in workers: worker.join()
print(hash(tuple(seen)))
"""
TASKS = """
import asyncio, os, random, httpx
async def main():
    jobs, seen = list(range(2 * WORKERS)), []
    async def work():
        while jobs:
            async with client.stream("POST", "/stream", json=[job := jobs.pop(), random.random(), len(seen)]) as reply:
                async for line in reply.aiter_lines():
                    seen.append((job, sum(range(20_000)), line))
    async with httpx.AsyncClient(base_url=os.environ["BACKEND"], limits=httpx.Limits()) as client:
        await asyncio.gather(*(work() for _ in range(WORKERS)))
    print(hash(tuple(seen)))
asyncio.run(main())
"""


class Streams(Handler):
    def answer(self):
        self.send_response(200)
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for _ in range(20):
            time.sleep(random.uniform(0, 0.2))
            self.wfile.write(b"9\r\n%08d\n\r\n" % random.randrange(10**8))
        self.wfile.write(b"0\r\n\r\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for label, program, gate in (("threads", THREADS, "true"), ("threads", THREADS, "false"), ("tasks", TASKS, "true")):
        ratios, exact = [], 0
        for _ in range(options.rounds):
            with Bench(Streams, program.replace("WORKERS", str(options.workers))) as bench:
                (bench.folder / "unspool.toml").write_text(f"gate = {gate}")
                bare, recorded = bench.run(), bench.record()
                ratios.append(recorded.wall / bare.wall)
                exact += bench.replay().status == 0
        print(
            f"{options.workers} {label}, gate = {gate}: wall time {statistics.median(ratios):.2f} of bare;"
            f" {exact} of {options.rounds} replays identical"
        )


if __name__ == "__main__":
    main()
