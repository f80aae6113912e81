"""What the gate costs and what it buys, on workers that stream answers and race for one queue."""

import random
import time

from harness import Bench, Figure, Handler, run_benchmarks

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


def measure(options):
    for what, program, workers, gate in (
        ("64 threads", THREADS, 64, "true"),
        ("500 tasks", TASKS, 500, "true"),
        ("64 threads with gate = false", THREADS, 64, "false"),
    ):
        ratios, exact = [], []
        for _ in range(options.rounds):
            with Bench(Streams, program.replace("WORKERS", str(workers))) as bench:
                (bench.folder / "unspool.toml").write_text(f"gate = {gate}")
                bare, recorded = bench.run(), bench.record()
                assert bare.status == recorded.status == 0
                ratios.append((recorded.wall / bare.wall, recorded.cpu / bare.cpu))
                exact.append(bench.replay().status == 0)
        has_gate = gate == "true"
        wall, cpu = zip(*ratios, strict=True)
        yield Figure(f"{what}, streaming: wall time", wall, at_most=1.1 if has_gate else None)
        yield Figure(f"{what}, streaming: CPU", cpu)
        yield Figure(
            f"{what}: identical replays", [100 * sum(exact) / len(exact)], "%", at_least=100 if has_gate else None
        )


if __name__ == "__main__":
    run_benchmarks(__doc__, measure)
