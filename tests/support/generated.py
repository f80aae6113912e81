"""Random concurrent programs, and edits to them that a replay must notice.

A program is a tree. Its leaves are calls, which take a random time, and its other nodes run their children together,
in a race or against a timer. All append to one list, so the output is the order in which things happened.
"""

import random
import re
from itertools import count

_OPENING = """
import asyncio, queue, random, sys, threading, time, urllib.request, uuid
from concurrent import futures
import unspool
from kit import API, ask, get

seen, lock, jitter = [], threading.Lock(), random.SystemRandom()

def path(name, word):
    return f"/{name}?word={word}&delay={random.random() * 0.02:.4f}"

@unspool.tool
def tool(word):
    time.sleep(jitter.random() * 0.02)
    if jitter.random() < 0.2:
        raise LookupError(word)
    return uuid.uuid4().hex

@unspool.tool
async def slow_tool(word):
    await asyncio.sleep(jitter.random() * 0.02)
    return uuid.uuid4().hex

def http(word):
    seen.append(get(path("value", word)))

def use(word):
    try:
        seen.append(tool(word))
    except LookupError as error:
        seen.append(repr(error))

def stream(word):
    with urllib.request.urlopen(API + path("stream", word) + "&chunks=3&gap=0.003") as reply:
        for line in reply:
            seen.append(line)

def impatient(word):
    try:
        with urllib.request.urlopen(API + path("value", word), timeout=0.012) as reply:
            seen.append(reply.read())
    except OSError as error:
        seen.append(type(error).__name__)

def threads(*jobs):
    started = [threading.Thread(target=job) for job in jobs]
    for thread in started:
        thread.start()
    for thread in started:
        thread.join()

def pool(*jobs):
    with futures.ThreadPoolExecutor(2) as workers:
        numbers = {workers.submit(job): number for number, job in enumerate(jobs)}
        for done in futures.as_completed(numbers):
            seen.append(numbers[done])

def first_in_pool(*jobs):
    with futures.ThreadPoolExecutor(2) as workers:
        started = [workers.submit(job) for job in jobs]
        done, _ = futures.wait(started, timeout=0.015, return_when=futures.FIRST_COMPLETED)
        seen.append([(each in done, each.cancel()) for each in started])

def workers(*jobs):
    waiting = queue.Queue()
    def work():
        while job := waiting.get():
            job()
    def feed():
        for job in (*jobs, None, None):
            time.sleep(random.random() * 0.005)
            waiting.put(job)
    threads(work, work, feed)

def in_turn(*jobs):
    turn = threading.Lock()
    def take(job):
        time.sleep(random.random() * 0.005)
        with turn:
            job()
    threads(*(lambda job=job: take(job) for job in jobs))

def client():
    sys.modules["httpx._main"] = None  # its command line is slow to load
    import httpx
    return httpx.AsyncClient(verify=False)

async def a_http(word):
    async with client() as session:
        seen.append((await session.get(API + path("value", word))).text)

async def a_stream(word):
    async with client() as session, session.stream("GET", API + path("stream", word) + "&chunks=3&gap=0.003") as reply:
        async for line in reply.aiter_lines():
            seen.append(line)

async def a_use(word):
    seen.append(await slow_tool(word))

async def gather(*jobs):
    await asyncio.gather(*(job() for job in jobs))

async def group(*jobs):
    async with asyncio.TaskGroup() as tasks:
        for job in jobs:
            tasks.create_task(job())

async def race(*jobs):
    started = [asyncio.ensure_future(job()) for job in jobs]
    await asyncio.wait(started, return_when=asyncio.FIRST_COMPLETED)
    seen.append([task.cancel() for task in started])
    await asyncio.gather(*started, return_exceptions=True)

async def deadline(*jobs):
    try:
        await asyncio.wait_for(gather(*jobs), random.random() * 0.04)
    except TimeoutError:
        seen.append("late")

async def limited(*jobs):
    room = asyncio.Semaphore(2)
    async def take(job):
        await asyncio.sleep(random.random() * 0.005)
        async with room:
            await job()
    await asyncio.gather(*map(take, jobs))
"""
_LEAVES = {False: ("http", "use", "stream", "impatient"), True: ("a_http", "a_stream", "a_use", "a_use")}
_NODES = {
    False: ("threads", "pool", "first_in_pool", "workers", "in_turn"),
    True: ("gather", "group", "race", "deadline", "limited"),
}
_CALL = re.compile(r"( +)((?:await )?\w+)\('(w\d+)'\)\n")


def program(seed):
    chance, numbers, functions = random.Random(seed), count(), []

    def function(depth, is_async):
        name, lines, wait = f"f{next(numbers)}", [], "await " * is_async
        for _ in range(chance.randint(1, 2)):
            draw = chance.random()
            if depth == 0 or (depth < 2 and draw < 0.3):
                jobs = [function(depth + 1, is_async) for _ in range(chance.randint(2, 3))]
                lines.append(f"{wait}{chance.choice(_NODES[is_async])}({', '.join(jobs)})")
            elif depth < 3 and draw > 0.9:
                other = function(depth + 1, not is_async)
                lines.append(f"await asyncio.to_thread({other})" if is_async else f"asyncio.run({other}())")
            else:
                word = f"w{next(numbers)}"
                lines += [f"{wait}{chance.choice(_LEAVES[is_async])}({word!r})", f"seen.append('{word} done')"]
        functions.append(f"{'async ' * is_async}def {name}():\n" + "".join(f"    {line}\n" for line in lines))
        return name

    main = function(0, is_async := chance.random() < 0.5)
    start = f"asyncio.run({main}())" if is_async else f"{main}()"
    return "\n".join([_OPENING, *functions, start, "http('w')", "print(*seen, ask(str(seen)), sep='\\n')\n"])


def mutated(source, printed, seed):
    """With one change to a call that the recording finished, and that change in words."""
    chance = random.Random(seed)
    calls = [found for found in _CALL.finditer(source) if f"{found[3]} done" in printed.splitlines()]
    if not calls:
        return source.replace("http('w')", "http('x')"), "the last call asks for something else"
    line, (indent, call, word) = (chosen := chance.choice(calls))[0], chosen.groups()
    kind, new = chance.choice(
        [
            ("asks for something else", f"{indent}{call}('{word}x')\n"),
            ("is left out", f"{indent}pass\n"),
            ("is made twice", line * 2),
            ("is followed by another note", f"{line}{indent}seen.append('more')\n"),
        ]
    )
    return source.replace(line, new), f"{word} {kind}"


def try_program(world, seed):
    """What went wrong with it, or None."""
    recorded = world.record(source := program(seed), name=(name := f"seed-{seed}"))
    verdict = world.verdict(run=name)
    if (verdict["result"], verdict["output"]) != ("identical", recorded.stdout):
        return f"it does not replay: {verdict['result']}: {verdict['summary']}"
    edited, change = mutated(source, recorded.stdout, seed)
    world.write(edited)
    if (verdict := world.verdict(run=name))["result"] != "diverged":
        return f"{change}, and the verdict is {verdict['result']}: {verdict['summary']}"
    return None
