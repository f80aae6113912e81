"""Concurrent outcomes reach asyncio tasks in the recorded order.

The programs print orders and branches, not the provider's values, so the control (a plain run prints something
else) shows that the order itself was at stake. The first round answers the last request first.
"""

import textwrap

import pytest

pytestmark = pytest.mark.needs("httpx")

PRELUDE = """
import sys; sys.modules["httpx._main"] = None  # its command line takes as long to load as the rest of it
import asyncio, httpx
from kit import API, effect

async def fetch(path):
    return (await client.get(API + path)).json()

async def race(runner, of):
    await fetch(f"/race?runner={runner}&of={of}")
    return runner

async def start():
    global client
    async with httpx.AsyncClient(timeout=30, verify=False) as client:
        await main()
"""
LOOPS = {"asyncio": "asyncio.run(start())", "uvloop": "import uvloop; uvloop.run(start())"}

ORDERS = {
    "gather": """
        async def main():
            async def one(n):
                print(await race(n, 5))
            await asyncio.gather(*map(one, range(5)))
    """,
    "as_completed": """
        async def main():
            order = [await next_done for next_done in asyncio.as_completed([race(n, 4) for n in range(4)])]
            await fetch(f"/report?order={order}")
            print(order)
    """,
    "wait_first_completed": """
        async def main():
            pending = {asyncio.create_task(race(n, 4)) for n in range(4)}
            while pending:
                done, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
                print(sorted(task.result() for task in done))
    """,
    "task_group_with_shared_history": """
        async def main():
            history = []
            async def worker(n):
                for turn in range(2):
                    history.append(await race(n, 3))
                    await fetch(f"/note?history={history}")
            async with asyncio.TaskGroup() as group:
                for n in range(3):
                    group.create_task(worker(n))
            print(history)
    """,
    "losers_cancelled": """
        async def main():
            async def hedge(n, fault):
                try:
                    await fetch(f"/hedge?n={n}&delay=0.05&fault={fault}")
                    print("won", n)
                except asyncio.CancelledError:
                    print("cancelled", n)
                    await race(n % 2, 2)
                    print("cleaned up", n)
                    raise
            tasks = [asyncio.create_task(hedge(*each)) for each in enumerate(["hang|none", "hang", "none|hang"])]
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
    """,
    "task_group_fails": """
        async def main():
            async def check(n, fault):
                try:
                    (await client.get(f"{API}/check?n={n}&delay=0.05&fault={fault}")).raise_for_status()
                finally:
                    print("leaving", n)
            try:
                async with asyncio.TaskGroup() as group:
                    for each in enumerate(["hang|500", "hang", "503|hang"]):
                        group.create_task(check(*each))
            except* httpx.HTTPStatusError as errors:
                print([error.response.status_code for error in errors.exceptions])
    """,
    "identical_requests": """
        async def main():
            async def sample(n):
                print(n, (await fetch("/sample?of=5"))["value"])
            await asyncio.gather(*map(sample, range(5)))
    """,
    "merged_streams": """
        async def main():
            merged = asyncio.Queue()
            async def pump(name, gap):
                async with client.stream("GET", f"{API}/stream?chunks=6&gap={gap}&name={name}") as reply:
                    async for line in reply.aiter_lines():
                        if line:
                            await merged.put(name)
                await merged.put(None)
            pumps = [asyncio.create_task(pump(*each)) for each in [("a", "0.03|0.002"), ("b", "0.011|0.04")]]
            for _ in pumps:
                while name := await merged.get():
                    print(name, end="")
            print()
    """,
    "semaphore": """
        async def main():
            slots = asyncio.Semaphore(2)
            async def job(n):
                async with slots:
                    print("start", n)
                    await fetch(f"/job?n={n}&delay={'0.01|0.1' if n % 2 else '0.1|0.01'}")
                    print("end", n)
            await asyncio.gather(*map(job, range(5)))
    """,
    "workers_on_a_queue": """
        async def main():
            jobs = asyncio.Queue()
            async def worker(name):
                while True:
                    n = await jobs.get()
                    await fetch(f"/job?n={n}&delay={'0.15|0.005' if n == 0 else '0.01|0.04'}")
                    print(name, n)
                    jobs.task_done()
            workers = [asyncio.create_task(worker(name)) for name in "ab"]
            for n in range(6):
                jobs.put_nowait(n)
            await jobs.join()
            for each in workers:
                each.cancel()
    """,
    "polling_a_server": """
        async def main():
            while not (await fetch("/poll?after=5|2"))["done"]:
                print("waiting")
                await asyncio.sleep(0.02)
            print("done")
    """,
    "polling_a_task": """
        async def main():
            task, ticks = asyncio.create_task(fetch("/slow?delay=0.4|0")), 0
            while not task.done():
                ticks += 1
                await asyncio.sleep(0.02)
            print(ticks)
    """,
    "heartbeat": """
        async def main():
            async def beat():
                while True:
                    await asyncio.sleep(0.025)
                    print(".", end="")
            heart = asyncio.create_task(beat())
            for n in range(3):
                await fetch(f"/slow?n={n}&delay=0.12|0")
                print(n, end="")
            heart.cancel()
    """,
    "sleep_against_a_call": """
        async def main():
            async def nap():
                await asyncio.sleep(0.2)
                print("woke")
            async def call():
                await fetch("/slow?delay=0.5|0")
                print("answered")
            await asyncio.gather(call(), nap())
    """,
    "call_later": """
        async def main():
            timer = asyncio.get_running_loop().call_later(0.2, print, "still working")
            await fetch("/slow?delay=0.5|0")
            timer.cancel()
            print("answered")
    """,
    "to_thread": """
        from kit import get
        async def main():
            async def threaded(n):
                await asyncio.to_thread(get, f"/race?runner={n}&of=4")
                print("thread", n)
            async def direct(n):
                print("task", await race(n, 4))
            await asyncio.gather(threaded(0), direct(1), threaded(2), direct(3))
    """,
    "loop_woken_from_a_thread": """
        import threading
        from kit import get
        async def main():
            loop, arrived = asyncio.get_running_loop(), asyncio.Queue()
            def work(n):
                get(f"/race?runner={n}&of=3")
                loop.call_soon_threadsafe(arrived.put_nowait, n)
            for n in range(3):
                threading.Thread(target=work, args=(n,)).start()
            print([await arrived.get() for _ in range(3)])
    """,
    "shielded_call_outlives_its_timeout": """
        async def main():
            task = asyncio.create_task(fetch("/slow?delay=0.5|0"))
            try:
                await asyncio.wait_for(asyncio.shield(task), 0.2)
            except TimeoutError:
                print("late")
            await task
            print("answered")
    """,
}
ON_UVLOOP = ["as_completed", "losers_cancelled", "merged_streams", "polling_a_task", "call_later", "to_thread"]

TIMERS = {
    "timeout": "async with asyncio.timeout(LIMIT): await call",
    "wait_for": "await asyncio.wait_for(call, LIMIT)",
    "wait": "if (await asyncio.wait([asyncio.ensure_future(call)], timeout=LIMIT))[1]: raise TimeoutError",
    "as_completed": "await next(iter(asyncio.as_completed([call], timeout=LIMIT)))",
}


def program(body, loop="asyncio"):
    return "\n".join([PRELUDE, textwrap.dedent(body), LOOPS[loop]])


def timed(timer, limit, fault, before=""):
    return f"""
        LIMIT = {limit}
        async def main():
            await fetch("/warm-up")
            async def work():
                await fetch("/first")
                {before}
                await fetch("/think?fault={fault}")
            call = work()
            try:
                {TIMERS[timer]}
                print("answered")
            except TimeoutError:
                print("timed out")
            await fetch("/next")
    """


@pytest.mark.parametrize("name", ORDERS)
def test_the_order_is_replayed(world, name):
    world.reproduce(program(ORDERS[name]), control=True, times=2)


@pytest.mark.needs("uvloop")
@pytest.mark.parametrize("name", ON_UVLOOP)
def test_the_order_is_replayed_on_uvloop(world, name):
    world.reproduce(program(ORDERS[name], "uvloop"), control=True, times=2)


TIMER_CASES = [
    *((timer, "asyncio") for timer in TIMERS),
    pytest.param("timeout", "uvloop", marks=pytest.mark.needs("uvloop")),
]


@pytest.mark.parametrize(("timer", "loop"), TIMER_CASES)
def test_a_timer_that_won_wins_again(world, timer, loop):
    assert world.reproduce(program(timed(timer, 0.3, "hang|none"), loop), control=True) == "timed out\n"


@pytest.mark.parametrize(("timer", "loop"), TIMER_CASES)
def test_a_timer_that_lost_does_not_fire_in_a_slow_replay(world, timer, loop):
    recorded = world.record(program(timed(timer, 1, "none|hang"), loop))
    assert recorded.stdout == "answered\n"
    world.assert_plain_run_differs(recorded)
    # Like a pause in a debugger: real time passes, in a way that no seam sees.
    world.write(program(timed(timer, 1, "none|hang", "import ctypes; ctypes.CDLL(None).usleep(1_100_000)"), loop))
    world.assert_replays(recorded)


@pytest.mark.needs("uvloop")
def test_the_program_keeps_its_own_event_loop(world):
    body = """
        async def main():
            print(type(asyncio.get_running_loop()).__module__, await race(0, 1))
    """
    assert world.reproduce(program(body, "uvloop")) == "uvloop 0\n"


def test_parallel_tools_consumed_as_they_finish(world):
    body = """
        import unspool, random
        @unspool.tool
        async def search(n):
            await asyncio.sleep(random.random() / 100)
            effect(n)
            return await race(n, 3)
        async def main():
            print([await each for each in asyncio.as_completed([search(n) for n in range(3)])])
    """
    world.reproduce(program(body), control=True, times=5)
    assert world.tools() == ["search"] * 3


@pytest.mark.needs("aiohttp")
def test_races_and_timeouts_with_aiohttp(world):
    source = """
        import asyncio, aiohttp
        from kit import API
        async def main():
            async with aiohttp.ClientSession() as session:
                async def one(name, path, seconds):
                    try:
                        async with session.get(API + path, timeout=aiohttp.ClientTimeout(seconds)) as reply:
                            await reply.json()
                            print(name)
                    except TimeoutError:
                        print(name, "timed out")
                racers = [one(n, f"/race?runner={n}&of=3", 30) for n in range(3)]
                await asyncio.gather(one("slow", "/think?fault=hang|none", 0.3), *racers)
        asyncio.run(main())
    """
    assert "slow timed out" in world.reproduce(source, control=True, times=2)


def test_a_thread_is_back_in_the_order_when_its_loop_has_ended(world):
    """The end of a loop's default executor passes no gate, and what came after it would race with other threads."""
    recorded = world.record("""
        import asyncio
        from unspool.engine.scope import current
        asyncio.run(asyncio.to_thread(int))
        print(current().session.gate.held_here)
    """)
    assert recorded.stdout == "True\n"
