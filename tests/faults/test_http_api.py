"""Every route of `ui` and `serve`, asked as its OpenAPI document describes and then spoiled. None may fail."""

import json
import re
from collections import defaultdict
from contextlib import contextmanager
from urllib.parse import quote, urlencode

import pytest

from support.fuzzing import NUMBERS, TEXTS, fuzz, spoiled_bytes, spoiled_json
from support.misleading import run_of_everything, write_misleading
from support.team import team_on
from support.web import client_of
from unspool.server.jobs.board import Board
from unspool.server.problems import RefusedError
from unspool.store.folder import new_id

pytestmark = pytest.mark.needs("httpx")

JSON = "application/json"
WORDS = ["latest", "1", "2.1", "sent", "order", "user=zoe", "viewer", "1h", "99999999999d", "h1", "*", "ok", "x" * 300]
TIMES = ["2026-03-01T00:00:00Z", "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "2026-03-01"]
HEADERS = ["Unspool-Redact", "Unspool-Project", "Unspool-Notes-Length", "Content-Type", "Content-Encoding", "Range"]
HEADERS += ["Authorization", "Cookie", "If-None-Match", "Accept"]
SPAN = {"traceId": "ab" * 16, "spanId": "cd" * 8, "name": "chat", "startTimeUnixNano": "1", "endTimeUnixNano": "2"}
SPAN |= {"attributes": [{"key": "gen_ai.operation.name", "value": {"stringValue": "chat"}}]}
# For the routes whose document says too little to get past the first check.
BODIES = {
    "/v1/traces": {"resourceSpans": [{"resource": {"attributes": []}, "scopeSpans": [{"spans": [SPAN]}]}]},
    "/api/v1/files/{run}/notes": {"notes": [{"type": "tags", "tags": {"a": "b"}}, {"type": "incident", "title": "a"}]},
    "/api/v1/results/{kind}": {"created": TIMES[0], "divergences": [{"run": "any", "summary": "a"}]},
}


@contextmanager
def local(store, _):
    with client_of(store) as client:
        yield client


@contextmanager
def team(store, run):
    with team_on(store.with_name("team"), rate=1e6) as served:
        served.archive("recorder").upload(run.path)
        yield served.client("admin")


class Requests:
    def __init__(self, document, run):
        self.schemas, self.run = document["components"]["schemas"], run
        self.routes = [(method, path, said) for path, by in document["paths"].items() for method, said in by.items()]
        # Either would end the token or the run that all later requests need.
        self.routes = [each for each in self.routes if not each[1].endswith(("/logout", "/delete"))]
        self.pages = [route for method, route, _ in self.routes if method == "get" and route.startswith("/api/")]

    def value(self, schema, name, chance):
        if "$ref" in schema:
            return self.value(self.schemas[schema["$ref"].rpartition("/")[2]], name, chance)
        if "anyOf" in schema:
            return self.value(chance.choice([s for s in schema["anyOf"] if s.get("type") != "null"]), name, chance)
        if "enum" in schema or "const" in schema:
            return chance.choice(schema.get("enum") or [schema["const"]])
        match schema.get("type"):
            case "object":
                fields, needed = schema.get("properties", {"user": {}}), schema.get("required", ())
                chosen = [key for key in fields if key in needed or chance.random() < 0.3]
                return {key: self.value(fields[key], key, chance) for key in chosen}
            case "array":
                return [self.value(schema["items"], name, chance) for _ in range(chance.randrange(3))]
            case "integer" | "number":
                return chance.choice(NUMBERS if chance.random() < 0.3 else [0, 1, 2])
            case "boolean":
                return chance.random() < 0.5
        if chance.random() < 0.2:
            return chance.choice(TEXTS)
        known = {"role": ["viewer"], "index": ["1", "2", "2.1"], "since": TIMES, "until": TIMES}
        return self.run.id if name in ("run", "runs", "a", "b", "against") else chance.choice(known.get(name, WORDS))

    def one(self, method, route, said, chance):
        """The target, the headers and the body."""
        given = {"path": {}, "query": {}, "header": {}, "cookie": {}}
        for each in said.get("parameters", ()):
            if each.get("required") or chance.random() < 0.3:
                given[each["in"]][each["name"]] = self.value(each["schema"], each["name"], chance)
        target = re.sub(r"{(\w+)}", lambda found: _quoted(given["path"][found[1]]), route)
        target += "?" + urlencode(given["query"], doseq=True, errors="surrogatepass")
        headers, body = {"Content-Type": "application/json"}, b""
        if chance.random() < 0.15:
            headers[chance.choice(HEADERS)] = chance.choice([b"\xff\xb2", b"9" * 5000, b"-1", b"1", b"gzip", b"a/../b"])
        if method == "put":
            body = self.run.path.read_bytes()
        elif route in BODIES or "requestBody" in said:
            value = BODIES.get(route) or self.value(said["requestBody"]["content"][JSON]["schema"], "", chance)
            body = json.dumps(spoiled_json(value, chance) if chance.random() < 0.6 else value).encode()
        return target, headers, spoiled_bytes(body, chance) if body and chance.random() < 0.2 else body


def _quoted(value):
    return quote(str(value), safe="", errors="surrogatepass").replace(".", "%2E")


def no_job(*_):
    raise RefusedError(429, "busy", "this test starts no job; a job runs whatever command it is given")


@pytest.fixture(scope="module", params=[local, team])
def served(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    run = run_of_everything(folder / "store")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(Board, "start", no_job)
        with request.param(folder / "store", run) as client:
            yield client, Requests(client.send("GET", "openapi.json").json(), run)


def is_answered(client, method, route, target, headers=None, body=b""):
    headers = {"Authorization": f"Bearer {client.token}"} | (headers or {})
    answer = client.http.request(method, target, headers=headers, content=body)
    if answer.is_server_error:
        raise AssertionError(f"{route[-25:]}: {answer.text} {method} {target[:200]} {body[:300]}")
    if answer.is_client_error and route.startswith("/api/"):
        assert "; " in answer.json()["error"]["message"], f"{route}: {answer.text[:300]}"
    return answer.is_success


def test_every_request_is_answered_or_refused_with_a_reason(served):
    client, requests = served

    def attempt(chance):
        method, route, said = chance.choice(requests.routes)
        return is_answered(client, method, route, *requests.one(method, route, said, chance))

    assert 0.2 < sum(answers := fuzz(60, attempt)) / len(answers) < 0.8
    for route in requests.pages:  # nothing that was stored on the way has spoiled one
        is_answered(client, "GET", route, route.replace("{run}", requests.run.id))
    assert client.get(f"runs/{requests.run.id}")["status"] == "ok"


def test_every_page_of_a_misleading_run_is_answered_or_refused_with_a_reason(served):
    client, requests = served
    pages = [route for route in requests.pages if "{run}" in route]
    pages += ["/api/v1/diff?a={run}&b=" + requests.run.id, "/api/v1/runs/{run}/matches?text=order"]

    def attempt(chance):
        write_misleading(path := requests.run.path.with_stem(new_id()), requests.run.path, chance)
        is_answered(client, "PUT", "/api/v1/files", f"/api/v1/files/{path.stem}", body=path.read_bytes())
        assert is_answered(client, "GET", "/api/v1/runs", "/api/v1/runs?limit=2")
        headers = {"Unspool-Redact": str(int(chance.random() < 0.2))}
        place = {"run": path.stem, "index": chance.choice(["1", "2", "2.1", "4", "5", "6"]), "side": "sent"}
        chosen = chance.sample(pages, 6)
        return sum(
            is_answered(client, "GET", page, page.format_map(defaultdict(str, place)), headers) for page in chosen
        )

    assert max(fuzz(3, attempt)) > 0
