import os
import random
from contextlib import suppress

import pytest

import unspool
from builders import RunBuilder, chat_answer, flip, recording, support_run
from unspool.model.errors import RunDamagedError, RunFileError
from unspool.store.reader import RunFile


def contents(step):
    return step.number, step.name, step.state, step.sent(), step.received("body"), list(map(contents, step.children))


def long_run(tmp_path, steps):
    rng = random.Random(0)
    with recording(tmp_path) as run:
        for number in range(steps):
            with run.tool(f"tool_{number}", {"n": number}, value=rng.randbytes(10_000).hex()) as step:
                run.http(rng.randbytes(20_000), parent=step)
    return run.path


def test_every_truncation_keeps_the_steps_finished_before_it(tmp_path):
    run = RunBuilder(tmp_path / "run.spool")
    sizes = [run.path.stat().st_size]
    for number in range(3):
        run.http(b"answer %d" % number)
        sizes.append(run.path.stat().st_size)
    run.finish()
    run.writer.close()
    whole = run.path.read_bytes()

    for size in range(len(whole)):
        run.path.write_bytes(whole[:size])
        if size < sizes[0]:
            with pytest.raises(RunDamagedError), RunFile(run.path) as file:
                file.load()
            continue
        with RunFile(run.path) as file:
            finished = [step.received("body") for step in file.load().top_level if step.state == "ok"]
            assert finished == [b"answer %d" % number for number, end in enumerate(sizes[1:]) if end <= size]
            assert not file.verify().sealed


@pytest.mark.parametrize("exit_status", [0, None], ids=["sealed", "killed"])
def test_no_flipped_bit_passes_verify_or_is_read_as_content(exit_status, tmp_path):
    path, rng = support_run(tmp_path, exit_status=exit_status).path, random.Random(0)
    whole = path.read_bytes()
    with RunFile(path) as file:
        summary, step = file.summary(), contents(file.step(2))

    for offset in range(len(whole)):
        path.write_bytes(whole[:offset] + bytes([whole[offset] ^ 1 << rng.randrange(8)]) + whole[offset + 1 :])
        with suppress(RunFileError), RunFile(path) as file:
            assert file.verify().torn, offset
        if exit_status is not None:  # with no seal, a flipped length reads as an earlier end
            with suppress(RunFileError), RunFile(path) as file:
                assert (file.summary(), contents(file.step(2))) == (summary, step), offset


def test_seeking_finds_what_loading_finds(tmp_path):
    with RunFile(long_run(tmp_path, 60)) as file:
        assert [contents(file.step(number)) for number in range(1, 61)] == list(map(contents, file.load().top_level))
        assert file.step(0) is file.step(61) is None


def test_one_step_is_read_without_the_rest(tmp_path, monkeypatch):
    path, read, original = long_run(tmp_path, 300), [], os.pread

    def counting(*arguments):
        read.append(len(block := original(*arguments)))
        return block

    monkeypatch.setattr(os, "pread", counting)
    with RunFile(path) as file:
        assert contents(file.step(150))[1] == "tool_149"
    assert 0 < sum(read) < path.stat().st_size / 4


def test_bodies_that_begin_alike_are_whole_in_any_order(tmp_path):
    rng, pieces, bodies = random.Random(0), [], []
    with recording(tmp_path) as run:
        for _ in range(80):
            pieces.append(rng.randbytes(1500))
            bodies.append(b"".join(pieces[: rng.choice([-3, None])] + pieces[: rng.randrange(2)]))
            run.http(rng.randbytes(200), sent=bodies[-1])  # the answers part the history's pieces in the log
    with RunFile(run.path) as file:
        steps = file.load().top_level
        for number in [*range(80), *rng.sample(range(80), 80)]:
            assert steps[number].sent() == bodies[number]
        assert file._last_gathered[0]


def test_a_retrieval_is_shown_without_the_rest_of_the_run(tmp_path):
    with recording(tmp_path) as run:
        run.retrieve("search", "lamps", [{"text": "Lamps are brass."}, {"text": "Desks are oak."}])
        for _ in range(5):
            run.model(chat_answer("Brass."), prompt="Lamps are brass. Are they?")
        middle = run.path.stat().st_size + 20
        for number in range(7):
            run.http(random.Random(number).randbytes(200_000), name="x" * 200_000)
    flip(run.path, middle + 700_000)
    candidates = unspool.load_step(run.path, 1).response["candidates"]
    assert [each["chosen"] for each in candidates] == [True, False]
    with pytest.raises(RunDamagedError):
        unspool.load(run.path)


def test_a_growing_file_is_read_as_it_stood(tmp_path):
    with recording(tmp_path) as run:
        run.http(b"first")
        with RunFile(run.path) as file:
            assert file.summary().steps == 1
            run.http(random.Random(0).randbytes(600_000))
            assert [step.received("body") for step in file.load().top_level] == [b"first"]
            assert file.verify().torn == 0


@pytest.mark.parametrize("event", [{"type": "begin", "parent": 1}, {"type": "reading", "source": "clock", "values": 3}])
def test_a_malformed_event_is_damage(event, tmp_path):
    with recording(tmp_path) as run:
        run.writer.write([event])
    with RunFile(run.path) as file, pytest.raises(RunDamagedError, match="malformed"):
        file.load()
