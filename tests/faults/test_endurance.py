"""Many runs in one process. `python benchmarks/endurance.py` records ten thousand."""

import sys

import pytest

from support.endurance import endure


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_runs_leak_nothing_and_the_last_replays(world):
    before, after = endure(world, [280, 200])  # by then its caches are full
    grown = {name: after[name] - before[name] for name in after}
    assert (grown["written"], grown["descriptors"], grown["threads"]) == (200, 0, 0)
    assert grown["objects"] < 50  # one for each run of a single kind
    assert world.verdict(run="latest")["result"] == "identical"
