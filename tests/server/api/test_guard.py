import re
import socket

import pytest

from builders import recording, run_command, support_run
from support.web import PNG, client_of, data_url, image_message
from unspool.server import page
from unspool.server.app import create_app
from unspool.server.guard import MAX_BODY


def routes_of(api):
    for route, methods in api.send("GET", "openapi.json").json()["paths"].items():
        yield from ((method, re.sub(r"{\w+}", "1", route)) for method in methods if route != "/healthz")


def test_every_route_needs_the_token(api):
    routes = [*routes_of(api), ("get", "/api/v1/openapi.json")]
    assert len(routes) > 20
    for method, path in routes:
        for given in ("", "Bearer", "Bearer wrong", f"Basic {api.token}", f"Bearer {api.token[:-1]}", "Bearer é"):
            answer = api.http.request(method, path, headers={"Authorization": given.encode()})
            assert (answer.status_code, answer.json()["error"]["code"]) == (401, "unauthorized"), path
    assert api.http.get("/healthz").json() == {"status": "ok"}


def test_a_token_in_the_query_only_reads(api):
    assert api.http.get("/api/v1/runs", params={"token": api.token}).json() == []
    assert api.http.get("/api/v1/runs?token=%ff%00").status_code == 401
    assert api.http.post("/api/v1/jobs/fork", params={"token": api.token}, json={}).status_code == 401


@pytest.mark.parametrize(
    "host", ["rebound.test", "rebound.test:80", "127.0.0.1.rebound.test", "localhost:1@x.test", ""]
)
def test_another_host_name_is_refused_even_with_the_token(api, host):
    api.refused("runs", 403, headers={"Host": host})
    assert api.http.get("/", headers={"Host": host}).status_code == 403


@pytest.mark.parametrize("origin", ["http://other.test", "null", "http://127.0.0.1:1", "http://127.0.0.1"])
def test_another_origin_is_refused_even_with_the_token(api, origin):
    for method in ("GET", "POST", "OPTIONS"):
        answer = api.send(method, "jobs", headers={"Origin": origin})
        assert answer.status_code == 403
        assert "access-control-allow-origin" not in answer.headers


def test_its_own_origin_and_a_forwarded_port_are_let_in(api):
    assert api.send("GET", "runs", headers={"Origin": api.url}).is_success
    assert api.send("GET", "runs", headers={"Host": "localhost:9", "Origin": "http://localhost:9"}).is_success


@pytest.mark.parametrize("path", ["/", "/healthz", "/api/v1/runs", "/nothing"])
def test_every_answer_has_the_strict_policy(api, path):
    headers = api.http.get(path).headers
    assert headers["content-security-policy"].startswith("default-src 'none'; script-src 'self';")
    assert not re.search(r"unsafe|http|\*", headers["content-security-policy"])
    assert (headers["x-content-type-options"], headers["referrer-policy"]) == ("nosniff", "no-referrer")


def test_no_page_that_loads_from_elsewhere_is_served(api):
    assert [api.http.get(path).status_code for path in ("/docs", "/redoc")] == [404, 404]


def test_a_body_is_bounded_with_or_without_a_stated_length(api):
    api.refused("jobs/fork", 413, "POST", content=bytes(MAX_BODY + 1))
    api.refused("jobs/fork", 413, "POST", content=iter([bytes(MAX_BODY), b"x"]))


def test_only_the_pages_own_files_are_served(api, tmp_path, monkeypatch):
    (tmp_path / "static").mkdir()
    for name in ("static/main.js", "static/notes.txt", "outside.js"):
        (tmp_path / name).write_text("1")
    monkeypatch.setattr(page, "_FOLDER", tmp_path / "static")
    assert api.http.get("/static/main.js").headers["content-type"].startswith("text/javascript")
    for name in ("notes.txt", "..%2Foutside.js", f"{tmp_path}/outside.js", "%00.js", "x" * 300 + ".js", ""):
        assert api.http.get(f"/static/{name}").status_code == 404


def test_a_run_is_never_named_by_a_path(api, store, tmp_path, monkeypatch):
    outside = support_run(tmp_path / "other").path
    inside = support_run(store)
    monkeypatch.chdir(outside.parent)
    (outside.parent / "plain").write_bytes(outside.read_bytes())
    for name in (str(outside), outside.name, "plain", f"../../other/runs/{outside.stem}", "\0", "x" * 5000):
        api.refused("diff", 404, params={"a": inside.id, "b": name})
        api.refused("jobs/inspect", 404, "POST", json={"run": name, "step": 1})
    api.refused(f"runs/{outside.name}", 404)


def test_only_the_file_that_the_command_names_is_served_from_outside_the_store(tmp_path):
    named, beside = support_run(tmp_path / "other"), support_run(tmp_path / "other")
    with client_of(tmp_path / "store", str(named.path.rename(tmp_path / "bug.spool"))) as api:
        assert api.site.run_id == api.get(f"runs/{named.id}")["id"] == named.id
        assert api.get(f"runs/{named.id}/steps/2.1")["kind"] == "http"
        api.refused(f"runs/{beside.id}", 404)


def test_recorded_bytes_can_never_run(api, store):
    markup = b"<svg xmlns='http://www.w3.org/2000/svg'><script>alert(1)</script></svg>"
    with recording(store) as run:
        run.http(markup, headers=[["content-type", "text/html"]])
        urls = data_url(markup), data_url(markup, "image/svg+xml"), data_url(PNG, "text/html")
        run.ask({"messages": [image_message(*urls)]}, b"{}")
    raw = api.send("GET", "runs/latest/steps/1/raw/received")
    assert (raw.content, raw.headers["content-type"]) == (markup, "application/octet-stream")
    assert raw.headers["content-disposition"].startswith("attachment")
    (image,) = api.get("runs/latest/steps/2")["images"]
    shown = api.send("GET", f"runs/latest/steps/2/images/{image['id']}")
    assert (shown.content, shown.headers["content-type"]) == (PNG, "image/png")
    for answer in (raw, shown):
        assert answer.headers["x-content-type-options"] == "nosniff"
        assert answer.headers["content-security-policy"].endswith("sandbox")


@pytest.mark.needs("opentelemetry.sdk")
def test_no_span_is_made_of_a_request(api, monkeypatch):
    from opentelemetry import trace
    from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

    spans, provider, processor = [], TracerProvider(shutdown_on_exit=False), SpanProcessor()
    processor.on_start = lambda span, parent_context=None: spans.append(span)
    provider.add_span_processor(processor)
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    assert api.http.get("/api/v1/runs", params={"token": api.token}).is_success
    assert spans == []


def test_the_browsers_address_has_no_token_and_works_once(api):
    ticket = api.site.ticket("abc")
    assert api.token not in ticket
    assert api.http.get(ticket).headers["location"] == f"{api.url}/#/runs/abc?token={api.token}"
    assert [api.http.get(address).status_code for address in (ticket, "/open/guess")] == [403, 403]


def test_without_a_board_nothing_but_reading_is_served():
    paths = create_app(lambda request: None, lambda scope: None).openapi()["paths"]
    assert {method for methods in paths.values() for method in methods} == {"get"}
    assert not [path for path in paths if "jobs" in path]


def test_a_port_in_use_and_an_unknown_run_are_refused(store):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        run_command(store, "ui", "--port", taken.getsockname()[1]).assert_refused("in use", "--port")
    run_command(store, "ui", "nothing").assert_refused("no run")
