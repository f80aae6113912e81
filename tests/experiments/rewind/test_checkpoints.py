"""Going back from a checkpoint shows what a plain replay does. `starts` tells which of the two it was."""

import re
import signal
from itertools import pairwise

import pytest

from support.rewinding import rewind, stays_behind
from support.world import UNSPOOL

# The one thing that differs between two replays: it is new each time that the program starts.
START = """
    import posix
    started = posix.urandom(8).hex()
"""
# Each turn changes what a fork shares with its parent, and the next one depends on it.
FILES = f"""{START}
    import os, random, sqlite3, tempfile
    import kit

    def main():
        lines, report, spool = open("lines.txt", "rb", buffering=0), open("report.tmp", "w+"), tempfile.TemporaryFile()
        twin, db = os.dup(lines.fileno()), sqlite3.connect("notes.db")
        db.executescript("pragma journal_mode=wal; create table notes(text)")
        random.seed(1)
        for turn in range(6):
            answer = kit.ask(f"Turn {{turn}}: {{seen[-1:]}}")
            print(answer, file=report, flush=True)
            spool.write(answer.encode())
            with db:
                db.execute("insert into notes values (?)", [answer])
            with tempfile.NamedTemporaryFile(dir=".") as named, open("log.txt", "a") as log:
                log.write(answer)
                sizes = [os.fstat(each.fileno()).st_size for each in (report, log)]
            spool.seek(0)
            rows = db.execute("select count(*) from notes").fetchone()
            read = lines.read(2), os.read(twin, 2), len(spool.read())
            seen.append((read, sizes, rows, os.path.basename(named.name), hash(random.getstate()[1])))
            print("turn", turn, seen[-1])
        db.close()
        report.close()
        os.replace("report.tmp", "report.txt")

    seen = []
    main()
"""
TASKS = f"""{START}
    import asyncio, httpx, kit
    from httpx._utils import get_environment_proxies

    async def talk(client, name):
        for turn in range(2):
            async with asyncio.timeout(60):
                seen.append((name, (await client.get(f"/{{name}}")).json()["value"], asyncio.current_task().get_name()))
            print("turn", turn, seen[-1])
            await asyncio.sleep(0.001)

    async def main():
        await asyncio.to_thread(get_environment_proxies)  # leaves an idle worker, as the SDKs do
        async with httpx.AsyncClient(base_url=kit.API, verify=False) as client:
            await asyncio.gather(*(talk(client, name) for name in "abc"))

    seen = []
    asyncio.run(main())
"""
PLAIN = f"""{START}
    import threading
    import kit

    seen = []
    SETUP
    for turn in range(6):
        seen.append(kit.ask(f"Turn {{turn}}"))
        print("turn", turn, seen[-1])
"""
EVERY_OTHER_IN_A_THREAD = """def ask(prompt, real=kit.ask):
        if len(seen) % 2 == 0:
            return real(prompt)
        (thread := threading.Thread(target=real, args=[prompt])).start()
        thread.join()
    kit.ask = ask"""
OBSTACLES = """
    import asyncio, contextlib, fcntl, mmap, os, posix, signal, socket
    import kit

    kit.get("/free")
    with socket.socket():
        kit.get("/socket")
    outlet, inlet = os.pipe()
    kit.get("/pipe")
    os.close(outlet), os.close(inlet)
    with mmap.mmap(-1, 8):
        kit.get("/shared-memory")
    with open("lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        kit.get("/lock")
    signal.alarm(600)
    kit.get("/alarm")
    signal.alarm(0)
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        loop.run_until_complete(asyncio.to_thread(lambda: None))
        kit.get("/worker")
        loop.run_until_complete(loop.shutdown_default_executor())
    with open("large", "wb") as large:
        large.truncate(40 << 20)
        kit.get("/large")
    os.remove("large")
    kit.get("/free")
    kit.get("/last")
"""


def shown_by(session, expression):
    return re.findall(rf"\(unspool\) p {re.escape(expression)}\n(.*)", session)


def debug(world, *commands, step=1):
    session = rewind(world, "debug", "--step", str(step), stdin="\n".join(commands)).stdout
    assert not stays_behind(world)
    return session


def starts(session):
    return len(set(shown_by(session, "started")))


@pytest.mark.parametrize("program", [FILES, TASKS], ids=["files", "tasks"])
def test_what_is_seen_going_back_is_what_was_seen_going_forwards(world, program):
    world.write("abcdefghijklmnopqrstuvwxyz", "lines.txt")
    truth = world.record(program).stdout
    look = ("p started", "p seen", "changes")
    forwards = [line for step in range(2, 7) for line in (f"go {step}", *look)]
    backwards = [line for step in range(6, 1, -1) for line in (f"go {step}", *look)]
    session = debug(world, *forwards, "go end", *backwards, "go end")
    looks = re.findall(r"\(unspool\) p seen\n(.*?)\(unspool\) go", session, re.DOTALL)
    assert len(set(looks)) == 5
    assert looks[5:] == looks[4::-1]
    assert starts(session) == 1
    # The last way to the end is judged as any replay is, and prints the rest once.
    last_way = re.findall(r"turn \d.*", session.rpartition("go end")[2])
    assert 3 < len(last_way) <= 6
    assert last_way == truth.splitlines()[-len(last_way) :]


def test_a_program_with_a_thread_is_replayed_from_the_start(world):
    thread = "threading.Thread(target=threading.Event().wait, daemon=True).start()"
    truth = world.record(PLAIN.replace("SETUP", thread)).stdout.splitlines()
    session = debug(world, "p started", "back", "p started", "p seen[-1]", step=6)
    assert starts(session) == 2
    assert shown_by(session, "seen[-1]") == [repr(truth[3].removeprefix("turn 3 "))]


def test_a_thread_at_every_other_step_leaves_the_steps_between(world):
    world.record(PLAIN.replace("SETUP", EVERY_OTHER_IN_A_THREAD))
    assert starts(debug(world, "p started", "back", "p started", step=6)) == 1


def test_no_checkpoint_is_made_where_a_copy_would_not_be_exact(world):
    """After one, it is a copy that goes on. An expression runs in a child, so its parent says which process that is."""
    world.record(OBSTACLES)
    session = debug(world, *("p posix.getppid()", "next") * 10)
    is_copied = [before != after for before, after in pairwise(shown_by(session, "posix.getppid()"))]
    assert is_copied == [True, *[False] * 7, True]


def test_going_back_undoes_what_pdb_changed_and_takes_up_an_edit(world):
    world.record(PLAIN.replace("SETUP", "mark = 'old'"))
    debugger = world.start(UNSPOOL, "debug", "first", "--step", "3")
    typed = "pdb\n!import __main__; __main__.mark = 'typed'\nc"
    debugger.stdin.write(f"p started\n{typed}\nnext 3\np mark\nback\np mark\np started\nwhere\n")
    debugger.stdin.flush()
    before = "".join(iter(debugger.stdout.readline, "(unspool) where\n"))
    world.edit("'old'", "'newer'")
    ended = world.finish(debugger, "back\np mark\np started\n")
    after = ended.stdout
    assert "today's code, which differs in agent.py" in ended.stderr
    assert shown_by(before + after, "mark") == ["'typed'", "'old'", "'newer'"]
    assert (starts(before), starts(before + after)) == (1, 2)


def test_checkpoints_are_few_and_die_with_a_supervisor_that_is_killed(world):
    world.record(PLAIN.replace("SETUP", "").replace("range(6)", "range(40)"))
    debugger = world.start(UNSPOOL, "debug", "first")
    moves = "next\n" * 24 + "c len(seen) == 39\nrc len(seen) == 2\np len(seen), started\ngo 40\n"
    debugger.stdin.write(f"p 2, started\n{moves}pdb\n!import time; time.sleep(600)\n")
    debugger.stdin.flush()
    session = ""
    while not session.endswith("(Pdb) "):
        session += debugger.stdout.read(1) or pytest.fail(session)
    assert shown_by(session, "2, started") == shown_by(session, "len(seen), started")
    assert 3 < len(stays_behind(world, patience=0)) <= 18
    debugger.send_signal(signal.SIGKILL)
    assert not stays_behind(world)
