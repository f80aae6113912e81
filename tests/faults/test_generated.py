"""Generated concurrent programs. `python benchmarks/faults.py` tries a thousand, under load."""

import pytest

from support.generated import try_program

pytestmark = pytest.mark.needs("httpx")


@pytest.mark.parametrize("seed", range(3))
def test_it_replays_and_its_mutant_diverges(world, seed):
    assert try_program(world, seed) is None
