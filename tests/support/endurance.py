"""A service that records many runs of several kinds, and says what it holds after each batch."""

import json
import sys

_SERVICE = """
    import asyncio, gc, json, os, random, secrets, sys, threading, time, urllib.request
    from concurrent.futures import ThreadPoolExecutor
    import kit, unspool

    @unspool.tool
    def lookup(order):
        return {"order": order, "at": time.time(), "luck": random.random()}

    @unspool.agent
    def talk(number):
        kit.ask(f"Where is order {number}? {secrets.token_hex(500)}")
        return lookup(number)

    @unspool.agent
    def abandon(number):
        headers = {"Authorization": f"Bearer {secrets.token_hex(20)}"}  # each customer has a key of their own
        request = urllib.request.Request(f"{kit.API}/stream?gap=0&n={number}", None, headers)
        with urllib.request.urlopen(request) as reply:
            raise LookupError(reply.readline())

    @unspool.agent
    def spread(number):
        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(lookup, range(3)))

    @unspool.agent
    async def race(number):
        loser = asyncio.create_task(asyncio.sleep(60))
        found = await asyncio.wait_for(asyncio.to_thread(lookup, number), 60)
        loser.cancel()
        return found

    def serve(loop, number):
        try:
            result = (talk, abandon, spread, race)[number % 4](number)
            return loop.run_until_complete(result) if asyncio.iscoroutine(result) else result
        except LookupError:
            return None

    if __name__ == "__main__":
        loop, served = asyncio.new_event_loop(), 0
        loop.set_default_executor(ThreadPoolExecutor(1))
        for batch in map(int, sys.argv[1:]):
            for served in range(served + 1, served + 1 + batch):
                serve(loop, served)
                if served % 20 == 0:  # else the peak is that of the writer's backlog
                    unspool.flush(60)
            unspool.flush(60)
            gc.collect()
            with open("/proc/self/statm") as sizes:
                held = {"kilobytes": int(sizes.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 10}
            held |= {"descriptors": len(os.listdir("/proc/self/fd")), "threads": len(sys._current_frames())}
            held |= {"objects": len(gc.get_objects()), "blocks": sys.getallocatedblocks()}
            print(json.dumps({"written": unspool.recorder_status().written} | held), flush=True)
"""


def endure(world, batches):
    world.write(_SERVICE)
    process = world.start(sys.executable, "agent.py", *map(str, batches))
    yield from map(json.loads, process.stdout)
    result = world.finish(process)
    assert (result.returncode, result.stderr) == (0, "")
