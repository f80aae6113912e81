"""Further forks from one step. The program ends by saying on stderr which start of it this was."""

import re
import signal

import pytest

from builders import chat_answer
from support.keys import Pair
from support.rewinding import stays_behind
from support.scripted import scripted
from support.world import UNSPOOL
from unspool.store.folder import Store
from unspool.store.reader import RunFile

AGENT = """
    import asyncio, os, posix, random, sqlite3, sys
    import httpx, kit

    started = posix.urandom(8).hex()

    async def main():
        db, report = sqlite3.connect("notes.db"), open("report.tmp", "w+")
        db.executescript("pragma journal_mode=wal; create table notes(text)")
        async with httpx.AsyncClient(base_url=kit.API, verify=False) as client:
            await client.post("/charge", json={})
            for turn in range(3):
                request = {"model": "tiny", "messages": [{"role": "user", "content": os.environ.get("ASK", "é")}]}
                reply = (await client.post("/v1/chat/completions", json=request)).json()
                print(answer := reply["choices"][0]["message"]["content"], file=report, flush=True)
                kit.effect(answer)
                with db:
                    db.execute("insert into notes values (?)", [answer])
                print(db.execute("select * from notes").fetchall(), os.fstat(report.fileno()).st_size)
                await asyncio.sleep(0.001)
        db.close()
        os.replace("report.tmp", "report.txt")

    asyncio.run(main())
    print("start", started, hash(random.getstate()[1]), file=sys.stderr)
"""


@pytest.fixture
def server(world):
    def answer(path, asked):
        return b"{}" if path == "/charge" else chat_answer(f"{asked['model']} {asked['messages'][0]['content']}")

    with scripted(answer) as server:
        world.env |= {"BACKEND_URL": server.url}
        yield server


def said(result):
    """For each branch that ran to its end: its start, and the state of its random numbers."""
    return re.findall(r"start (\w+) (\S+)", result)


def content_of(world, name):
    with RunFile(Store(world.store).resolve(name)) as file:
        assert file.verify().sealed
        assert file.envelope
        run = file.load()
        steps = [
            (each.id, each.number, each.origin, each.source, each.sent(), each.received("body"), each.state)
            for each in run.steps.values()
        ]
        outputs = {each.target: run.output(each.target) for each in run.outputs if each.target != "stderr"}
        turns = [(each.ticket, each.outcome and each.outcome.step) for each in run.turns]
        # On Python 3.14, the checkpoint's import of ctypes reads two of Python's own variables.
        readings = sorted((each.source, each.key) for each in run.readings if not each.key.startswith("_PYTHON_"))
        return steps, outputs, turns, readings, run.status, run.sources.keys()


def test_a_fork_from_a_checkpoint_is_the_plain_one_and_repeats_nothing(world, server, monkeypatch):
    world.write((pair := Pair()).settings, "unspool.toml")  # so each branch has a key of its own, as well as a chain
    world.env["UNSPOOL_PRIVATE_KEY"] = pair.private
    monkeypatch.setenv("UNSPOOL_PRIVATE_KEY", pair.private)
    world.record(AGENT)
    effects, requests = world.effects(), len(server.requests)
    forks = ["""fork --result '"given"'""", "fork --max-calls 1", "fork --model large --name further"]
    session = world.unspool("debug", "first", "--step", "3", stdin="\n".join(forks))
    assert re.findall(r"unspool: (finished|stopped)", session.stderr) == ["finished", "stopped", "finished"]
    (first, its_numbers), (further, other_numbers) = said(session.stderr)
    assert (first, its_numbers != other_numbers) == (further, True)
    assert [asked["model"] for _, asked, _ in server.requests[requests:]] == ["tiny", "tiny", "large", "large"]
    assert world.effects() == effects
    assert not stays_behind(world)
    assert list((world.root / "tmp").iterdir()) == []

    plain = world.fork(3, "--model", "large", name="plain")
    assert content_of(world, "further") == content_of(world, "plain")
    assert plain.stderr.splitlines()[-3:-1] == session.stderr.splitlines()[-3:-1]  # what was saved and spent
    assert plain.output.splitlines()[-1] in session.stdout
    assert world.verdict(run="further")["output"] == plain.output


def test_what_bears_on_the_earlier_steps_has_them_replayed(world, server):
    world.record(AGENT)
    debugger = world.start(UNSPOOL, "debug", "first", "--step", "4")
    debugger.stdin.write("fork\nfork --env ASK=other\nfork --samples 2\nfork\nwhere\n")
    debugger.stdin.flush()
    shown = "".join(iter(debugger.stdout.readline, "(unspool) where\n"))
    world.edit('print("start"', 'print("edited")\nprint("start"')
    ended = world.finish(debugger, "fork\n")
    first, other, again, edited = (start for start, _ in said(ended.stderr))
    assert (again, len({first, other, edited})) == (first, 3)
    assert "tiny other" in shown
    assert "edited" in ended.stdout
    assert "no such option" in ended.stderr


def test_a_search_repeats_a_step_from_its_checkpoint_and_leaves_nothing_when_killed(world, server):
    world.record(AGENT.replace("file=sys.stderr", "flush=True"))
    seen = world.root / "seen"
    check = f"tail -1 >> {seen}; [ $(wc -l < {seen}) -lt 5 ] || kill -9 $PPID; false"
    search = world.start(UNSPOOL, "why", "first", "--check", check, "--yes")
    assert search.wait() == -signal.SIGKILL
    starts = [start for start, _ in said(seen.read_text())][1:]
    assert len(set(starts)) < len(starts) == 4
    assert not stays_behind(world)
