import gzip
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
import zlib
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from unittest import mock

import pytest

from support.keys import Pair, readable_in
from support.spans import ANSWERED, ASKED, CALLED, RESULT, chat, imported, otlp, span, steps_of, tool, tool_loop
from support.team import OPERATOR, Team, team_on
from unspool.archives.folder import FolderArchive
from unspool.archives.inbox import FolderInbox
from unspool.formats import otlp_protobuf
from unspool.model.errors import UnspoolError
from unspool.server.team.monitoring import Meters
from unspool.server.team.otlp import decoding
from unspool.server.team.otlp.decoding import JSON, MAX_REQUEST, MAX_SPANS, PROTOBUF
from unspool.server.team.otlp.packing import KEY_VARIABLE
from unspool.server.team.otlp.receiver import Receiver
from unspool.store.archive import Query, UnavailableError

NEVER = 10**6  # as the servers' quiet time, so that the test says when traces become runs
API_KEY = "sk-proj-Zk3vQ8mN2xLp7Rt5Wy9Bc4Hd6Jf1Gs0Aa"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ExitStack() as stack:
        # However long the quiet time, its own receiver would take the traces that a test has let fall.
        with mock.patch.object(Receiver, "make_runs", return_value=False):
            team = stack.enter_context(team_on(tmp_path_factory.mktemp("served"), trace_quiet=NEVER))
        yield team


@pytest.fixture
def store(server, tmp_path, monkeypatch):
    (tmp_path / "unspool.toml").write_text("")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv(KEY_VARIABLE, raising=False)
    return Path(server.backend.location)


@pytest.fixture
def team(server, store):
    """With an empty store."""
    yield server
    for each in store.iterdir():
        shutil.rmtree(each) if each.is_dir() else each.unlink()


def post(client, body, media_type=JSON, **headers):
    if isinstance(body, dict):
        body = json.dumps(body).encode() if media_type == JSON else otlp_protobuf.encode(body)
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    headers |= {"Authorization": f"Bearer {client.token}", "Content-Type": media_type}
    return client.http.post("/v1/traces", content=body, headers=headers)


def settle(backend):
    """What became of the waiting traces."""
    receiver = Receiver(backend, Path.cwd(), 0, meters := Meters())
    while receiver.make_runs():
        pass
    samples = meters.traces.collect()[0].samples
    return {each.labels["outcome"]: each.value for each in samples if each.name.endswith("_total") and each.value}


def runs(backend, project="default"):
    return backend.archive(project, OPERATOR).runs(Query())


def waiting(store):
    with closing(sqlite3.connect(store / "team" / "inbox.sqlite")) as database:
        pieces = [data for (data,) in database.execute("SELECT data FROM inbox")]
    for piece in list(pieces):
        with suppress(zlib.error):
            pieces.append(zlib.decompress(piece[1:]))
    return b"\n".join(pieces)


@pytest.mark.needs("opentelemetry.exporter.otlp.proto.http")
def test_the_sdks_spans_become_a_run_by_themselves(team, store):
    from opentelemetry.exporter.otlp.proto.http import Compression
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor

    headers = {"Authorization": f"Bearer {team.token('recorder', 'shop')}"}
    exporter = OTLPSpanExporter(f"{team.url}/v1/traces", headers=headers, compression=Compression.Gzip)
    (provider := TracerProvider(shutdown_on_exit=False)).add_span_processor(SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("agent")
    with tracer.start_as_current_span("support", attributes={"gen_ai.operation.name": "invoke_agent"}):
        for step in (chat([ASKED], CALLED), tool(), chat([ASKED, CALLED, RESULT], ANSWERED)):
            texts = {key: value if isinstance(value, str) else json.dumps(value) for key, value in step.items()}
            tracer.start_span("step", attributes=texts).end()
    provider.shutdown()

    viewer, deadline = team.client("viewer", "shop"), time.monotonic() + 60
    with team_on(store, trace_quiet=0.05):
        while waiting(store) and time.monotonic() < deadline:
            time.sleep(0.05)
    assert [(run["name"], run["step_count"]) for run in viewer.get("runs")] == [("support", 3)]
    assert runs(team.backend) == []


def test_spans_come_to_any_copy_in_any_order_and_twice_and_outlive_a_kill(team, store, tmp_path):
    root, first, second, third = tool_loop()
    command = [sys.executable, "-m", "unspool", "serve", "--port", "0", "--trace-quiet", "1d"]
    with subprocess.Popen(command, env=os.environ | {"UNSPOOL_STORE": str(store)}, stdout=subprocess.PIPE) as process:
        try:
            other = Team(team.backend, process.stdout.readline().decode().strip())
            assert post(other.client("recorder"), otlp(third, root), PROTOBUF).status_code == 200
        finally:
            process.kill()
    other.close()
    client = team.client("recorder")
    assert post(client, otlp(second, first)).json() == {}
    assert post(client, otlp(second), PROTOBUF).content == b""

    assert settle(team.backend) == {"stored": 1}
    [run], [from_a_file] = runs(team.backend), imported(tmp_path / "laptop", otlp(*tool_loop())).runs
    assert steps_of(store, run["id"]) == steps_of(tmp_path / "laptop", from_a_file)
    assert waiting(store) == b""
    assert imported(store, otlp(*tool_loop())).already_there == [run["id"]]

    post(client, otlp(*tool_loop()))
    assert settle(team.backend) == {"repeated": 1}


@pytest.mark.parametrize("is_seen", [True, False])
def test_a_crash_after_storing_makes_no_second_run_and_late_spans_make_their_own(team, monkeypatch, is_seen):
    def crash(*_):
        raise UnavailableError("gone")

    client = team.client("recorder")
    post(client, otlp(*tool_loop()))
    with monkeypatch.context() as patch:
        patch.setattr(FolderInbox, "remove", crash)
        with pytest.raises(UnavailableError):
            settle(team.backend)
    post(client, otlp(span(5, tool("late"), 1)))
    if not is_seen:  # as for two copies that work on it at once
        monkeypatch.setattr(FolderArchive, "version", lambda *_: None)
    assert settle(team.backend) == {"repeated": 1, "stored": 1}
    assert [run["step_count"] for run in runs(team.backend)] == [1, 3]


def test_bad_spans_are_rejected_alone_and_a_trace_with_no_agent_is_dropped(team, store):
    client, check = team.client("recorder"), span(1, {"http.request.method": "GET"}, traceId="ab" * 16)
    answer = post(client, otlp(check, span(9, traceId=""), *tool_loop()), PROTOBUF)
    count, message = otlp_protobuf.rejected(answer.content)
    assert (answer.status_code, count, "spans[1]: it has no trace id" in message) == (200, 1, True)
    assert post(client, otlp(span(9, startTimeUnixNano="soon"))).json()["partialSuccess"]["rejectedSpans"] == "1"
    assert settle(team.backend) == {"stored": 1, "no_agent": 1}
    assert (len(runs(team.backend)), waiting(store)) == (1, b"")


def test_credentials_are_replaced_before_spans_wait(team, store):
    bare, header, signed = "Tr0ub4dor-and-3-more", "q8Zr2LmX0vTn5KpW7yHc", "Vb7Nq2Xs9Lk4Pd6Rw1Zt"
    said = {"role": "user", "parts": [{"type": "text", "content": f"Use {API_KEY} and {bare}."}]}
    call = {"http.request.header.authorization": f"Bearer {header}", "url.full": f"https://example.com/?token={signed}"}
    post(team.client("recorder"), otlp(span(1, chat([said], ANSWERED)), span(2, tool(password=bare) | call, 1)))
    assert b"It has shipped" in (kept := waiting(store))
    settle(team.backend)
    assert b"It has shipped" in (stored := readable_in(store))
    assert not [secret for secret in (API_KEY, bare, header, signed) if secret.encode() in kept + stored]


def test_where_runs_are_encrypted_so_are_waiting_spans(team, store, tmp_path, monkeypatch):
    def take():
        spans, _ = decoding.spans_in(json.dumps(otlp(*tool_loop())).encode(), JSON)
        Receiver(team.backend, tmp_path, 0, Meters()).take("default", spans, 0)

    (tmp_path / "unspool.toml").write_text((pair := Pair()).settings)
    for key, cause in [("", "in the clear"), ("short", "shorter than 32")]:
        monkeypatch.setenv(KEY_VARIABLE, key)
        with pytest.raises(UnspoolError, match=f"{cause}.* set {KEY_VARIABLE}"):
            take()
    monkeypatch.setenv(KEY_VARIABLE, "one" * 11)
    take()
    assert b"shipped" not in waiting(store)

    monkeypatch.setenv(KEY_VARIABLE, "other" * 7)
    with pytest.raises(UnspoolError, match="another key"):
        settle(team.backend)
    monkeypatch.setenv(KEY_VARIABLE, "one" * 11)
    assert settle(team.backend) == {"stored": 1}
    assert b"shipped" not in readable_in(store)
    monkeypatch.setenv("UNSPOOL_PRIVATE_KEY", pair.private)
    assert len(steps_of(store, runs(team.backend)[0]["id"])) == 3


def test_bad_requests_are_refused_with_the_protocols_codes(team, monkeypatch):
    client, zipped = team.client("recorder"), {"Content_Encoding": "gzip"}
    bomb = gzip.compress(bytes(1 << 20)) * (1 + (MAX_REQUEST >> 20))
    for answer, status, cause in [
        (post(client, b"{"), 400, "not JSON"),
        (post(client, b"[" * 5000), 400, "not JSON"),
        (post(client, b"[]"), 400, "no resourceSpans"),
        (post(client, {"resourceLogs": []}), 400, "no resourceSpans"),
        (post(client, {"resourceSpans": [7]}), 400, "no spans at resourceSpans[0]"),
        (post(client, b"\n\xff", PROTOBUF), 400, "damaged"),
        (post(client, b"{}", "text/plain"), 415, PROTOBUF),
        (post(client, b"{}", Content_Encoding="zstd"), 415, "gzip"),
        (post(client, gzip.compress(b"{}")[:-4], **zipped), 400, "not whole gzip"),
        (post(client, bomb, **zipped), 413, "inflates to over 32 MiB"),
        (post(client, otlp(*[{}] * (MAX_SPANS + 1))), 413, "20,000 spans"),
        (post(client, b"\n\0" * (MAX_SPANS + 1), PROTOBUF), 413, "20,000 spans"),
        (post(client, bytes(MAX_REQUEST + 1), PROTOBUF), 413, "32 MiB"),
        (post(team.client("viewer"), otlp(*tool_loop())), 403, "may not"),
    ]:
        assert (answer.status_code, cause in answer.text) == (status, True), answer.text
    for body, media_type in [(b"", PROTOBUF), (b"{}" + b" " * (5 << 20), f"{JSON}; charset=utf-8")]:
        assert post(client, body, media_type).status_code == 200
    assert settle(team.backend) == {}

    monkeypatch.setattr(FolderInbox, "_SCHEMA", "broken")
    assert post(client, otlp(*tool_loop())).status_code == 503


@pytest.mark.needs("google.rpc")
@pytest.mark.parametrize("message", ["short", "é" * 300], ids=["short", "long"])
def test_a_refusal_in_protobuf_is_a_status(message):
    from google.rpc.status_pb2 import Status

    assert Status.FromString(decoding.status(message, PROTOBUF)).message == message
