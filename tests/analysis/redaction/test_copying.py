import base64
import gzip
import json
import os

import pytest

import unspool
from builders import chat_answer, chat_stream, recording, run_command, sse
from support.exports import contents, redacted_copy
from support.keys import Pair, readable_in
from support.personal import SECRET, email, found_in
from unspool.analysis.redaction.copying import write_redacted
from unspool.analysis.redaction.redactor import Redactor
from unspool.model.event_frames import event_frame
from unspool.store.access_log import read_log
from unspool.store.folder import Store
from unspool.store.reader import RunFile
from unspool.store.writer import RunWriter

ADDRESS = email("split")
PIECES = ["Write to spl", "it.per", "son@planted.te", "st", " now"]
SAID = Redactor(SECRET).text("".join(PIECES))


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "store"


def copy_of(path, **settings):
    with RunFile(path) as file:
        done = write_redacted(file, target := f"{path}.copy", Redactor(SECRET, settings))
    return target, done


def frames(name, wrap):
    return b"".join(event_frame(name, json.dumps(wrap(piece)).encode()) for piece in PIECES)


def text_delta(piece):
    return {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": piece}}


def candidate(piece):
    return {"candidates": [{"content": {"role": "model", "parts": [{"text": piece}]}}]}


OPENING = {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
STREAMS = [
    ("openai-chat", chat_stream(*PIECES)),
    ("anthropic-messages", sse(OPENING, *map(text_delta, PIECES))),
    ("gemini", sse(*map(candidate, PIECES))),
    ("gemini", json.dumps(list(map(candidate, PIECES)), indent=1).encode()),
    (
        "ollama-chat",
        "".join(
            json.dumps({"model": "m", "message": {"content": each}, "done": False}) + "\n" for each in PIECES
        ).encode(),
    ),
    ("bedrock-converse", frames("contentBlockDelta", lambda piece: {"contentBlockIndex": 0, "delta": {"text": piece}})),
    (
        "anthropic-messages",
        event_frame("chunk", json.dumps({"bytes": base64.b64encode(json.dumps(OPENING).encode()).decode()}).encode())
        + frames("chunk", lambda piece: {"bytes": base64.b64encode(json.dumps(text_delta(piece)).encode()).decode()}),
    ),
]


@pytest.mark.parametrize(("api", "stream"), STREAMS, ids=[api for api, _ in STREAMS])
def test_a_value_across_deltas_and_chunks_has_its_one_pseudonym(store, api, stream):
    with recording(store) as run:
        step = run.begin(
            "model", "small", request={"method": "POST", "url": "http://m.test", "headers": [], "api": api}
        )
        run.outcome(step, "head", value={"status": 200, "headers": [["Content-Length", str(len(stream))]]})
        for at in range(0, len(stream), 7):
            run.add("data", step=step, channel="body", body=stream[at : at + 7])
            run.outcome(step, "body", size=len(stream[at : at + 7]))
        run.end(step)
    copy, done = copy_of(run.path)
    assert done.counts == {"email": 1}
    assert SAID in json.dumps(unspool.load_step(copy, 1).response["parts"])
    with RunFile(copy) as file:
        (step,) = file.load().top_level
        sizes, size = [outcome.size for outcome in step.outcomes[1:]], len(step.received("body"))
        assert (sum(sizes), step.outcome("head").value["headers"]) == (size, [["Content-Length", str(size)]])
        assert all(sizes)


def test_parallel_tool_calls_are_joined_each_by_itself(store):
    arguments = [json.dumps({"to": email(name)}) for name in ("one", "two")]
    calls = [
        {"index": n, "function": {"arguments": each[at : at + 4]}}
        for at in range(0, 40, 4)
        for n, each in enumerate(arguments)
    ]
    with recording(store) as run:
        run.model(sse(*({"choices": [{"index": 0, "delta": {"tool_calls": [call]}}]} for call in calls)))
    shown = json.dumps(unspool.load_step(copy_of(run.path)[0], 1).response["parts"])
    assert all(Redactor(SECRET).text(email(name)) in shown for name in ("one", "two"))


def test_the_places_that_only_some_runs_have(store):
    names = [
        "made",
        "input",
        "result",
        "startup",
        "described",
        "attribute",
        "unknown",
        "error",
        "item",
        "served",
        "path",
    ]
    with recording(store, fork={"parent": "p", "at": "1", "described": [email("described")]}) as run:
        run.add("input", body=json.dumps({"user": email("input")}).encode())
        for piece in (email("startup")[:9], email("startup")[9:]):
            run.add("start-up", event={"type": "output", "target": "stdout"}, body=piece.encode())
        step = run.model(chat_answer("Hello"))
        run.add("made", step=step, name="small", request={}, body=email("made").encode())
        run.add("end", step=step, at=1, state="ok", details={"attributes": {"user.id": email("attribute")}})
        run.add("of a later release", note=email("unknown"))
        run.add("output", target=f"file:out/{email('path')}", body=b"x")
        with run.tool("send", {}, error={"$": "error", "type": "builtins:KeyError", "message": email("error")}):
            run.print(email("item"))
        served = sse(*({"text": each} for each in ("served.per", "son@planted.test"))).decode()
        run.add(
            "result",
            body=json.dumps(
                [email("result"), "item.pers", "on@planted.test", {"$": "bytes", "value": served}]
            ).encode(),
        )
    assert found_in(run.path.read_bytes(), map(email, names)) == list(map(email, names))
    with open(copy_of(run.path)[0], "rb") as copy:
        assert found_in(copy.read(), ["planted.test", "served.per", "item.pers"]) == []


def test_an_imported_trace_with_its_attributes(store):
    messages = [{"role": "user", "parts": [{"type": "text", "content": email("prompt")}]}]
    given = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": json.dumps(messages), "user.id": email("user")}
    span = {"traceId": "1" * 32, "spanId": "2" * 16, "name": "chat", "startTimeUnixNano": "1", "endTimeUnixNano": "2"}
    span["attributes"] = [{"key": key, "value": {"stringValue": value}} for key, value in given.items()]
    (trace := store.with_name("trace.json")).write_text(
        json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})
    )
    unspool.import_runs(trace, store=store)
    planted = [email("prompt"), email("user")]
    for options, found in (((), planted), (("--redact",), [])):
        assert (
            found_in(run_command(store, "export", "latest", "-o", "-", "--format", "json", *options).raw, planted)
            == found
        )


def test_what_cannot_be_read_is_blanked_and_counted(store):
    picture = b"\x89PNG\r\n\x1a\n" + ADDRESS.encode()
    answer = json.loads(chat_answer(ADDRESS))
    answer["choices"][0]["logprobs"] = {"content": [{"token": each, "bytes": list(each.encode())} for each in PIECES]}
    with recording(store) as run:
        run.http(picture)
        run.http(gzip.compress(ADDRESS.encode()))
        run.model(json.dumps(answer).encode(), prompt=base64.b64encode(picture).decode())
    copy, done = copy_of(run.path)
    assert done.dropped == {"archive": 1, "image": 1, "logprobs": 1}
    assert unspool.load_step(copy, 1).received == bytes(len(picture))
    assert b"it.per" not in unspool.load_step(copy, 3).received
    os.unlink(copy)
    assert unspool.load_step(copy_of(run.path, keep_binary=True)[0], 1).received == picture


def test_random_bytes_that_may_be_a_key_are_replaced_where_they_were_used(store):
    key = bytes(range(200, 224))
    with recording(store) as run:
        run.add("reading", source="random.bytes", key="a:f 24", lane=0, values=[key.hex()], sensitive=True)
        run.print(f"{key.hex()} {base64.urlsafe_b64encode(key).decode()}")
    with RunFile(copy_of(run.path)[0]) as file:
        copy = file.load()
        new = bytes.fromhex(copy.readings[0].values[0])
        assert (len(new), new == key) == (len(key), False)
        assert copy.output("stdout").decode() == f"{new.hex()} {base64.urlsafe_b64encode(new).decode()}\n"


def test_a_copy_is_sealed_and_is_redacted_again_only_by_other_rules(store):
    with recording(store, exit_status=None) as run:
        run.converse([("find", {}, {"first_name": "Zoë", "phone": "020 7946 0958", "name": "Lamp"})], "Hello, Zoë")
    copy, done = copy_of(run.path)
    again, done_again = copy_of(copy)
    assert (contents(again), done_again) == (contents(copy), done)
    assert contents(copy)[0]
    assert unspool.load(copy).id == run.id
    os.unlink(again)
    stricter = unspool.load(copy_of(copy, paths=["name"])[0])
    assert (stricter.tools, "Lamp" in stricter.steps[1].summary) == (["find"], False)


def test_a_copy_in_the_store_is_marked_and_its_later_tags_are_redacted(store):
    with recording(store) as run:
        run.print(ADDRESS)
    with redacted_copy(run.path, Store(store)) as copy:
        run.path.write_bytes(copy.read_bytes())
    assert not copy.exists()
    assert "redacted" in run_command(store, "runs").out
    assert "is a redacted copy" in run_command(store, "show", "latest").err
    unspool.tag("latest", {"by": ADDRESS}, store=store)
    shown = unspool.load("latest", redact=True, store=store)
    assert (shown.tags["by"] + "\n", shown.path) == (shown.stdout, run.path)


def test_two_runs_are_compared_with_what_either_gives_away(store):
    for result in ({"first_name": "Zoë"}, {}):
        with recording(store) as run:
            run.converse([("find", {}, result)], prompt="I am Zoë")
    found = unspool.diff(*Store(store).ids(), redact=True, store=store)
    assert (found.first_difference, found_in(json.dumps(found.to_json()).encode(), ["Zoë"])) == (2, [])


@pytest.fixture
def encrypted(store, monkeypatch):
    pair = Pair()
    monkeypatch.setenv("UNSPOOL_PRIVATE_KEY", pair.private)
    with recording(store.with_name("clear")) as run:
        run.add("conditions", script="agent.py", argv=["python", "agent.py"])
        run.converse([("find", {"mail": ADDRESS}, "a private matter")], "a private matter")
    with Store(store).new_run(run.id) as (_, path), RunFile(run.path) as file:
        writer = RunWriter.create(str(path), pair.protection)
        writer.write(each | {"body": each["body"].read()} if "body" in each else each for each in file.events())
        writer.seal()
        writer.close()
    return path


def test_an_encrypted_run_leaves_in_the_clear_only_with_a_word(store, encrypted):
    with redacted_copy(encrypted, Store(store)) as copy:
        assert b"private matter" not in readable_in(copy.parent)
        assert "private matter" in unspool.load(copy).stdout
    (out := store.with_name("out")).mkdir()
    bundle = unspool.export("latest", out / "run.spool", store=store)
    assert (bundle.encrypted, bundle.notes, b"private matter" in readable_in(out)) == (True, [], False)
    for name, redact in (("run.md", False), ("redacted.spool", True)):
        done = unspool.export("latest", out / name, redact=redact, store=store)
        assert (done.encrypted, done.notes) == (False, ["the run is encrypted, but this export is in the clear"])
        assert found_in(done.path.read_bytes(), [ADDRESS, "private matter"]) == [ADDRESS, "private matter"][redact:]
    logged = [entry["details"] for entry in read_log(Store(store)).entries if entry["action"] == "export"]
    assert [(each["format"], each["redacted"]) for each in logged] == [("spool", False), ("md", False), ("spool", True)]


def test_a_case_of_an_encrypted_run_is_encrypted_unless_it_is_redacted(store, encrypted):
    case = unspool.promote("latest", name="kept", store=store)
    assert not found_in(readable_in(case.path), ["planted.test", "private matter"])
    assert "private matter" in unspool.load(case.path / "run.spool").stdout
    readable = readable_in(unspool.promote("latest", name="open", redact=True, store=store).path)
    assert (b"private matter" in readable, b"planted.test" in readable) == (True, False)
    assert read_log(Store(store)).entries[-1]["details"] == {"format": "case", "redacted": True}
    meant = unspool.promote("latest", name="meant", expect_output="meaning", store=store)
    assert b"private matter" in readable_in(meant.path)
    assert ["holds the run's whole output" in each.notes[0] for each in (case, meant)] == [False, True]
