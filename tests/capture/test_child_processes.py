"""Python programs that the recorded one starts, and the jobs of process pools."""

import json

import pytest

from support.world import AGENT, KEYS

CHILD = """
    import sys
    from kit import effect, run_agent

    def refund(order):
        effect(f"refund for {sys.argv[1]}")
        return order

    print(run_agent(refund, prompt=" ".join(sys.argv[1:])), sys.stdin.read(), {"a", "b", "c", "d", "e"})
    sys.exit(3)
"""


def runs(world, *options):
    return json.loads(world.unspool("runs", "--json", *options).stdout)


def test_a_python_child_is_a_run_of_its_own_and_its_parent_replays_without_it(world):
    world.write(CHILD, "child.py")
    world.env["SHOP_TOKEN"] = secret = "Qm3Zx81LwPv7Kd52RtYb9Nc4"
    recorded = world.record("""
        import asyncio, os, subprocess, sys

        token = os.environ.pop("SHOP_TOKEN")  # only the parent sees it under its name
        done = subprocess.run([sys.executable, "child.py", "one", token], input=b"in", capture_output=True)
        print(done.returncode, done.stdout, flush=True)

        async def main():
            child = await asyncio.create_subprocess_shell("python -u child.py 'two; three'", stdin=subprocess.DEVNULL)
            print(await child.wait())

        asyncio.run(main())
    """)
    assert world.effects() == ["refund for one", "refund for two; three"]
    parent = world.show("latest")
    assert (parent["name"], [step["kind"] for step in parent["steps"]]) == ("first", ["command", "command"])
    children = {run["tags"]["parent_step"]: run for run in runs(world, "--tag", f"parent={parent['id']}")}
    assert {step: run["exit_status"] for step, run in children.items()} == {"1": 3, "2": 3}
    assert [step["kind"] for step in world.show(children["2"]["id"])["steps"]] == ["model", "tool", "model", "human"]
    stored = world.decoded()
    assert not any(each in stored for each in (secret, *KEYS.values()))
    assert not list((world.store / "running").iterdir())

    assert world.fork(1, run=children["2"]["id"], status=1).allow[0] == "--tool refund=live"
    world.drift()
    verdict = world.verdict()
    assert (verdict["result"], verdict["output"]) == ("identical", recorded.stdout)
    for child in children.values():
        assert child["id"] in str(verdict["notes"])
        assert child["id"] in str(parent["steps"][int(child["tags"]["parent_step"]) - 1]["notes"])
        assert world.verdict(run=child["id"])["result"] == "identical"


def test_a_child_sees_the_same_world_and_leaves_no_run_if_it_called_nothing(world):
    world.write(
        "import os, sys; print(sorted(os.environ.items()), sys.path, sys.argv, sys.flags.isolated, sys.stdin.read())",
        "child.py",
    )
    world.write("""
        import os, subprocess, sys

        os.putenv("BEHIND_THE_BACK", "1")
        for options in ({}, {"env": {"PYTHONPATH": "lib", "PYTHONHASHSEED": "random"}}):
            for flags in ([], ["-I"], ["-X", "utf8", "-S"]):
                subprocess.run([sys.executable, *flags, "child.py"], input=b"in", **options)
        subprocess.run("python child.py && env | sort", shell=True)
        subprocess.run([sys.executable, "--version"])
    """)
    assert world.record().stdout == world.run().stdout
    assert len(runs(world)) == 1


WORK = """
    import time
    from kit import effect, get

    def work(number):
        effect(number)
        if number == 3:
            raise KeyError(get("/why")["value"])
        return number, get(f"/work?delay={0.1 * (number % 2)}|{0.1 * (1 - number % 2)}")["value"]

    def rest(seconds):
        time.sleep(seconds)
"""


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_the_jobs_of_an_executor_are_steps(world, method):
    world.write(WORK, "work.py")
    del world.env["TMPDIR"]  # too long for a socket's address
    recorded = world.record(f"""
        import asyncio, multiprocessing
        from concurrent.futures import ProcessPoolExecutor, as_completed
        from kit import effect
        from work import rest, work

        async def main(pool):
            print(await asyncio.get_running_loop().run_in_executor(pool, work, 8))

        if __name__ == "__main__":
            context = multiprocessing.get_context("{method}")
            with ProcessPoolExecutor(2, context, effect, ("hired",)) as pool:
                for job in as_completed([pool.submit(work, number) for number in (1, 2, 3)]):
                    print(repr(job.exception() or job.result()))
                print(list(pool.map(work, (4, 5, 6), chunksize=2)))
                asyncio.run(main(pool))
                waiting = [pool.submit(rest, 0.05) for _ in range(9)]
                print(waiting[-1].cancel(), waiting[-1].cancelled())
            print([job.done() for job in waiting])
            late = ProcessPoolExecutor(1, context)
            late.submit(work, 9).add_done_callback(lambda job: print(job.result()))
    """)
    assert "not captured" not in recorded.stderr
    assert recorded.stdout.splitlines()[-1].startswith("(9, ")
    assert world.kinds() == ["job"] * 16
    world.drift()
    world.assert_replays(recorded, times=2)
    assert "what a worker process did or printed is not captured" in world.replay().stderr


@pytest.mark.parametrize("method", ["fork", "forkserver"])  # the defaults up to Python 3.13, and since
def test_the_jobs_of_a_pool_are_steps_and_a_fork_runs_none_unless_allowed(world, method):
    world.write(WORK, "work.py")
    del world.env["TMPDIR"]  # too long for a socket's address
    recorded = world.record(f"""
        import itertools, multiprocessing
        from kit import ask, effect
        from work import rest, work

        if __name__ == "__main__":
            multiprocessing.set_start_method({method!r})
            with multiprocessing.Pool(1) as pool:
                pool.apply_async(rest, (600,))
            pool = multiprocessing.Pool(2, effect, ("hired",))
            print(pool.apply(work, (0,)), pool.map(work, (1, 2)), pool.map(work, []))
            failed = pool.starmap_async(work, [(3,)], error_callback=lambda error: print(repr(error)))
            failed.wait()
            in_order = pool.imap(work, (4, 5, 6), 2)
            as_they_come = pool.imap_unordered(work, (number for number in (7, 8) if ask("Go on?")))
            pool.close()
            print(list(in_order), list(as_they_come), failed.successful())
            pool.join()
            with multiprocessing.Pool(1) as pool:
                print(pool.apply(len, (ask("How long?"),)))
    """)
    assert "not captured" not in recorded.stderr
    world.assert_replays(recorded, times=2)
    changed = world.fork(2, "--result", '[0, "other"]', status=1)
    assert changed.output.startswith("(0, 'other') [(1, ")
    assert (changed.effects, changed.allow) == ([], ["--tool len=live"])
    last = len(world.show()["steps"]) - 1
    allowed = world.fork(last, "--tool", "len=live", name="allowed")
    assert (allowed.output, allowed.effects) == (recorded.stdout, [])
    world.assert_branch_replays(allowed)


def test_a_result_that_cannot_be_stored_is_named(world):
    recorded = world.record("""
        import array, multiprocessing
        if __name__ == "__main__":
            with multiprocessing.Pool(1) as pool:
                print(pool.apply(array.array, ("i", [1])))
    """)
    assert recorded.stdout == "array('i', [1])\n"
    assert "not captured: the array" in recorded.stderr
    assert world.verdict()["result"] == "not captured"


def test_a_service_shares_its_pools_between_runs_and_uses_them_as_it_starts(world):
    world.write("""
        import multiprocessing, os
        from concurrent.futures import ProcessPoolExecutor
        import unspool

        def draw():
            return os.urandom(4).hex()

        multiprocessing.set_start_method("fork")  # the others would import this file, and so start pools, in a worker
        executor, pool = ProcessPoolExecutor(1), multiprocessing.Pool(1)

        @unspool.agent
        def handle():
            return executor.submit(draw).result(), pool.apply(draw)

        if __name__ == "__main__":
            executor.submit(draw).result(), pool.apply(draw)
            handle(), handle()
    """)
    assert world.unspool("record", "--service", "--", *AGENT).returncode == 0
    assert [step["kind"] for step in world.show("latest")["steps"]] == ["job", "job"]
    assert world.verdict(run="latest")["result"] == "identical"  # a worker left behind would hold stderr open
