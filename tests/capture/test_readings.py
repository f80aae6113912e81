"""Clocks and randomness: a replay reads what the recording read."""

import base64
import time

import pytest

SOURCES = {
    "time": "time.time(), time.time_ns(), time.clock_gettime(time.CLOCK_REALTIME)",
    "monotonic": "time.monotonic(), time.monotonic_ns(), time.perf_counter(), time.process_time()",
    "datetime": "datetime.now(), datetime.now(UTC), datetime.today(), datetime.utcnow(), date.today()",
    "bound early": "early_now(), early_time(), Event()",
    "random": "random.random(), random.randint(0, 10**9), random.sample(range(99), 9), random.gauss()",
    "generators": "random.Random().random(), random.SystemRandom().random(), random.Random(5).random()",
    "uuid": "uuid.uuid4(), uuid.uuid1()",
    "secrets": "secrets.token_hex(), secrets.randbelow(10**9), secrets.choice(range(10**6)), os.urandom(8)",
    "temporary names": "os.path.basename(tempfile.mkdtemp()), os.path.basename(tempfile.NamedTemporaryFile().name)",
    "set order": "list({f'tool-{n}' for n in range(30)}), hash('text')",
}


@pytest.mark.parametrize("source", SOURCES)
def test_a_value_in_a_prompt_comes_back(world, source):
    program = f"""
        import dataclasses, os, random, secrets, tempfile, time, uuid
        from datetime import UTC, date, datetime
        from time import time as early_time
        from kit import ask
        early_now = datetime.now
        @dataclasses.dataclass
        class Event:
            at: datetime = dataclasses.field(default_factory=datetime.now)
        values = {SOURCES[source]}
        ask(repr(values))
        print(values)
    """
    world.reproduce(program, control=True)


def test_the_time_zone_and_the_local_time(world):
    output = world.reproduce("""
        import logging, sys, time
        from datetime import datetime
        logging.basicConfig(stream=sys.stdout, format="%(asctime)s %(message)s")
        logging.warning("started")
        print(time.tzname, time.timezone, datetime.now().astimezone().isoformat(), datetime.fromtimestamp(0))
        print(time.strftime("%c %z"), time.ctime(), time.asctime(), time.localtime(), time.gmtime())
        time.sleep(1)
    """)
    assert "1970-01-01 05:45:00" in output


def test_recording_hands_out_real_time_and_real_randomness(world):
    source = """
        import os, random, secrets, time, uuid
        print(time.time(), random.random(), uuid.uuid4(), secrets.token_hex(), os.urandom(8).hex())
    """
    before = time.time()
    first, second = world.record(source).stdout.split(), world.record(name="second").stdout.split()
    assert before <= float(first[0]) <= float(second[0]) <= time.time()
    assert not set(first) & set(second)


def test_a_store_has_a_hash_seed_of_its_own_unless_a_random_one_is_asked_for(world):
    first = world.record('print(hash("a"))').stdout
    assert world.record().stdout == first
    world.env["PYTHONHASHSEED"] = "random"
    assert world.record().stdout != first
    del world.env["PYTHONHASHSEED"]
    world.env["UNSPOOL_STORE"] += "-other"
    assert world.record().stdout != first


def test_a_seed_gives_what_it_gives_without_unspool(world):
    world.write("""
        import random
        random.seed(7)
        state, cards = random.getstate(), list(range(9))
        random.shuffle(cards)
        random.setstate(state)
        print(cards, random.random(), hash("text"))
    """)
    world.env["PYTHONHASHSEED"] = "11"
    plain = world.run()
    assert world.reproduce() == plain.stdout


@pytest.mark.needs("pydantic")
def test_datetime_is_still_the_real_class(world):
    output = world.reproduce("""
        import datetime, pickle, pydantic
        class Note(pydantic.BaseModel):
            at: datetime.datetime = pydantic.Field(default_factory=datetime.datetime.now)
        class Stamp(datetime.datetime):
            pass
        at = Note().at
        print(type(at), type(Stamp.now()).__name__, pickle.loads(pickle.dumps(at)) == at, Note(at=at).model_dump_json())
    """)
    assert output.startswith("<class 'datetime.datetime'> Stamp True")


def test_an_extra_draw_elsewhere_shifts_nothing(world):
    recorded = world.record("""
        import random, time, uuid
        from kit import ask
        def jitter():
            return None
        def prompt():
            return f"{uuid.uuid4()} {random.random()} {time.time()}"
        jitter()
        print(ask(prompt()))
    """)
    world.edit("return None", "return random.random(), uuid.uuid4(), time.time()")
    world.assert_replays(recorded)


def test_a_background_thread_takes_none_of_the_agents_values(world):
    source = """
        import threading, time
        from kit import ask
        def now():
            return time.time()
        def keep_logging():
            while True:
                now()
                time.sleep(0.001)
        threading.Thread(target=keep_logging, daemon=True).start()
        for _ in range(5):
            stamp = now()
            print(stamp, ask(f"It is {stamp} @@delay=0.02"))
    """
    world.reproduce(source, times=3)


def test_random_bytes_can_be_left_out_of_the_run(world):
    world.write("keep_random_bytes = false", "unspool.toml")
    recorded = world.record("""
        import secrets
        print(secrets.token_bytes(33).hex()[::-1])
    """)
    # Printed backwards, since output is stored.
    key = bytes.fromhex(recorded.stdout.strip()[::-1])
    stored = world.decoded()
    assert key.hex() not in stored
    assert base64.b64encode(key).decode() not in stored
    assert world.verdict()["result"] != "identical"


def test_draws_in_bulk_come_back_and_keep_a_seeded_generator_in_step(world):
    source = """
        import random
        deck = list(range(5000))
        random.shuffle(deck)
        print(deck[:5], random.sample(deck, 600)[:5], random.choices(deck, k=600)[:5])
        random.seed(7)
        random.shuffle(deck)
        print(random.random())
    """
    printed = world.reproduce(source, control=True)
    assert printed.splitlines()[-1] == world.run().stdout.splitlines()[-1]
