"""Run files that are damaged, and ones made to mislead, whose hash chain is right, through all that reads a run."""

import io
import json
import shutil
import struct
import zlib
from contextlib import suppress

import pytest

import unspool
from builders import run_command
from support.fuzzing import capped, fuzz, spoiled_bytes, spoiled_json
from support.keys import Pair
from support.misleading import contents, run_of_everything, write_misleading
from unspool.store import frames, reprotect
from unspool.store.reader import RunFile

RUN = "0123456789abcd"
OUTPUT = {"type": "output", "body": [0, 0], "target": "stdout", "step": 1, "channel": "body"}
COMMANDS = [
    *(["show", RUN, *more] for more in ([], ["--readings"], ["--decisions"], ["--redact"])),
    *(["show", RUN, "--step", step] for step in ("1", "2", "2.1", "4", "5", "6")),
    *([name, RUN] for name in ("verify", "why", "lineage", "branches")),
    ["runs"],
    ["diff", RUN, "WHOLE"],
    ["diff", "WHOLE", RUN],
]
EXPORTS = [["export", RUN, "-o", f"OUT.{ending}"] for ending in ("spool", "json", "md", "html", "otlp.json")]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return run_of_everything(tmp_path_factory.mktemp("whole")).path


@pytest.fixture
def path(tmp_path):
    (tmp_path / "store" / "runs").mkdir(parents=True)
    return tmp_path / "store" / "runs" / f"{RUN}.spool"


def chained(parts, *, index=None):
    """A file of these flags and payloads, sealed if it has an index."""
    data, chain = frames.HEADER, frames.first_link()
    for flags, payload in [*parts, *([(frames.INDEX, index)] if index else [])]:
        offset = len(data)
        frame, chain = frames.pack(chain, flags, payload)
        data += frame
    return data + (frames.pack(chain, frames.SEAL, frames.SEAL_PAYLOAD.pack(offset, chain))[0] if index else b"")


def segment(kind, plain):
    stream = zlib.compressobj(1, zlib.DEFLATED, -15)
    return kind | frames.RESTART, (stream.compress(plain) + stream.flush(zlib.Z_SYNC_FLUSH))[:-4]


def events(*each):
    return segment(frames.EVENTS, b"".join(json.dumps(event).encode() + b"\n" for event in each))


def frames_of(data):
    return [(f.flags, f.payload) for f in frames.read_frames(io.BytesIO(data), "", len(frames.HEADER), len(data))]


def check_commands(path, whole, commands):
    """Each answers, or refuses in one line. Returns how many answered."""
    store, answered = path.parents[1], 0
    for words in commands:
        given = [word.replace("WHOLE", str(whole)).replace("OUT", str(store.parent / "out")) for word in words]
        try:
            result = run_command(store, *given)
        except BaseException as error:
            error.add_note(f"in unspool {' '.join(words)}")
            raise
        assert result.status in (0, 1, 2)
        if result.status == 2:
            assert (result.err[:9], result.err.count("\n"), "; " in result.err) == ("unspool: ", 1, True), result.err
            assert words[0] != "runs", f"one file keeps the others from being listed: {result.err}"
        elif "--json" in words:
            assert result.json is not None
        assert "\x1b" not in result.err + result.out, "a run's text acts on the terminal"
        answered += result.status != 2
    for made in store.glob("catalog*"):
        shutil.rmtree(made) if made.is_dir() else made.unlink()
    return answered


def some_commands(chance):
    return [*(words + ["--json"] * chance.randrange(2) for words in chance.sample(COMMANDS, 3)), chance.choice(EXPORTS)]


def test_every_command_answers_for_the_whole_run(whole, path):
    shutil.copy(whole, path)
    assert check_commands(path, whole, COMMANDS + EXPORTS) == len(COMMANDS + EXPORTS)


@pytest.mark.parametrize("is_encrypted", [False, True], ids=["plain", "encrypted"])
def test_damaged_bytes_are_never_read_as_content(whole, path, is_encrypted, monkeypatch):
    shutil.copy(whole, path)
    if is_encrypted:
        monkeypatch.setenv("UNSPOOL_PRIVATE_KEY", (pair := Pair()).private)
        with RunFile(path) as file:
            reprotect.encrypt(file, pair.protection)
    data, truth, store = path.read_bytes(), contents(path), path.parents[1]
    step = unspool.load_step(RUN, 2, store=store)

    def attempt(chance):
        path.write_bytes(spoiled := spoiled_bytes(data, chance))
        with suppress(unspool.UnspoolError):
            found = unspool.verify(RUN, store=store)
            assert (found.intact and found.sealed) == (spoiled == data)
        with suppress(unspool.UnspoolError):
            assert (read := unspool.load_step(RUN, 2, store=store)) == step or read.state == "unfinished"
        with suppress(unspool.UnspoolError):
            assert (read := contents(path)) == truth[: len(read)]
            return True
        return False

    assert set(fuzz(40, attempt)) == {True, False}


def test_misleading_events_are_shown_or_refused(whole, path):
    def attempt(chance):
        write_misleading(path, whole, chance)
        return check_commands(path, whole, some_commands(chance))

    assert max(fuzz(6, attempt)) == 4


def test_misleading_frames_references_and_indexes_are_shown_or_refused(whole, path):
    *parts, (_, index), _ = frames_of(whole.read_bytes())
    said = json.loads(zlib.decompress(index, -15))

    def attempt(chance):
        made, listed = list(parts), said
        flags, payload = made[at := chance.randrange(len(made))]
        match chance.randrange(6):
            case 0:
                made[at] = flags, spoiled_bytes(payload, chance)
            case 1:
                made[at] = chance.randrange(64), payload
            case 2:
                made.insert(chance.randrange(len(made)), made.pop(at))
            case 3:
                reference = spoiled_json(chance.choice([[5, 0, 0, 5], [16, 1, 0, 16], [10, 0, 0, 5, 0, 5]]), chance)
                made.append(events(OUTPUT | {"type": chance.choice(["output", "data"]), "body": reference}))
            case _:
                listed = spoiled_json(said, chance)
        packed = zlib.compress(json.dumps(listed).encode(), wbits=-15)
        path.write_bytes(chained(made, index=packed if listed is not said or chance.random() < 0.5 else None))
        return check_commands(path, whole, some_commands(chance))

    assert min(fuzz(12, attempt)) < 4


HEADER = {"type": "run", "id": RUN, "created": 0}
STEP = {"type": "begin", "step": 1, "number": "1", "kind": "tool", "name": "t", "lane": 0, "at": 0}
MEGABYTE = 1 << 20


def repeated(size, times):
    """A reference to the first bytes of the log, many times over."""
    return [size * times, 0, *[0, size] * times]


BOMBS = {
    "a frame of 4 GB": lambda: frames.HEADER + struct.pack(">IB", 0xFFFFFFFF, frames.EVENTS) + b"x" * 100,
    "keys of 4 GB": lambda: frames.HEADER + struct.pack(">IB", 0xFFFFFFFF, frames.KEYS) + b"x" * 100,
    "events of 1 GB": lambda: chained(
        [events(HEADER), (frames.EVENTS | frames.RESTART, (segment(0, b" " * MEGABYTE)[1] + frames.SYNC_MARK) * 1000)]
    ),
    "events that swell when parsed": lambda: chained(
        [events(HEADER), segment(frames.EVENTS, b'{"type":"conditions","a":[' + b"[]," * (3 * MEGABYTE) + b"0]}\n")]
    ),
    "events nested deeply": lambda: chained([events(HEADER), segment(frames.EVENTS, b"[" * 100_000 + b"\n")]),
    "steps nested deeply": lambda: chained(
        [events(HEADER, STEP, *(STEP | {"step": n + 1, "parent": n, "number": "1.1"} for n in range(1, 1500)))]
    ),
    "a step inside itself": lambda: chained([events(HEADER, STEP, STEP | {"parent": 1, "number": "1.1"})]),
    "steps inside each other": lambda: chained(
        [
            events(
                HEADER,
                STEP | {"parent": 2},
                STEP | {"step": 2, "parent": 1},
                OUTPUT,
            )
        ]
    ),
    "a run that is its own parent": lambda: chained([events(HEADER | {"fork": {"parent": RUN, "at": "1"}}, STEP)]),
    "a body of 1 TB": lambda: chained(
        [segment(frames.DATA, bytes(MEGABYTE)), events(HEADER, STEP | {"body": [1 << 40, 0, 0, 1 << 40]})]
    ),
    "a body of 250 MB": lambda: chained(
        [segment(frames.DATA, bytes(MEGABYTE)), events(HEADER, STEP | {"body": repeated(MEGABYTE, 250)})]
    ),
    "a list of extents that lists itself": lambda: chained(
        [segment(frames.DATA, struct.pack(">QQ", 0, 16)), events(HEADER, STEP | {"body": [16, 1 << 30, 0, 16]})]
    ),
}


@pytest.mark.parametrize("name", BOMBS)
def test_a_small_file_takes_no_more_than_the_caps_allow(whole, path, name):
    path.write_bytes(BOMBS[name]())
    commands = [["show", RUN], ["show", RUN, "--step", "1"], ["verify", RUN], ["diff", RUN, "WHOLE"], EXPORTS[1]]
    with capped(megabytes=100):
        check_commands(path, whole, [*commands, ["runs"], ["why", RUN], ["branches", RUN]])
