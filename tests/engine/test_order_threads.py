"""Concurrent outcomes reach threads and pools in the recorded order. Each case has a plain run as its control."""

import textwrap

import pytest

PRELUDE = """
import queue, random, threading, time, uuid
from concurrent import futures
from kit import API, ask, get

def race(runner, of):
    get(f"/race?runner={runner}&of={of}")
    return runner

def together(function, arguments):
    threads = [threading.Thread(target=function, args=(each,)) for each in arguments]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
"""

ORDERS = {
    "threads_append_to_a_list": """
        order = []
        together(lambda n: order.append(race(n, 5)), range(5))
        ask(f"Summarise {order}")
        print(order)
    """,
    "thread_subclass": """
        order = []
        class Worker(threading.Thread):
            def run(self):
                order.append(race(int(self.name), 3))
        workers = [Worker(name=str(n)) for n in range(3)]
        [each.start() for each in workers]
        [each.join() for each in workers]
        print(order)
    """,
    "pool_as_completed": """
        with futures.ThreadPoolExecutor(4) as pool:
            print([done.result() for done in futures.as_completed([pool.submit(race, n, 4) for n in range(4)])])
    """,
    "pool_smaller_than_its_work": """
        order = []
        def job(n):
            get(f"/job?n={n}&delay={'0.01|0.08' if n % 2 else '0.08|0.01'}")
            order.append(n)
        with futures.ThreadPoolExecutor(2) as pool:
            list(pool.map(job, range(6)))
        print(order)
    """,
    "pool_first_completed": """
        with futures.ThreadPoolExecutor(2) as pool:
            calls = [pool.submit(get, f"/hedge?n={n}&delay={d}") for n, d in enumerate(["0.3|0.02", "0.02|0.3"])]
            done, _ = futures.wait(calls, return_when=futures.FIRST_COMPLETED)
            print([call in done for call in calls])
    """,
    "pool_callbacks": """
        order = []
        with futures.ThreadPoolExecutor(3) as pool:
            for n in range(3):
                pool.submit(race, n, 3).add_done_callback(lambda done: order.append(done.result()))
        print(order)
    """,
    "multiprocessing_thread_pool": """
        from multiprocessing.pool import ThreadPool
        with ThreadPool(3) as pool:
            print(list(pool.imap_unordered(lambda n: race(n, 3), range(3))))
    """,
    "workers_on_one_queue": """
        jobs, log = queue.Queue(), []
        def worker(name):
            while (n := jobs.get()) is not None:
                get(f"/job?n={n}&delay={'0.12|0' if n == 0 else '0.005|0.03'}")
                log.append((name, n))
        for n in [*range(9), None, None, None]:
            jobs.put(n)
        together(worker, "abc")
        print(log)
    """,
    "workers_waiting_for_a_producer": """
        jobs, log = queue.Queue(), []
        def work(name):
            if name == "producer":
                for n in range(6):
                    get(f"/next?n={n}")
                    jobs.put(n)
                jobs.put(None), jobs.put(None)
                return
            while (n := jobs.get()) is not None:
                get(f"/job?n={n}&delay={'0.15|0' if n == 0 else '0|0.03'}")
                log.append((name, n))
        together(work, ["a", "b", "producer"])
        print(log)
    """,
    "history_under_a_lock": """
        lock, history = threading.Lock(), []
        def speak(n):
            race(n, 4)
            with lock:
                history.append(n)
                get(f"/note?history={''.join(map(str, history))}&delay=0.06")
        together(speak, range(4))
        print(history)
    """,
    "semaphore": """
        slots, log = threading.Semaphore(2), []
        def job(n):
            with slots:
                log.append(f"+{n}")
                get(f"/job?n={n}&delay={'0.01|0.08' if n % 2 else '0.08|0.01'}")
                log.append(f"-{n}")
        together(job, range(5))
        print(log)
    """,
    "identical_requests": """
        answers = {}
        together(lambda n: answers.update({n: get("/sample?of=4")["value"]}), range(4))
        print(answers)
    """,
    "merged_streams": """
        from urllib.request import urlopen
        merged = []
        def pump(stream):
            with urlopen(f"{API}/stream?chunks=6&name={stream[0]}&gap={stream[1]}") as reply:
                merged.extend(stream[0] for line in reply if line.strip())
        together(pump, [("a", "0.03|0.002"), ("b", "0.011|0.04")])
        print("".join(merged))
    """,
    "readings_stay_with_their_thread": """
        drawn = {}
        def draw(n):
            race(n, 3)
            drawn[n] = (random.random(), uuid.uuid4(), time.time())
        together(draw, range(3))
        print(drawn)
    """,
    "polling_a_future": """
        with futures.ThreadPoolExecutor() as pool:
            call, ticks = pool.submit(get, "/slow?delay=0.4|0"), 0
            while not call.done():
                ticks += 1
                time.sleep(0.03)
        print(ticks)
    """,
    "polling_until_a_deadline": """
        deadline, polls = time.monotonic() + 0.3, 0
        while time.monotonic() < deadline:
            polls += 1
            get("/status?delay=0|0.2")
            time.sleep(0.02)
        print(polls)
    """,
    "spinner_on_an_event": """
        finished, spins = threading.Event(), []
        def spin():
            while not finished.wait(0.03):
                spins.append(1)
        spinner = threading.Thread(target=spin)
        spinner.start()
        get("/slow?delay=0.4|0")
        finished.set()
        spinner.join()
        print(len(spins))
    """,
    "timer_thread": """
        timer = threading.Timer(0.2, print, ["still working"])
        timer.start()
        get("/slow?delay=0.6|0")
        timer.cancel()
        timer.join()
        print("answered")
    """,
    "event_loop_in_each_thread": """
        import asyncio
        order = []
        async def main(n):
            order.append(await asyncio.to_thread(race, n, 3))
        together(lambda n: asyncio.run(main(n)), range(3))
        print(order)
    """,
}

TIMERS = {
    "future": "late = not futures.wait([futures.ThreadPoolExecutor().submit(work)], timeout=LIMIT).done",
    "join": "thread = threading.Thread(target=work); thread.start(); thread.join(LIMIT); late = thread.is_alive()",
    "event": "threading.Thread(target=work).start(); late = not finished.wait(LIMIT)",
}


def timed(timer, limit, delay, before=""):
    return PRELUDE + textwrap.dedent(f"""
        LIMIT, finished = {limit}, threading.Event()
        def work():
            {before}
            get("/think?delay={delay}")
            finished.set()
        get("/warm-up")
        {TIMERS[timer]}
        print("timed out" if late else "answered")
    """)


@pytest.mark.parametrize("name", ORDERS)
def test_the_order_is_replayed(world, name):
    world.reproduce(PRELUDE + textwrap.dedent(ORDERS[name]), control=True, times=2)


@pytest.mark.parametrize("timer", TIMERS)
def test_a_timeout_that_expired_expires_again(world, timer):
    assert world.reproduce(timed(timer, 0.3, "1|0"), control=True) == "timed out\n"


@pytest.mark.parametrize("timer", TIMERS)
def test_a_timeout_that_did_not_expire_does_not_in_a_slow_replay(world, timer):
    recorded = world.record(timed(timer, 1, "0|1.3"))
    assert recorded.stdout == "answered\n"
    world.assert_plain_run_differs(recorded)
    world.write(timed(timer, 1, "0|1.3", "import ctypes; ctypes.CDLL(None).usleep(1_100_000)"))
    world.assert_replays(recorded)


def test_a_daemon_thread_still_waiting_at_exit(world):
    source = """
        threading.Thread(target=get, args=("/watch?fault=hang",), daemon=True).start()
        print(get("/slow?delay=0.1"))
    """
    world.reproduce(PRELUDE + textwrap.dedent(source))


def test_recording_does_not_make_concurrent_calls_wait_for_each_other(world):
    # The held stream ends only if the other thread gets through while it is being read.
    source = """
        from urllib.request import urlopen
        reply = urlopen(f"{API}/stream?hold=1")
        threading.Timer(0.1, lambda: (get("/other"), get("/release"))).start()
        print(reply.read())
    """
    world.reproduce(PRELUDE + textwrap.dedent(source))


def test_a_thread_that_computes_does_not_keep_the_others_waiting(world):
    printed = world.reproduce("""
        from concurrent.futures import ThreadPoolExecutor
        stop = []
        def compute():
            while not stop:
                pass
            return "stopped"
        with ThreadPoolExecutor() as pool:
            job = pool.submit(compute)
            try:
                job.result(timeout=0.01)
            except TimeoutError:
                print("timed out")
            stop.append(True)
            print(job.result())
    """)
    assert printed == "timed out\nstopped\n"


def test_a_forked_child_can_start_threads(world):
    recorded = world.record("""
        import os, threading
        if os.fork() == 0:
            thread = threading.Thread(target=os.write, args=(1, b"in the child"))
            thread.start()
            thread.join()
            os._exit(0)
        os.wait()
    """)
    assert recorded.stdout == "in the child"
