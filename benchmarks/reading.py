"""Whole commands on a run of 10,000 steps and a store of 100,000 runs, beside the same on 10.

The figures are CPU times, with the files in the system's cache. A run is recorded into each store before each round,
as in a store that is in use. What a command costs with no catalog yet is given apart, and has no target.
"""

import os
import sys
from pathlib import Path

from harness import UNSPOOL, Bench, Figure, Handler, run_benchmarks
from stores import as_recorded, conversation, write_run, write_runs

FEW, STEPS, RUNS = 10, 10_000, int(os.environ.get("RUNS", "100000"))
TARGET = 2


def cpu(bench, *arguments):
    cost = bench.run(*UNSPOOL, *arguments)
    if cost.status:
        raise SystemExit(f"`unspool {' '.join(arguments)}` failed")
    return cost.cpu


def store_of(bench):
    return Path(bench.folder, ".unspool")


def measure_steps(options):
    with Bench(Handler, "") as bench:
        for killed, sort in ((False, "run"), (True, "killed run")):
            sizes = {
                write_run(store_of(bench), None, as_recorded(conversation(steps)), killed=killed)[0]: steps
                for steps in (FEW, STEPS)
            }
            ratios = []
            for _ in range(options.rounds):
                few, many = (cpu(bench, "show", run, "--step", str(steps * 3 // 4 | 1)) for run, steps in sizes.items())
                ratios.append(many / few)
            yield Figure(f"show --step, late in a {sort} of {STEPS:,} steps over {FEW}", ratios, at_most=TARGET)


def measure_runs(options):
    with Bench(Handler, "") as small, Bench(Handler, "") as large:
        oldest = {small: write_runs(store_of(small), FEW)[0], large: write_runs(store_of(large), RUNS)[0]}
        commands = {
            "record": lambda bench: ("record", "--", sys.executable, "agent.py"),
            "runs": lambda bench: ("runs",),
            "show latest": lambda bench: ("show", "latest"),
            "show, by the start of an id": lambda bench: ("show", oldest[bench][:-3]),
            "show, by the oldest run's name": lambda bench: ("show", "run-0"),
        }

        def ratio(what):
            few, many = (cpu(bench, *commands[what](bench)) for bench in (small, large))
            return many / few

        for what in ("runs", "show, by the oldest run's name"):
            yield Figure(f"{what}, {RUNS:,} runs over {FEW}, with no catalog", [ratio(what)])
        rounds = [{what: ratio(what) for what in commands} for _ in range(options.rounds)]
        for what in commands:
            yield Figure(f"{what}, {RUNS:,} runs over {FEW}", [each[what] for each in rounds], at_most=TARGET)


def measure(options):
    yield from measure_steps(options)
    yield from measure_runs(options)


if __name__ == "__main__":
    run_benchmarks(__doc__, measure)
