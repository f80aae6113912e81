"""Ten thousand runs in one process: its memory, descriptors, threads and live objects must stay flat.

python benchmarks/endurance.py [--runs 10000]
"""

import argparse
import sys
import tempfile
from contextlib import closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.endurance import endure
from support.world import World

_MOST_GROWTH = {"kilobytes": 2000, "descriptors": 0, "threads": 0, "objects": 500}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000)
    runs, marks = parser.parse_args().runs, []
    with tempfile.TemporaryDirectory() as folder, closing(World(Path(folder).resolve())) as world:
        for mark in endure(world, [runs // 10] * 10):
            marks.append(mark)
            print("  ".join(f"{value:,} {name}" for name, value in mark.items()), flush=True)
        verdict = world.verdict(run="latest")["result"]
    grown = [name for name, most in _MOST_GROWTH.items() if marks[-1][name] - marks[0][name] > most]
    print(f"after the first tenth, {' and '.join(grown) or 'nothing'} grew; the last run's replay is {verdict}")
    return int(bool(grown) or verdict != "identical" or marks[-1]["written"] != runs // 10 * 10)


if __name__ == "__main__":
    sys.exit(main())
