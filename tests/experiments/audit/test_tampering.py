"""Whatever is done to a packet or a signed run, `verify` catches it and names it."""

import json
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from builders import recording
from support.audits import events_of, key_pair, named, parts_of, rewrite, sign, zipped
from unspool import verify
from unspool.exchange.audit.api import packet_of
from unspool.experiments.audit import zips
from unspool.experiments.audit.packet import manifest_of
from unspool.store import frames

STEPS = 5


def seeded(examples):
    return lambda test: settings(max_examples=examples, derandomize=True, database=None, deadline=None)(
        given(data=st.data())(test)
    )


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tampering")
    pair, store = key_pair(folder, "audit"), folder / "store"
    with recording(store) as run:
        run.converse([("look_up", {"order": 7}, {"total": 48}), ("refund", {"amount": 48}, "r_1")])
    sign(store, run, pair)
    packet = packet_of(run.id, key=pair.private, store=store).data
    parts = parts_of(packet)
    (folder / "run.spool").write_bytes(parts["run.spool"])

    def check(data):
        (folder / "packet.zip").write_bytes(data)
        return verify(folder / "packet.zip", key=pair.public, store=store)

    def check_run(data):
        run.path.write_bytes(data)
        return verify(run.id, key=pair.public, store=store)

    return SimpleNamespace(
        packet=packet,
        parts=parts,
        check=check,
        check_run=check_run,
        with_run=lambda data: check(zips.pack((parts | {"run.spool": data}).items())),
        events=events_of(folder / "run.spool"),
        rewrite=lambda events, sealed=True: rewrite(folder / "forged.spool", events, sealed),
    )


def spoilt(data, content):
    at = data.draw(st.integers(0, len(content) - 1))
    how = data.draw(st.sampled_from(["flip", "drop", "insert", "cut", "append"]))
    byte = data.draw(st.integers(1, 255))
    return {
        "flip": content[:at] + bytes([content[at] ^ byte]) + content[at + 1 :],
        "drop": content[:at] + content[at + byte :],
        "insert": content[:at] + bytes([byte]) + content[at:],
        "cut": content[:at],
        "append": content + bytes([byte]),
    }[how]


def frames_of(run):
    pieces, at = [], len(frames.HEADER)
    while at < len(run):
        length, flags = frames.HEAD.unpack_from(run, at)
        pieces.append((flags, run[at + frames.HEAD.size :][:length]))
        at += frames.HEAD.size + length + frames.LINK_SIZE
    return pieces


def chained(pieces):
    run, chain = frames.HEADER, frames.first_link()
    for flags, payload in pieces:
        payload = payload[:8] + chain if flags == frames.SEAL else payload
        frame, chain = frames.pack(chain, flags, payload)
        run += frame
    return run


def test_the_controls_pass(case):
    for same in (case.packet, zipped(case.parts.items())):
        assert case.check(same).signed
    assert case.with_run(chained(frames_of(case.parts["run.spool"]))).signed
    assert case.check_run(case.parts["original.spool"]).signed


def test_every_byte_of_the_zip_itself(case):
    """The parts' own bytes are left to the tests below."""
    inside = set()
    for content in case.parts.values():
        start = case.packet.index(content)
        inside.update(range(start, start + len(content)))
    outside = [at for at in range(len(case.packet)) if at not in inside]
    assert len(outside) > 800
    for at in outside:
        changed = bytearray(case.packet)
        changed[at] ^= 1 << at % 8
        assert zips.unpack(bytes(changed)).findings, at


@seeded(150)
def test_any_bytes_of_the_file(case, data):
    found = case.check(spoilt(data, case.packet))
    assert (found.intact, found.signed) == (False, False)


@seeded(150)
def test_any_part(case, data):
    entries = list(case.parts.items())
    change = data.draw(st.sampled_from(["changed", "removed", "added", "reordered"]))
    at, to = data.draw(st.lists(st.integers(0, len(entries) - 1), min_size=2, max_size=2, unique=True))
    name, content = entries[at]
    suspects = {name}
    if change == "changed":
        entries[at] = name, spoilt(data, content)
        suspects |= {"manifest.txt"} if name == "manifest.sig" else set()
    elif change == "removed":
        del entries[at]
    elif change == "added":
        suspects = {name := data.draw(st.sampled_from([name, f"../{name}", "extra.txt"]))}
        entries.insert(to, (name, content))
    else:
        suspects |= {entries[to][0]} if abs(at - to) == 1 else set()  # of two neighbours, either may have moved
        entries.insert(to, entries.pop(at))
    found = case.check(data.draw(st.sampled_from([zips.pack, zipped]))(entries))
    assert not found.intact
    assert suspects & {part for how, part, _ in named(found) if how == change}


@seeded(30)
def test_any_part_with_the_manifest_mended(case, data):
    listed = {name: content for name, content in case.parts.items() if not name.startswith("manifest")}
    name = data.draw(st.sampled_from(list(listed)))
    content = listed.pop(name)
    listed |= data.draw(st.sampled_from([{}, {name: content + b" "}]))
    forged = {"manifest.txt": manifest_of(listed), "manifest.sig": case.parts["manifest.sig"]} | listed
    assert named(case.check(zips.pack(forged.items()))) == [("changed", "manifest.txt", None)]


@seeded(100)
def test_any_frame_with_the_chain_computed_anew(case, data):
    part = data.draw(st.sampled_from(["run.spool", "original.spool"]))
    pieces = frames_of(case.parts[part])
    at = data.draw(st.integers(0, len(pieces) - 2))
    flags, payload = pieces[at]
    replacements = [[], [(flags, spoilt(data, payload))], [pieces[at]] * 2]
    pieces[at : at + 2] = data.draw(
        st.sampled_from([*([*each, pieces[at + 1]] for each in replacements), pieces[at : at + 2][::-1]])
    )
    if part == "original.spool":
        assert not case.check_run(chained(pieces)).intact
    else:
        assert ("changed", "run.spool", None) in named(case.with_run(chained(pieces)))


@seeded(60)
def test_damage_to_a_run_is_named_by_its_step(case, data):
    run, stretches = case.parts["run.spool"], json.loads(case.parts["outline.json"])["frames"]
    step = data.draw(st.integers(1, STEPS))
    place = [name for _, name, _ in stretches].index(f"step {step}")
    at = data.draw(st.integers(stretches[place - 1][0], stretches[place][0] - 1))
    flipped = run[:at] + bytes([run[at] ^ data.draw(st.integers(1, 255))]) + run[at + 1 :]
    assert named(case.with_run(flipped))[1:] == [("changed", "run.spool", str(step))]
    assert named(case.with_run(run[:at]))[1][1:] == ("run.spool", str(step))


@seeded(100)
def test_any_step_with_the_run_written_anew(case, data):
    step, change = data.draw(st.integers(1, STEPS)), data.draw(st.sampled_from(["changed", "removed", "added", "cut"]))
    own = [at for at, event in enumerate(case.events) if event.get("step") == step]
    before, inside, after = case.events[: own[0]], case.events[own[0] : own[-1] + 1], case.events[own[-1] + 1 :]
    expected = (change, "run.spool", str(step))
    if change == "changed":
        at = data.draw(st.integers(0, len(inside) - 1))
        field = data.draw(st.sampled_from([name for name in ("body", "at", "name", "state") if name in inside[at]]))
        inside[at] = inside[at] | {field: inside[at][field] + {"body": b"0", "at": 1}.get(field, "x")}
    elif change == "removed":
        inside = []
    elif change == "added":
        inside += [event | {"step": 99} | ({"number": "99"} if "number" in event else {}) for event in inside]
        expected = ("added", "run.spool", "99")
    else:
        inside, after, expected = [], [], ("cut off", "run.spool", str(step))
    forged = case.rewrite([*before, *inside, *after], sealed=change != "cut")
    assert named(case.with_run(forged)) == [("changed", "run.spool", None), expected]
    assert not case.check_run(forged).intact


@seeded(30)
def test_any_order_of_steps(case, data):
    order = list(range(1, STEPS + 1))
    at, to = data.draw(st.lists(st.integers(0, STEPS - 1), min_size=2, max_size=2, unique=True))
    suspects = {order[at], order[to]} if abs(at - to) == 1 else {order[at]}
    order.insert(to, order.pop(at))
    first, *rest = (event for event in case.events if "step" not in event)
    moved = [event for step in order for event in case.events if event.get("step") == step]
    _, (change, _, step) = named(case.with_run(case.rewrite([first, *moved, *rest])))
    assert change == "reordered"
    assert int(step) in suspects
