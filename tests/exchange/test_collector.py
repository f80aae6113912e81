import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from builders import support_run
from unspool.exchange import collector, otlp
from unspool.model.errors import UnspoolError
from unspool.store.reader import RunFile

service = pytest.importorskip("opentelemetry.proto.collector.trace.v1.trace_service_pb2")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.got.append((self.path, self.headers, self.rfile.read(int(self.headers["content-length"]))))
        status, body = self.server.replies.pop(0) if self.server.replies else (200, b"")
        self.send_response(status)
        for name, value in (("content-length", len(body)), ("retry-after", 0), ("location", "/elsewhere")):
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith("OTEL_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.got, server.replies, server.url = [], [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    with RunFile(support_run(tmp_path_factory.mktemp("store")).path) as file:
        yield file.load()


def names_in(body):
    return [
        span.name for span in service.ExportTraceServiceRequest.FromString(body).resource_spans[0].scope_spans[0].spans
    ]


def test_a_collector_gets_protobuf_with_the_headers_of_the_environment(server, trace, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Basic%20YTpi==, x-team = support")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"{server.url}/otel/")
    assert collector.send(trace) == 5
    ((path, headers, body),) = server.got
    assert (path, headers["authorization"], headers["x-team"]) == ("/otel/v1/traces", "Basic YTpi==", "support")
    assert names_in(body)[1:3] == ["chat small", "execute_tool lookup"]


def test_json_is_sent_where_it_is_asked_for(server, trace, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
    collector.send(trace, f"{server.url}/v1/traces")
    ((path, headers, body),) = server.got
    ((_, batch),) = otlp.batches_of(trace)
    assert (path, headers["content-type"], json.loads(body)) == ("/v1/traces", "application/json", batch)


def test_a_large_trace_goes_in_batches_and_a_busy_collector_is_asked_again(server, trace, monkeypatch):
    monkeypatch.setattr(otlp, "_BATCH", 10)
    server.replies = [(503, b"")]
    assert collector.send(trace, server.url) == 5
    assert [len(names_in(body)) for _, _, body in server.got] == [1] * 6


@pytest.mark.parametrize(("status", "words"), [(401, "OTLP_HEADERS"), (307, "HTTP 307"), (500, "its log")])
def test_a_refusal_is_an_error_and_no_redirect_is_followed(server, trace, status, words):
    server.replies = [(status, b"")]
    with pytest.raises(UnspoolError, match=words):
        collector.send(trace, server.url)
    assert len(server.got) == 1


def test_rejected_spans_are_an_error(server, trace):
    reply = service.ExportTraceServiceResponse(partial_success={"rejected_spans": 2, "error_message": "too old"})
    server.replies = [(200, reply.SerializeToString())]
    with pytest.raises(UnspoolError, match="rejected 2 of 5 spans: too old"):
        collector.send(trace, server.url)


def test_a_bad_header_is_not_quoted(server, trace, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "a=b,key=hush%0Ahush")
    with pytest.raises(UnspoolError, match="entry 2") as raised:
        collector.send(trace, server.url)
    assert "hush" not in str(raised.value)
    assert not server.got


@pytest.mark.parametrize("endpoint", [None, "collector.test:4318", "ftp://collector.test", "http://a:b@collector.test"])
def test_an_unusable_address_is_refused(endpoint):
    with pytest.raises(UnspoolError):
        collector.address(endpoint)
