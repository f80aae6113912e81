"""Generated concurrent programs. `python benchmarks/faults.py` tries a thousand, under load."""

import pytest

from support.generated import try_program

pytestmark = pytest.mark.needs("httpx")


@pytest.mark.parametrize("seed", [0, 29, 154])  # between them, 28 of the 29 kinds of call and node
def test_it_replays_and_its_mutant_diverges(world, seed):
    assert try_program(world, seed) is None
