"""What recording adds to a short program, as a share of `python -c "import openai"`."""

import sys
from statistics import median

from harness import Bench, Figure, Handler, run_benchmarks

_REPEATS = 7  # for one round, as what is added is less than the noise of one run

PROGRAMS = {
    "an agent that makes one call": """
from openai import OpenAI
print(OpenAI().chat.completions.create(model="bench", messages=[]).choices[0].message.content)
""",
    "a program that imports nothing": "print('hello')",
}


class Model(Handler):
    def answer(self):
        self.send_json({"id": "bench", "choices": [{"index": 0, "message": {"content": "hello"}}]})


def measure(options):
    for what, program in PROGRAMS.items():
        with Bench(Model, program) as bench:
            rounds = [list(_round(bench)) for _ in range(options.rounds)]
        for measured, shares in zip(("wall time", "CPU"), zip(*rounds, strict=True), strict=True):
            target = 10 if "openai" in program else None
            yield Figure(f"start-up added to {what}: {measured}", shares, "%", at_most=target)


def _round(bench):
    runs = [(bench.run(sys.executable, "-c", "import openai"), bench.run(), bench.record()) for _ in range(_REPEATS)]
    assert {cost.output for _, *costs in runs for cost in costs} == {b"hello\n"}
    for measured in ("wall", "cpu"):
        unit, bare, recorded = (median(getattr(cost, measured) for cost in costs) for costs in zip(*runs, strict=True))
        yield 100 * (recorded - bare) / unit


if __name__ == "__main__":
    run_benchmarks(__doc__, measure)
