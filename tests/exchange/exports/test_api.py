"""Where an export goes, and what is refused."""

import io
import json
import os
import stat
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

import unspool
from builders import flip, recording, run_command, support_run
from support.exports import contents, header, valid_document
from unspool.exchange.exports import formats


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def run(store):
    return support_run(store, name="nightly")


@pytest.mark.parametrize(
    ("name", "options", "start"),
    [
        ("a.spool", (), b"\x89SPOOL"),
        ("a.JSON", (), b'{\n"format": "unspool-run"'),
        ("a.md", (), b"# Run `nightly`"),
        ("a.json", ("--format", "markdown"), b"# Run"),
        ("a.otlp.json", (), b'{"resourceSpans"'),
        pytest.param("a.pb", (), b"\n", marks=pytest.mark.needs("opentelemetry.proto")),
    ],
)
def test_the_ending_or_the_option_chooses_the_format(store, run, tmp_path, name, options, start):
    result = run_command(store, "export", "nightly", "-o", tmp_path / name, *options, "--json")
    assert (result.json["id"], result.json["path"], result.json["notes"]) == (run.id, str(tmp_path / name), [])
    assert (tmp_path / name).read_bytes().startswith(start)
    assert stat.S_IMODE((tmp_path / name).stat().st_mode) == 0o600
    assert sorted(os.listdir(tmp_path)) == [name, "store"]


def test_standard_output_has_the_export_alone(store, run, tmp_path):
    assert valid_document(run_command(store, "export", "latest", "-o", "-", "--format", "json").raw)
    (copy := tmp_path / "copy.spool").write_bytes(run_command(store, "export", "latest", "-o-", "--format=spool").raw)
    assert contents(copy) == contents(run.path)
    run_command(store, "export", "latest", "-o-", "--format=spool", terminal=True).assert_refused("not text")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((), "give -o FILE"),
        (("-o", "a.txt"), ".spool, .json, .md"),
        (("-o", "-"), "--format"),
        (("-o", "-", "--format", "md", "--json"), "--format json"),
        (("-o", "a.md", "--format", "pdf"), "no format 'pdf'"),
        (("-o", "a.md", "--max-chars", "100"), "2000 or more"),
        (("-o", "a.json", "--max-chars", "9000"), "for Markdown"),
        (("-o", "absent/a.md"), "cannot write absent/a.md"),
        (("-o", "store", "--format", "md"), "is a folder"),
        (("-o", "", "--format", "md"), "not a file's name"),
        (("-o", "store/runs/other.spool"), "store's own files"),
        (("-o", "store/holds/holds.jsonl", "--format", "json"), "store's own files"),
        (("-o", "store/team/deep/tokens.json"), "store's own files"),
        (("-o", "store/catalog.sqlite", "--format", "json"), "store's own files"),
        (("-o", "a.md", "--collector", "no address"), "not an HTTP URL"),
    ],
)
def test_bad_use_is_refused_and_writes_nothing(store, run, tmp_path, monkeypatch, arguments, words):
    monkeypatch.chdir(tmp_path)
    before = sorted(tmp_path.rglob("*"))
    run_command(store, "export", "latest", *arguments).assert_refused(words)
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_the_run_itself_is_never_overwritten(store, run, tmp_path, link):
    link(run.path, alias := tmp_path / "alias.spool")
    before = run.path.read_bytes()
    for source, target in ((run.id, run.path), (run.id, alias), (alias, alias)):
        run_command(store, "export", source, "-o", target).assert_refused("the run itself")
    assert run.path.read_bytes() == before


def test_a_failure_leaves_the_earlier_file(store, run, tmp_path, monkeypatch):
    def fill_the_disk(_, out):
        out.write(b"half")
        raise OSError(28, "No space left on device")

    (target := tmp_path / "a.md").write_text("earlier")
    monkeypatch.setattr(formats, "FORMATS", [formats.Format("md", (".md",), fill_the_disk)])
    run_command(store, "export", "latest", "-o", target).assert_refused("No space left")
    assert (target.read_text(), sorted(os.listdir(tmp_path))) == ("earlier", ["a.md", "store"])


def test_a_pipe_is_written_to_and_not_replaced(store, run, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe.md")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        unspool.export("latest", pipe, store=store)
        assert reader.read().startswith(b"# Run")
    assert pipe.is_fifo()


def test_a_damaged_run_is_not_exported(store, run):
    flip(run.path, 300)
    run_command(store, "export", run.id, "-o", "-", "--format", "json").assert_refused("damaged")


def test_later_tags_travel_and_the_stamp_does_not(store, tmp_path):
    run = support_run(store, tags={"team": "billing", "old": "1"}, stamp="0123abcd")
    unspool.tag(run.id, {"ticket": "77"}, remove="old", store=store)
    unspool.export(run.id, tmp_path / "a.spool", store=store)
    assert header(tmp_path / "a.spool")["tags"] == {"team": "billing", "ticket": "77"}
    assert "stamp" not in header(tmp_path / "a.spool")


def test_the_sender_hears_what_the_export_lacks(store, tmp_path):
    with recording(store, exit_status=None, root=str(tmp_path)) as run:
        run.add("conditions", git={"commit": "c0ffee" * 6 + "abcd"})
        run.add("source", path="agent.py", sha256="0" * 64)
        run.end(run.begin("command", "python"), child_run="0123456789abcd")
        assert "still being recorded" in unspool.export(run.id, io.BytesIO(), format="md", store=store).notes[0]
    (tmp_path / "agent.py").write_text("print('edited since')")
    said = run_command(store, "export", run.id, "-o", tmp_path / "a.spool").err
    for words in ("was cut short", "0123456789abcd (step 1)", "agent.py", "commit c0ffeec0ffee"):
        assert words in said
    assert contents(tmp_path / "a.spool") == contents(run.path)


def test_a_collector_gets_the_spans_with_the_later_tags(store, run, monkeypatch):
    taken = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            taken.append((self.path, self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    monkeypatch.setattr(os, "environ", {"OTEL_EXPORTER_OTLP_PROTOCOL": "http/json"})
    unspool.tag(run.id, {"ticket": "77"}, store=store)
    with HTTPServer(("127.0.0.1", 0), Collector) as server:
        Thread(target=server.handle_request, daemon=True).start()
        sent = unspool.export(run.id, collector=f"http://127.0.0.1:{server.server_port}", store=store)
    ((path, body),) = taken
    assert (path, sent.spans) == ("/v1/traces", 5)
    assert len(json.loads(body)["resourceSpans"][0]["scopeSpans"][0]["spans"]) == 5
    assert b"unspool.tag.ticket" in body
