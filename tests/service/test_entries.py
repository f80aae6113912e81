"""Each call of an entry point is a run, which replays alone in a fresh process."""

import json
import sqlite3
from contextlib import closing

import pytest

import unspool
from unspool.engine.gate import Gate, Patience
from unspool.engine.project import Project
from unspool.engine.session import Session
from unspool.service.values import encode_result

KINDS = """
    import asyncio, dataclasses, os, random, threading
    from time import time
    from uuid import uuid4
    import httpx
    from kit import API, ask, effect, run_agent
    TONE, PROMPT, BOOT, calls = os.environ["TONE"], open("prompt.txt").read(), uuid4().hex, 0
    assert os.path.isfile("prompt.txt")
    CRM, HISTORY = "".join(reversed("7wpQk18Zh4Lm2Xd9")), "history.json"
    import unspool

    @dataclasses.dataclass
    class Ticket:
        text: str

    def refund(order):
        effect("refund")
        return str(uuid4())

    @unspool.agent
    def plain(ticket, *, user_id):
        global calls
        calls += 1
        return Ticket(f"{ask(f'{TONE} {PROMPT} {BOOT} {calls} {ticket.text} {time()} {uuid4()}')} {run_agent(refund)}")

    @unspool.agent(name="fan-out")
    async def fan_out(count):
        async with httpx.AsyncClient() as client:
            jobs = [client.get(f"{API}/race?runner={n}&of={count}") for n in range(count)]
            return [(await job).json() for job in asyncio.as_completed(jobs)]

    @unspool.agent
    def words(text):
        for _ in range(3):
            yield ask(text), random.random()

    @unspool.agent
    async def stream():
        for _ in range(2):
            await asyncio.sleep(0.01)
            yield ask("More")

    @unspool.agent
    def fails():
        raise ValueError(ask("Why"))

    class Desk:
        def __init__(self):
            self.client, self.lock = httpx.Client(), threading.Lock()
        def answer(self, question, conversation_id):
            with unspool.recording("desk") as run, self.lock:
                run.tag(cohort="blue")
                run.finish([self.client.get(API + "/faq").json(), run.id], stop_reason="max_turns")

    desk = Desk()

    async def main():
        await fan_out(3)
        return [item async for item in stream()]

    ask("outside any run")
    for user in ("ada", "bob"):
        plain(Ticket("broken"), user_id=user)
    asyncio.run(main())
    next(words("Go"))
    try:
        fails()
    except ValueError:
        desk.answer("How?", conversation_id=7)
"""


def test_every_kind_of_entry_point(world):
    world.env["TONE"] = "dry"
    world.write("Be brief.", "prompt.txt")
    world.write('["what another user said"]', "history.json")
    world.write(KINDS)
    ran = world.run()
    assert (ran.returncode, ran.stderr) == (0, "")
    runs = world.runs()
    assert [run["name"] for run in runs] == ["plain", "plain", "fan-out", "stream", "words", "fails", "desk"]
    assert [run["status"] for run in runs].count("failed") == 1
    assert (runs[1]["tags"], runs[6]["tags"]) == ({"user": "bob"}, {"conversation": "7", "cohort": "blue"})
    stored = world.decoded()
    assert ("another user" in stored, "9dX2mL4hZ81kQpw7" in stored) == (False, False)
    world.drift()
    world.env["TONE"] = "warm"
    (world.project / "prompt.txt").unlink()
    verdicts = [world.verdict(run=run["id"]) for run in runs[1:]]
    assert [verdict["result"] for verdict in verdicts] == ["identical"] * 6, verdicts
    assert json.loads(verdicts[5]["output"])[1] == runs[6]["id"]
    assert world.effects() == ["refund"] * 2

    world.edit('{run_agent(refund)}")', '{run_agent(refund)}!")')
    world.edit("yield ask(text), random.random()", "yield ask(text), 2")
    assert [each["field"] for each in world.verdict(run=runs[4]["id"])["differences"]] == ["result[0].value[1]"]


def test_a_call_is_rewound_and_forked_with_another_input(world):
    world.write(
        """
        import kit, unspool
        @unspool.agent
        def handle(question, retries=1):
            plan = kit.ask(question)
            return kit.ask(f"Follow {plan}")
        """,
        "shop.py",
    )
    world.write("import shop\nshop.handle('Where is my lamp?')")
    world.run()
    watched = json.loads(world.unspool("watch", "handle", "question", "--json").stdout)
    assert [each["value"] for each in watched] == ["'Where is my lamp?'"] * 2
    late = world.fork(2, "--result", '"Tomorrow."', run="handle")
    assert (late.sent, late.output) == ([], "Tomorrow.\n")
    branch = world.fork(1, "--input", "Where is my sofa?", run="handle")
    assert ["sofa" in body for body in branch.sent] == [True, False]
    world.assert_branch_replays(branch)
    assert "the arguments are question" in world.refusal("fork", "handle", "--at", "1", "--input", '{"q": 1}')


def test_runs_in_threads_stay_apart_and_make_their_tools_anew(world):
    world.write("""
        import kit, unspool
        from concurrent.futures import ThreadPoolExecutor
        shared = ThreadPoolExecutor(4)
        @unspool.agent
        def handle(number):
            def pay(order):
                kit.effect(number)
                return number
            paid = kit.run_agent(pay)
            return paid, list(shared.map(kit.ask, [f"{number} a", f"{number} b"]))
        if __name__ == "__main__":
            with ThreadPoolExecutor(12) as pool:
                list(pool.map(handle, range(24)))
    """)
    assert world.run().stderr == ""
    runs = [unspool.load(run["id"], store=world.store) for run in world.runs()]
    assert [[step.kind for step in run.steps] for run in runs] == [["model", "tool", "model", "model", "model"]] * 24
    for run in runs[::8]:
        assert world.verdict(run=run.id)["result"] == "identical"


def test_what_a_warm_process_had_cached_is_served_or_named(world):
    world.write("""
        import functools, os, sqlite3, kit, unspool
        @functools.cache
        def prompt(name):
            return open(f"{name}.md").read()
        @functools.cache
        def database():
            connection = sqlite3.connect("notes.db")
            connection.execute("pragma busy_timeout = 100")
            connection.execute("create table if not exists notes (text)")
            connection.commit()
            return connection
        @functools.cache
        def settings():
            return os.environ.get("REGION" + "_NAME")
        @functools.cache
        def catalogue():
            return kit.get("/catalogue")
        @unspool.agent
        def handle(wants_catalogue):
            wants_catalogue and prompt("prompts/users/" + "ada")
            with database() as connection:
                connection.execute("insert into notes values (?)", [prompt("prompts/" + "desk")])
            return kit.ask(f"{settings()} {wants_catalogue and catalogue()}")
        for wants_catalogue in (True, False, True):
            handle(wants_catalogue)
    """)
    world.env["REGION_NAME"] = "north"
    (world.project / "prompts/users").mkdir(parents=True)
    world.write("Be brief.", "prompts/desk.md")
    world.write("Ada's own words", "prompts/users/ada.md")
    world.run()
    world.write("Be thorough.", "prompts/desk.md")
    del world.env["REGION_NAME"]
    first, *later = world.runs()
    (world.store / "runs" / f"{first['id']}.spool").unlink()
    assert "Ada's own words" not in world.decoded()
    second, third = (world.verdict(run=run["id"]) for run in later)
    assert second["result"] == "identical"
    assert ("/catalogue" in third["summary"], "served 2 runs before" in third["cause"]) == (True, True)


def test_a_worker_replays_a_job_without_the_first_one(world):
    world.write("""
        import httpx, kit, sqlite3, unspool
        class Worker:
            def __init__(self, url):
                self.client = httpx.Client(base_url=url)
            @unspool.agent
            def handle(self, job, queue):
                return self.client.get("/stock").json(), queue.execute("select count(*) from jobs").fetchone()
        def main():
            global text
            worker, queue = Worker(kit.API), sqlite3.connect("queue.db")
            while rows := queue.execute("select id, text from jobs order by id limit 1").fetchall():
                number, text = rows[0]
                queue.execute("delete from jobs where id = ? and text = ?", rows[0])
                worker.handle({"text": text, "user_id": number}, queue)
        main()
    """)
    with closing(sqlite3.connect(world.project / "queue.db")) as queue:
        queue.executescript("create table jobs (id, text); insert into jobs values (1, 'my divorce'), (2, 'my lamp')")
    world.run()
    first, second = world.runs()
    (world.store / "runs" / f"{first['id']}.spool").unlink()
    assert (second["tags"], "divorce" in world.decoded()) == ({"user": "2"}, False)
    verdict = world.verdict(run=second["id"])
    assert verdict["result"] == "identical", verdict


def test_an_argument_that_could_not_be_stored_is_named_when_it_is_used(world):
    world.write("import unspool\n@unspool.agent\ndef handle(rows, cookie):\n    return rows.send(None)", "shop.py")
    world.write("import shop\nshop.handle((row for row in 'ab'), 'sid=' + 'x1899eu1aVe1kooC'[::-1])")
    world.run()
    assert "Cook1eVa1ue9981x" not in world.decoded()
    verdict = world.verdict(run="handle")
    assert (verdict["result"], "generator, not stored" in verdict["summary"]) == ("not captured", True)


@pytest.mark.needs("starlette")
def test_a_returned_response_is_compared_with_its_headers():
    from starlette.responses import RedirectResponse

    response = RedirectResponse("/orders/7")
    response.set_cookie("sid", "1")
    session = Session(project := Project("/nowhere", []), Gate(Patience.OFF, project.is_running_in))
    assert encode_result(session, response) == {"status": 307, "body": "", "headers": {"location": "/orders/7"}}


def test_inside_a_recorded_program_it_is_one_run(world):
    world.reproduce(
        "import kit, unspool\n@unspool.agent\ndef handle():\n    return kit.ask('Hi')\nprint(handle(), handle())"
    )
    assert world.kinds() == ["model", "model"]


def test_only_functions_can_be_entry_points():
    with pytest.raises(TypeError, match="needs a function"):
        unspool.agent("name")
    assert unspool.current_run().id is None


@pytest.mark.needs("anyio", "uvloop")
def test_a_deadline_that_passed_under_uvloop_passes_again_in_the_replay(world):
    world.write(
        """
        import anyio, asyncio, unspool
        async def slow():
            with anyio.move_on_after(0.05):
                await anyio.sleep_forever()
            return asyncio.get_running_loop().time()
        @unspool.agent
        async def handle():
            return await slow()
    """,
        "shop.py",
    )
    world.write("import shop, uvloop; print(uvloop.run(shop.handle()))")
    recorded = world.run()
    world.drift()
    world.assert_replays(recorded, run="latest")
    world.edit("return await slow()", "await slow(); return await slow()", "shop.py")
    assert "output" in world.verdict(run="latest")["summary"]


def test_a_script_that_ends_before_its_run_is_written_still_replays(world):
    world.write("""
        import unspool
        @unspool.agent
        def handle():
            globals().pop("__file__", None)  # as Python does when a script ends, which the writer races with
            import colorsys  # so that the list of modules is made anew
            return "done"
        print(handle())
    """)
    assert world.run().stdout == "done\n"
    assert world.verdict(run="latest")["result"] == "identical"


def test_a_temporary_file_is_removed_as_in_the_recording(world):
    world.write("""
        import os, tempfile, unspool
        @unspool.agent
        def handle():
            with tempfile.NamedTemporaryFile() as file:
                name = file.name
            return os.path.exists(name)
        print(handle())
    """)
    assert world.run().stdout == "False\n"
    assert world.verdict(run="latest")["result"] == "identical"
