"""When the next in line overtakes the holder."""

import sys
import threading
import time

import pytest

from unspool.engine import gate as gates
from unspool.engine.gate import Gate, Patience


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a slow thread from a busy one")
@pytest.mark.parametrize("computes", [True, False], ids=["computing", "kept from a processor"])
def test_only_work_counts_against_the_holder(computes, monkeypatch):
    monkeypatch.setattr(gates, "work_done", lambda _: object())  # as for a thread that is ready to run
    monkeypatch.setattr(Patience, "RECORDING", (0.01, 600))
    gate, overtook, looks = Gate(Patience.RECORDING, lambda _: looks.append(1) or True), [], []
    waiter = threading.Thread(target=lambda: overtook.append(gate.enter()))
    waiter.start()
    while not overtook and len(looks) < (1000 if computes else 8):
        sum(range(1000)) if computes else time.sleep(0.01)
    gate.rest()
    waiter.join()
    assert overtook == [computes]


def test_the_last_in_line_gets_a_crowd_past_holders_that_all_block(monkeypatch):
    monkeypatch.setattr(gates, "_RARE_POLL", 600)
    gate, overtook, all_passed = Gate(Patience.RECORDING, lambda _: False), [], threading.Barrier(21, timeout=60)

    def pass_and_block():
        overtook.append(gate.enter())
        all_passed.wait()

    for _ in range(20):
        threading.Thread(target=pass_and_block, daemon=True).start()
    all_passed.wait()
    assert overtook == [True] * 20
