"""Every figure that has a target on docs/performance.md, in one run. Each benchmark also runs by itself."""

from importlib import import_module

from harness import run_benchmarks

BENCHMARKS = ("conversation", "start_up", "concurrency", "suite", "rewind", "reading", "growth")

if __name__ == "__main__":
    run_benchmarks(__doc__, *(import_module(name).measure for name in BENCHMARKS))
