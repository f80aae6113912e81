"""A recorder that is killed, or finds its disk full, at each change that it makes to the disk.

A short run takes one fault for each kind of recorder. `make faults` takes them all.
"""

import json
import random
import shutil
import signal
import subprocess
import sys
from itertools import product
from pathlib import Path
from typing import NamedTuple

import pytest

import unspool
from support.fuzzing import EFFORT
from support.keys import Pair
from support.world import AGENT, UNSPOOL

pytestmark = pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and cc")

# The token turns out to be a credential only in the second step, so the file is rewritten on the way.
WORK = """
import sys, urllib.request
import kit

def work(question):
    token = kit.get("/echo", question)["sha256"]
    print("step", flush=True)
    request = urllib.request.Request(kit.API + "/stream", None, {"Authorization": "Bearer " + token})
    with urllib.request.urlopen(request) as reply:
        reply.read()
    print("step", flush=True)
    kit.effect(question)
"""
PROCESS = f"""{WORK}
work("first")
sys.exit(3)
"""
SERVICE = f"""{WORK}
import unspool

@unspool.agent
def handle(question):
    work(question)

if __name__ == "__main__":
    for question in ("first", "second"):
        handle(question)
        unspool.flush(60)
        print("flushed", flush=True)
    sys.exit(3)
"""


class Recorder(NamedTuple):
    source: str
    command: tuple
    output: str
    effects: list


RECORDERS = {
    "process": Recorder(PROCESS, (UNSPOOL, "record", "--", *AGENT), "step\n" * 2, ["first"]),
    "service": Recorder(SERVICE, AGENT, "step\nstep\nflushed\n" * 2, ["first", "second"]),
}


@pytest.fixture(scope="session")
def failing_disk(tmp_path_factory):
    library = tmp_path_factory.mktemp("disk") / "failing_disk.so"
    source = Path(__file__).parents[1] / "support" / "failing_disk.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    return library


def run_on_a_failing_disk(world, library, recorder, fault, at):
    """The result, and the changes to the disk that it got to. `at` is a change's number, or the name of a call."""
    disk, count, usual = world.root / "disk", world.root / "count", world.env
    shutil.rmtree(disk, ignore_errors=True)
    (disk / "tmp").mkdir(parents=True)
    world.write(recorder.source)
    world.ledger.write_text("")
    count.write_text("")
    world.env = usual | {"LD_PRELOAD": str(library), "TMPDIR": str(disk / "tmp"), "FAULT_UNDER": f"{disk}/"}
    world.env |= {"FAULT_COUNT": str(count), "FAULT": fault, "FAULT_AT": str(at)}
    try:
        return world.run(*recorder.command), [" ".join(line.split()) for line in count.read_text().splitlines()]
    finally:
        world.env = usual


def check_the_agent(world, recorder, fault, result):
    assert "Traceback" not in result.stderr
    if fault in ("kill", "crash"):
        assert result.returncode == -signal.SIGKILL
    elif result.returncode == 2:  # `record` found the disk full before it started anything
        assert (result.stdout, world.effects(), unspool.runs(store=world.store)) == ("", [], [])
        assert (result.stderr.count("\n"), "space" in result.stderr) == (1, True)
    else:
        assert (result.returncode, result.stdout, world.effects()) == (3, recorder.output, recorder.effects)


def check_the_runs(world, recorder, fault, result):
    runs = unspool.runs(store=world.store)
    whole = [run for run in runs if run.status in ("ok", "failed")]
    assert {run.status for run in runs if run not in whole} <= {"incomplete"}
    if fault in ("full", "blip") and result.returncode != 2 and len(whole) < len(recorder.effects):
        assert "incomplete" in result.stderr or "a run was lost" in result.stderr
    if fault in ("kill", "crash") and recorder.source is SERVICE:  # it promises only what was flushed
        assert len(whole) >= result.stdout.count("flushed")
    elif fault in ("kill", "crash"):
        assert sum(finished_steps(world, run) for run in runs) >= result.stdout.count("step")
    for run in runs:
        if run in whole:  # it may lack only its seal
            assert finished_steps(world, run) == 2
        else:
            assert unspool.verify(run.id, store=world.store).status == "incomplete"
    return [(run, run in whole) for run in runs]


def finished_steps(world, run):
    if run.problem:
        assert "ends before its first event" in run.problem
        return 0
    return sum(step.state == "ok" for step in unspool.load(run.id, store=world.store).steps)


def check_the_replay(world, run, is_whole):
    result = world.replay("--json", run=run.id)
    if result.returncode == 2:
        assert "before its program started" in result.stderr or "before its first event" in result.stderr
        assert not run.step_count
        return
    verdict = json.loads(result.stdout)
    assert (verdict["result"], "incomplete" in verdict["summary"]) == ("identical", not is_whole), verdict
    if steps := finished_steps(world, run):
        world.edit(*[('"/echo"', '"/other"'), ('"/stream"', '"/other"')][steps - 1])
        assert world.verdict(run=run.id)["result"] == "diverged"


def test_a_program_that_cannot_take_its_job_runs_unrecorded_and_is_not_replayed(world, failing_disk):
    recorder = RECORDERS["process"]
    run, _ = run_on_a_failing_disk(world, failing_disk, recorder, "full", "rename")
    assert (run.returncode, run.stdout, "recording could not start" in run.stderr) == (3, recorder.output, True)
    world.record(status=3)
    replaying = recorder._replace(command=(UNSPOOL, "replay", "first"))
    run, _ = run_on_a_failing_disk(world, failing_disk, replaying, "full", "rename")
    assert (run.returncode in (1, 2), run.stdout, "Error in" in run.stderr) == (True, "", False), run.stderr


@pytest.mark.parametrize("is_encrypted", [False, True], ids=["plain", "encrypted"])
@pytest.mark.parametrize("kind", RECORDERS)
def test_no_fault_of_the_disk_harms_the_agent_or_passes_for_a_whole_run(
    world, failing_disk, kind, is_encrypted, monkeypatch
):
    recorder, chance, replayed = RECORDERS[kind], random.Random(f"{kind} {is_encrypted}"), set()
    world.store = world.root / "disk" / "store"
    world.env["UNSPOOL_STORE"] = str(world.store)
    if is_encrypted:
        world.write((pair := Pair()).settings, "unspool.toml")
        monkeypatch.setenv("UNSPOOL_PRIVATE_KEY", pair.private)
    result, changes = run_on_a_failing_disk(world, failing_disk, recorder, "none", 0)
    assert (result.returncode, result.stdout) == (3, recorder.output), result.stderr
    in_the_run = [at for at, change in enumerate(changes, 1) if ".spool" in change]
    if EFFORT == 1:
        cases = [("kill" if is_encrypted == (kind == "service") else "full", chance.choice(in_the_run[8:]))]
    else:  # encryption changes no other file, and a service has no supervisor to outlive it
        cases = [*product(("kill", "full", "blip"), in_the_run if is_encrypted else range(1, len(changes) + 1))]
        cases += product(["crash"], in_the_run if kind == "process" else ())
    failures = []
    for fault, at in cases:
        result, _ = run_on_a_failing_disk(world, failing_disk, recorder, fault, at)
        try:
            check_the_agent(world, recorder, fault, result)
            for run, is_whole in check_the_runs(world, recorder, fault, result)[:1]:
                state = run.status, run.step_count, finished_steps(world, run), run.exit_status, not run.problem
                if state not in replayed:
                    replayed.add(state)
                    world.env |= {"UNSPOOL_PRIVATE_KEY": pair.private} if is_encrypted else {}
                    check_the_replay(world, run, is_whole)
        except (AssertionError, unspool.UnspoolError) as error:
            error.add_note(f"{fault} at {at} ({changes[at - 1]}): {result.stderr}")
            failures.append(error)
        finally:
            world.env.pop("UNSPOOL_PRIVATE_KEY", None)
    print(f"{len(cases)} faults at {len(changes)} changes, {len(replayed)} replayed")
    if failures:
        raise ExceptionGroup(f"{len(failures)} of {len(cases)} faults did harm", failures)
