"""What is kept, and that no trouble with the store reaches a request."""

import ast
import os

import pytest

from unspool.store.reader import RunFile

SERVICE = """
    import kit, os, pathlib, sys, time, unspool
    @unspool.agent
    def handle(what, size=0):
        answer = kit.ask(what + " " * size)
        if what == "flag":
            unspool.current_run().flag("odd")
        if what == "fail":
            raise ValueError
        return answer
    def serve(*calls):
        for what in calls:
            try:
                assert handle(what)
            except ValueError:
                pass
    def report(timeout=30):
        print((unspool.flush(timeout), vars(unspool.recorder_status())))
"""


def run(world, rest):
    world.write(SERVICE + "".join(f"    {line}\n" for line in rest.splitlines()))
    result = world.run()
    assert result.returncode == 0, result.stderr
    flushed, status = ast.literal_eval(result.stdout)
    return flushed, status, result.stderr


def test_sampling_keeps_failed_and_flagged_runs(world):
    world.write("sample_rate = 0", "unspool.toml")
    _, status, _ = run(world, "serve('a', 'flag', 'b', 'fail')\nreport()")
    assert (status["written"], status["sampled_out"], status["buffered_bytes"]) == (2, 2, 0)
    assert [(each["status"], each["tags"]) for each in world.runs()] == [("ok", {"flagged": "odd"}), ("failed", {})]
    world.env["UNSPOOL_SAMPLE_RATE"] = "0.5"
    assert 20 < run(world, "serve(*'x' * 100)\nreport()")[1]["written"] < 80


def test_the_kill_switches(world):
    switch = "pathlib.Path(os.environ['UNSPOOL_STORE'], 'off').touch()"
    wait = "while unspool.recorder_status().enabled:\n    time.sleep(0.05)"
    _, status, _ = run(world, f"serve('a')\nunspool.flush()\n{switch}\n{wait}\nserve('b')\nreport()")
    assert (status["written"], len(world.runs())) == (1, 1)
    (world.store / "off").unlink()
    world.env["UNSPOOL_DISABLED"] = "1"
    run(world, "serve('a')\nassert type(time.time).__name__ == 'builtin_function_or_method'\nreport()")
    assert len(world.runs()) == 1


def test_a_store_that_is_gone_or_full_loses_runs_and_says_so(world):
    gone = "pathlib.Path(os.environ['UNSPOOL_STORE']).touch()"
    _, status, log = run(world, f"{gone}\nserve('a', 'b')\nreport()")
    assert (status["lost"], status["buffered_bytes"], log.count("a run was lost")) == (2, 0, 1)
    world.store.unlink()
    full = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    _, status, log = run(world, f"{full}\nserve('a', 'b')\nreport()")
    assert (status["lost"], status["written"], world.runs()) == (2, 0, [])


def test_a_store_that_hangs_stalls_no_request_and_memory_stays_bounded(world):
    (world.store / "trust").mkdir(parents=True)
    os.mkfifo(world.store / "trust" / "key")
    world.write("max_buffer_mb = 1", "unspool.toml")
    calls = "assert all(handle('a', 100_000) for _ in range(40))"
    flushed, status, log = run(world, f"{calls}\nreport(0.1)\nsys.stdout.flush()\nos._exit(0)")
    assert (flushed, status["lost"] >= 30, status["buffered_bytes"] <= 1e6) == (False, True, True)
    assert "the buffer of 1 MB is full" in log


def test_wrong_settings_do_not_stop_the_service(world):
    world.write("sample_rate = 7", "unspool.toml")
    _, status, log = run(world, "serve('a')\nreport()")
    assert (status["enabled"], "sample_rate cannot be 7" in log) == (False, True)


def test_a_killed_service_leaves_its_large_runs_as_far_as_they_got(world):
    world.write("""
        import kit, os, time, unspool
        @unspool.agent
        def handle():
            print(kit.ask("x" * 2_000_000)[:5])
            while not unspool.runs(status="running") or not unspool.load("latest").steps:
                time.sleep(0.1)
            os.kill(os.getpid(), 9)
        handle()
    """)
    world.run()
    assert [(each["status"], each["step_count"]) for each in world.runs()] == [("incomplete", 1)]


@pytest.mark.parametrize("leave", ["signal.raise_signal(15)", "os.kill(os.getpid(), 15)", "os._exit(0)", "pass"])
def test_a_process_that_ends_itself_writes_its_runs_first(world, leave):
    world.write(f"""
        import os, signal, sys, unspool
        sys.setswitchinterval(60)  # the writer's thread gets no turn unless it is waited for
        handle = unspool.agent(lambda number: number, name="handle")
        for number in range(20):
            handle(number)
        {leave}
    """)
    assert world.run().returncode == (-15 if "15" in leave else 0)
    assert [(each["name"], each["status"]) for each in world.runs()] == [("handle", "ok")] * 20
    with RunFile(min((world.store / "runs").iterdir())) as file:
        assert list(file.load().sources) == ["agent.py"]
