"""Progress and Ctrl-C, in a real terminal."""

import os
import signal
import sys

import pexpect
import pytest

from support.world import PATIENCE, UNSPOOL

AGENT = """
    import sys
    from kit import get
    def spin():
        print("spinning", file=sys.stderr, flush=True)
        while True:
            pass
    # here
    print(get("/orders"))
"""
CAUGHT = "try:\n    spin()\nexcept KeyboardInterrupt:\n    sys.exit(3)"


def start(world, *arguments):
    environment = world.env | {"TERM": "xterm"}
    child = pexpect.spawn(UNSPOOL, list(arguments), PATIENCE, cwd=world.project, env=environment, encoding="utf-8")
    child.delaybeforesend = None
    return child


def interrupt(child):
    child.sendintr()
    child.expect(pexpect.EOF)
    child.wait()
    return child.before


@pytest.mark.parametrize("spinning", ["spin()", CAUGHT], ids=["uncaught", "caught"])
def test_ctrl_c_gives_no_verdict_and_leaves_nothing(world, spinning):
    world.record(AGENT)
    world.unspool("keys", "create", "audit", "--signing", "--folder", ".")
    world.edit("# here", spinning)
    files = sorted(os.listdir(world.project))
    for arguments in (["audit", "first", "--key", "audit.pem"], ["fork", "first", "--at", "1"]):
        child = start(world, *arguments, "--", sys.executable, "agent.py")
        child.expect("spinning")
        if arguments[0] == "audit":
            child.expect(r"making the packet of first \(\d+ s\)")
        printed = interrupt(child)
        assert (child.exitstatus, "Traceback" in printed, "diverged" in printed) == (130, False, False), printed
        assert arguments[0] != "audit" or printed.endswith("\r\x1b[K")
        with pytest.raises(ProcessLookupError):
            os.killpg(child.pid, 0)
    assert (sorted(os.listdir(world.project)), os.listdir(world.root / "tmp")) == (files, [])
    assert world.run_file()


def test_a_recording_ends_by_ctrl_c_as_its_program_would(world):
    world.write(AGENT)
    world.edit("# here", "spin()")
    child = start(world, "record", "--name", "first", "--", sys.executable, "agent.py")
    child.expect("spinning")
    assert "KeyboardInterrupt" in interrupt(child)
    assert child.signalstatus == signal.SIGINT


def test_ctrl_c_while_a_command_loads_is_quiet(world):
    world.write("import os, signal\nos.kill(os.getpid(), signal.SIGINT)", "../slow/click.py")
    world.env["PYTHONPATH"] = str(world.root / "slow")
    done = world.run(sys.executable, "-m", "unspool", "runs")
    assert (done.returncode, done.stderr) == (-signal.SIGINT, "")
