"""Generated concurrent programs under CPU load: each must replay identically, and diverge once it is edited.

python benchmarks/faults.py [--programs 1000] [--first SEED] [--load PROCESSES] [--keep FOLDER]
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.generated import try_program
from support.world import World

_BURN = "import os, sys\nwhile os.getppid() == int(sys.argv[1]): sum(range(10**6))"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--load", type=int, default=1, help="busy processes beside the programs")
    parser.add_argument("--keep", type=Path, help="where to keep the store and the code of each failure")
    options, failures = parser.parse_args(), 0
    with ExitStack() as stack:
        for _ in range(options.load):
            stack.callback(subprocess.Popen([sys.executable, "-c", _BURN, str(os.getpid())]).kill)
        for seed in range(options.first, options.first + options.programs):
            with tempfile.TemporaryDirectory() as folder, closing(World(Path(folder).resolve())) as world:
                try:
                    fault = try_program(world, seed)
                except AssertionError as error:
                    fault = f"it could not be tried: {error}"
                if fault:
                    failures += 1
                    print(f"seed {seed}: {fault}", flush=True)
                    if options.keep:
                        shutil.copytree(folder, options.keep / str(seed), dirs_exist_ok=True)
            if (tried := seed - options.first + 1) % 25 == 0:
                print(f"{tried} tried, {failures} failed", file=sys.stderr, flush=True)
    print(f"{options.programs - failures} of {options.programs} replay identically, and diverge when edited")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
