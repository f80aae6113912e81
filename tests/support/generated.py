"""Random concurrent programs, and edits to them that a replay must notice.

A program is a tree. Its leaves are calls, which take a random time, and its other nodes run their children together,
in a race or against a timer. Most append to one list, so the output is the order in which things happened.
"""

import random
import re
from itertools import count

_OPENING = """
import hashlib, queue, random, sys, threading, time, urllib.request, uuid
from concurrent import futures
import unspool
from kit import API, ask, get

seen, jitter = [], random.SystemRandom()

def done(word):
    # Up to a millisecond of work, by an address: no recording holds that, so a replay is delayed in other places.
    for _ in range(hashlib.sha256(f"{id(object)} {word}".encode()).digest()[0] * 100):
        pass
    sys.stderr.write(f"{word} done\\n")  # a replay does not compare stderr

def path(name, word):
    return f"/{name}?word={word}&delay={random.random() * 0.02:.4f}&chunks=4&gap=0.003"

@unspool.tool
def tool(word):
    time.sleep(jitter.random() * 0.02)
    if jitter.random() < 0.2:
        raise LookupError(word)
    return get("/value") if jitter.random() < 0.3 else uuid.uuid4().hex

@unspool.tool
async def slow_tool(word):
    await asyncio.sleep(jitter.random() * 0.02)
    return uuid.uuid4().hex

def http(word):
    seen.append(get(path("value", word)))

def model(word):
    seen.append(ask(f"{word} after {seen[-2:]}"))

def twin(word):
    seen.append((word, get("/value?delay=0.005")))  # the same request, whichever lane makes it

def use(word):
    try:
        seen.append(tool(word))
    except LookupError as error:
        seen.append(repr(error))

def stream(word):
    with urllib.request.urlopen(API + path("stream", word) + random.choice(["", "", "&fault=cut"])) as reply:
        for line in reply:
            seen.append(line)

def impatient(word):
    try:
        with urllib.request.urlopen(API + path("value", word), timeout=0.012) as reply:
            seen.append(reply.read())
    except OSError as error:
        seen.append(type(error).__name__)

def ping(word):
    get(f"/value?word={word}&delay=0.005")

def drain(word):
    with urllib.request.urlopen(API + path("stream", word)) as reply:
        reply.read()

def glance(word):
    with urllib.request.urlopen(API + path("stream", word)) as reply:
        reply.readline()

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

def on_a_signal(*jobs):
    go = threading.Event()
    def take(job):
        seen.append(go.wait(random.random() * 0.02))
        job()
    threading.Timer(0.01, go.set).start()
    threads(*(lambda job=job: take(job) for job in jobs))
    go.wait()

def client():
    sys.modules["httpx._main"] = None  # its command line is slow to load
    import httpx
    return httpx.AsyncClient(verify=False)

async def a_http(word):
    async with client() as session:
        seen.append((await session.get(API + path("value", word))).text)

async def a_stream(word):
    async with client() as session, session.stream("GET", API + path("stream", word)) as reply:
        async for line in reply.aiter_lines():
            seen.append(line)

async def a_glance(word):
    async with client() as session, session.stream("GET", API + path("stream", word)) as reply:
        async for line in reply.aiter_lines():
            seen.append(line)
            break

async def a_use(word):
    seen.append(await slow_tool(word))

async def a_ping(word):
    await slow_tool(word)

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

async def by_arrival(*jobs):
    async def numbered(number, job):
        await job()
        return number
    for next_one in asyncio.as_completed([numbered(*each) for each in enumerate(jobs)]):
        seen.append(await next_one)

async def shielded(*jobs):
    work = asyncio.ensure_future(gather(*jobs))
    try:
        async with asyncio.timeout(random.random() * 0.02):
            await asyncio.shield(work)
    except TimeoutError:
        seen.append("slow")
        await work
"""
_IN_THREADS = ("http", "model", "twin", "use", "use", "stream", "impatient", "ping", "drain", "glance")
_IN_TASKS = ("a_use", "a_use", "a_ping")
_ON_HTTPX = ("a_http", "a_http", "a_stream", "a_stream", "a_glance")
_NODES = {
    False: ("threads", "pool", "first_in_pool", "workers", "in_turn", "on_a_signal"),
    True: ("gather", "group", "race", "deadline", "limited", "by_arrival", "shielded"),
}
_UNSEEN = ("ping", "drain", "glance", "a_ping")  # these leave nothing in the output
_CALL = re.compile(r"( +)((?:await )?)(\w+)\('(w\d+)'\)\n(?= +done)")
_LAST_LINE = "print(*seen, sep='\\n')\n"
_AT_THE_END = {
    "the output lacks its last line end": "print(*seen, sep='\\n', end='')\n",
    "the first and the last note change places": "print(seen[-1], *seen[1:-1], seen[0], sep='\\n')\n",
    "the exit status is another": f"{_LAST_LINE}sys.exit(3)\n",
}


def program(seed):
    chance, numbers, functions = random.Random(seed), count(), []
    leaves = {False: _IN_THREADS, True: _IN_TASKS + _ON_HTTPX * (chance.random() < 0.6)}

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
                lines += [f"{wait}{chance.choice(leaves[is_async])}({word!r})", f"done({word!r})"]
        functions.append(f"{'async ' * is_async}def {name}():\n" + "".join(f"    {line}\n" for line in lines))
        return name

    main = function(0, is_async := chance.random() < 0.5)
    lines = ["import asyncio"] * any(each.startswith("async") for each in functions)  # it is slow to load
    lines += [_OPENING, *functions, f"sys.setswitchinterval({chance.choice([0.0001, 0.001, 0.005])})"]
    lines += ["seen.append('first')", f"asyncio.run({main}())" if is_async else f"{main}()", _LAST_LINE]
    return "\n".join(lines)


def mutated(source, recorded, seed):
    """With one change to something that the recording did, and that change in words.

    No change alters both a request and what is printed of it, since either check would then cover for the other.
    """
    chance, finished, edits = random.Random(seed), re.findall(r"(w\d+) done", recorded.stderr), {}
    for found in _CALL.finditer(source):
        line, indent, wait, call, word = found[0], *found.groups()
        changes = {"is followed by a note": f"{line}{indent}seen.append('more')\n"}
        if call != "twin":
            changes["asks for something else"] = f"{indent}{wait}{call}('{word}x')\n"
        if call in _UNSEEN:
            changes |= {"is left out": "", "is made twice": line * 2}
        if call in ("drain", "glance"):
            changes["is read to another point"] = f"{indent}{'drain' if call == 'glance' else 'glance'}('{word}')\n"
        for kind, new in changes.items() if word in finished else ():
            edits.setdefault(kind, []).append((line, new, f"{call}({word}) {kind}"))
    changes = [kind for kind in _AT_THE_END if "places" not in kind or recorded.stdout != "first\n"]
    edits["at the end"] = [(_LAST_LINE, _AT_THE_END[kind], kind) for kind in changes]
    old, new, words = chance.choice(chance.choice(list(edits.values())))
    return source.replace(old, new), words


def try_program(world, seed):
    """What went wrong with it, or None."""
    recorded = world.record(source := program(seed), name=(name := f"seed-{seed}"))
    verdict = world.verdict(run=name)
    if (verdict["result"], verdict["output"]) != ("identical", recorded.stdout):
        return f"it does not replay: {verdict['result']}: {verdict['summary']} {verdict['differences']}"
    edited, change = mutated(source, recorded, seed)
    world.write(edited)
    if (verdict := world.verdict(run=name))["result"] != "diverged":
        return f"{change}, and the verdict is {verdict['result']}: {verdict['summary']}"
    return None
