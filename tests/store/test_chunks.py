import json
import random
import zlib

import pytest

from unspool.model.prefixes import common_prefix
from unspool.store.chunks import ChunkLog, resolve
from unspool.store.reader import RunFile
from unspool.store.writer import RunWriter

TURNS = 150


def messages(seed):
    rng = random.Random(seed)
    words = ["".join(rng.choices("etaoinshrdlucm", k=rng.randint(2, 9))) for _ in range(3000)]
    return [
        {
            "role": ("user", "assistant", "tool")[turn % 3],
            "content": " ".join(rng.choices(words, k=rng.randint(20, 300))),
        }
        for turn in range(TURNS)
    ]


def masked(history):
    return [each | {"content": "[masked]"} if each["role"] == "tool" else each for each in history[:-9]] + history[-9:]


ONE, OTHERS = messages(1), [messages(seed) for seed in range(2, 6)]
HABITS = {
    "plain": lambda turn: [ONE[:turn]],
    "timestamp in the prompt": lambda turn: [[{"role": "system", "content": f"It is {turn * 7919}."}, *ONE[:turn]]],
    "sliding window": lambda turn: [ONE[max(turn - 40, 0) : turn]],
    "masked history": lambda turn: [masked(ONE[:turn])],
    "interleaved agents": lambda turn: [history[:turn] for history in (ONE, *OTHERS)],
    "history as one string": lambda turn: ["\n".join(each["content"] for each in ONE[:turn])],
}


@pytest.mark.parametrize("habit", HABITS)
def test_storage_follows_what_is_new(habit, tmp_path):
    requests = (history for turn in range(1, TURNS + 1) for history in HABITS[habit](turn))
    bodies = [json.dumps({"messages": history, "model": "small"}).encode() for history in requests]
    writer = RunWriter.create(str(tmp_path / "run.spool"))
    for body in bodies:
        writer.write([{"type": "data", "body": body}])
    writer.close()

    unique = len(zlib.compress(json.dumps([ONE, *OTHERS] if habit == "interleaved agents" else ONE).encode()))
    assert (tmp_path / "run.spool").stat().st_size < 2.2 * unique
    with RunFile(tmp_path / "run.spool") as file:
        assert [event["body"].read() for event in file.events()] == bodies


@pytest.mark.parametrize("seed", range(10))
def test_edited_bodies_come_back_as_they_were(seed):
    rng, log, stored, body = random.Random(seed), ChunkLog(), bytearray(), b""
    for _ in range(60):
        start, size = rng.randint(0, len(body)), rng.choice([0, 1, 100, 5000, 20000])
        filler = rng.choice([rng.randbytes(size), bytes(size), body[:size]])
        body = body[:start] + filler + body[start + rng.choice([0, 1, 3000, len(body)]) :]
        reference = log.put(body)
        stored.extend(log.take_fresh())
        assert resolve(reference, lambda extents: b"".join(stored[at : at + n] for at, n in extents), 1 << 30) == body


def test_a_growing_history_before_the_tools_is_logged_about_once():
    log, tools = ChunkLog(), OTHERS[0][:8]
    for turn in range(1, TURNS + 1):
        log.put(body := json.dumps({"messages": ONE[:turn], "tools": tools}).encode())
        log.put(b"the answer, which parts one request's extents from the next: %d" % turn)
    assert log.size < 1.4 * len(body)


def test_a_repeated_body_adds_nothing():
    log, body = ChunkLog(), random.Random(0).randbytes(50_000)
    first = log.put(body)
    assert log.take_fresh() == body
    assert (log.put(body), log.take_fresh()) == (first, b"")


@pytest.mark.parametrize("reference", [[4, 0, 0, 5], [5, 17, 0, 5], [5, 0, -1, 5], [2000, 0, 0, 2000]])
def test_a_senseless_reference_is_refused(reference):
    with pytest.raises(ValueError, match="a body is"):
        resolve(reference, lambda extents: b"".join(bytes(length) for offset, length in extents), 1000)


@pytest.mark.parametrize(("one", "other", "length"), [(b"", b"a", 0), (b"abc", b"abd", 2), (b"ab", b"abc", 2)])
def test_common_prefix(one, other, length):
    assert common_prefix(one, other) == common_prefix(other, one) == length
