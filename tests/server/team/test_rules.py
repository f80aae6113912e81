"""Every route against every role. The table here is written apart from the server's own, and must cover all routes."""

import io
import zipfile
from functools import cache
from types import SimpleNamespace

import pytest
from fastapi import APIRouter
from fastapi.routing import iter_route_contexts

from builders import chat_answer, fork_of, recording, support_run
from support.keys import decodings
from support.team import backend_on, postgres_store, team_on
from support.web import PNG, data_url, image_message
from unspool.archives.backend import Viewer
from unspool.experiments.keys.inventory import create_key
from unspool.server import app as common
from unspool.server.team.app import Options, create_team_app
from unspool.server.team.rules import NEEDS
from unspool.server.team.views import Views
from unspool.store.archive import LogQuery
from unspool.store.remote.parcel import NOTES_LENGTH

EMAIL, SCOPED = "zoe.hart@mail.example.org", "quokka-fever"
ROLES = ("recorder", "viewer", "engineer", "auditor", "admin")
ANYBODY, READERS = ("nobody", *ROLES), ROLES[1:]
ENGINEERS, AUDITORS, ADMINS = ("engineer", "admin"), ("auditor", "admin"), ("admin",)
SENDERS = ("recorder", *ENGINEERS)
RESULT = {"created": "2026-03-01T00:00:00+00:00", "divergences": [{"run": "any", "summary": f"{EMAIL} {SCOPED}"}]}

# Who may ask, the request, and the status that they get if it is no success. RUN stands for a run's id.
ROUTES = {
    "health": (ANYBODY, "GET /healthz"),
    "index": (ANYBODY, "GET /"),
    "styles": (ANYBODY, "GET /page.css"),
    "script": (ANYBODY, "GET /page.js"),
    "asset": (ANYBODY, "GET /static/js/main.js"),
    "monitoring": (ANYBODY, "GET /metrics"),
    "sign_in_offer": (ANYBODY, "GET /auth"),
    "begin_sign_in": (ANYBODY, "GET /auth/login", None, 404),
    "finish_sign_in": (ANYBODY, "GET /auth/callback", None, 404),
    "sign_out": (ROLES, "POST logout"),
    "take_spans": (SENDERS, "POST /v1/traces", {"resourceSpans": []}),
    "openapi": (ROLES, "GET openapi.json"),
    "about": (ROLES, "GET about"),
    "put_file": (SENDERS, "PUT files/RUN", None, 422),
    "list_runs": (READERS, "GET runs"),
    "search_runs": (READERS, "POST search", {"text": "order"}),
    "list_conversations": (READERS, "GET conversations"),
    "get_run": (READERS, "GET runs/RUN"),
    "get_timeline": (READERS, "GET runs/RUN/timeline"),
    "get_report": (READERS, "GET runs/RUN/report"),
    "get_branches": (READERS, "GET runs/RUN/branches"),
    "get_decisions": (READERS, "GET runs/RUN/decisions"),
    "get_lineage": (READERS, "GET runs/RUN/lineage"),
    "get_diff": (READERS, "GET diff?a=RUN&b=latest"),
    "list_steps": (READERS, "GET runs/RUN/steps"),
    "get_step": (READERS, "GET runs/RUN/steps/1"),
    "get_image": (READERS, "GET runs/RUN/steps/1/images/none", None, 404),
    "get_raw": (READERS, "GET runs/RUN/steps/1/raw/sent"),
    "list_matches": (READERS, "GET runs/RUN/matches?text=order"),
    "get_why": (READERS, "GET runs/RUN/why?against=latest"),
    "get_graph": (READERS, "GET runs/RUN/graph"),
    "get_incident": (READERS, "GET runs/RUN/incident"),
    "list_metrics": (READERS, "GET results/metrics"),
    "list_canaries": (READERS, "GET results/canary"),
    "get_file": (READERS, "GET files/RUN"),
    "get_version": (READERS, "GET files/RUN/version"),
    "list_run_holds": (READERS, "GET runs/RUN/holds"),
    "note_export": (READERS, "POST access", {"action": "export", "runs": [], "details": {"format": "json"}}),
    "write_incident": (ENGINEERS, "POST runs/RUN/incident", {"title": EMAIL}),
    "reopen_incident": (ENGINEERS, "POST runs/RUN/incident/reopen"),
    "withdraw_incident": (ENGINEERS, "DELETE runs/latest/incident", None, 400),
    "add_notes": (ENGINEERS, "POST files/RUN/notes", {"notes": [{"type": "tags", "tags": {"later": EMAIL}}]}),
    "keep_result": (ENGINEERS, "POST results/metrics", RESULT),
    "get_packet": (AUDITORS, "GET runs/RUN/packet"),
    "get_access": (AUDITORS, "GET access"),
    "list_holds": (AUDITORS, "GET holds"),
    "place_hold": (AUDITORS, "POST holds", {"reason": EMAIL, "tags": {"user": EMAIL}}),
    "release_hold": (AUDITORS, "DELETE holds/h0", None, 400),
    "delete_runs": (ADMINS, "POST delete", {"runs": []}),
    "prune_runs": (ADMINS, "POST prune", {"dry_run": True}),
    "erase_user": (ADMINS, "POST erase", {"user": "other", "dry_run": True}),
    "replace_keys": (ADMINS, "POST files/RUN/keys", {"keys": ""}, 400),
    "list_tokens": (ADMINS, "GET tokens"),
    "create_token": (ADMINS, "POST tokens", {"name": "new", "role": "viewer"}),
    "revoke_token": (ADMINS, "DELETE tokens/none", None, 404),
}
OF_ONE_RUN = [name for name, (_, request, *_) in ROUTES.items() if "RUN" in request and name != "put_file"]


def talk(run, about):
    run.ask(
        {"messages": [{"role": "user", "content": f"My order: {about}"}, image_message(data_url(PNG))]},
        chat_answer(about),
    )
    run.call("lookup", {"mail": about}, {"owner": about})
    run.print(about)


@pytest.fixture(scope="module", params=["folder", "postgres"])
def served(tmp_path_factory, request):
    root = tmp_path_factory.mktemp("team")
    with (
        pytest.MonkeyPatch.context() as patch,
        team_on(root / "store" if request.param == "folder" else postgres_store()) as team,
    ):
        patch.chdir(root)
        patch.setenv("UNSPOOL_SIGNING_KEY", create_key("seal", root, signs=True).private)
        (root / "unspool.toml").write_text('retention = { full = "forever", redacted = "forever" }')
        with recording(root / "made", name=EMAIL, tags={"user": EMAIL, "conversation": EMAIL}) as run:
            talk(run, EMAIL)
        with recording(root / "made", name=SCOPED, tags={"scope": "clinic"}, fork=fork_of(run, 1, SCOPED)) as scoped:
            talk(scoped, SCOPED)
        for each in (run, scoped, support_run(root / "made")):
            team.archive("recorder").upload(each.path)
        clients = {role: team.client(role) for role in ROLES} | {"nobody": team.client("viewer")}
        clients["nobody"].token = "none"
        served = SimpleNamespace(team=team, clients=clients, run=run.id, scoped=scoped.id)
        served.answers = cache(lambda role, **headers: {route: ask(served, role, route, **headers) for route in ROUTES})
        for route in ("write_incident", "add_notes", "keep_result", "place_hold"):
            assert ask(served, "admin", route).is_success
        while len(clients["viewer"].get("runs", tag="later") + clients["viewer"].get("runs")) < 3:
            team.backend.catch_up()
        yield served


def ask(served, role, route, run=None, client=None, **options):
    _, request, body, *_ = *ROUTES[route], None
    method, path = request.replace("RUN", run or served.run).split()
    client = client or served.clients[role]
    if route == "sign_out" and role != "nobody":  # it spends its token
        client = served.team.client(role or "engineer")
    headers = {"Authorization": f"Bearer {client.token}"} | options
    return client.http.request(method, path if path[0] == "/" else f"/api/v1/{path}", headers=headers, json=body)


def routes_that_say(word, answers):
    return {
        route
        for route, answer in answers.items()
        if word in str(answer.headers) or word.encode() in readable(answer.content, answer.headers.get(NOTES_LENGTH, 0))
    }


@cache
def readable(content, notes_length):
    """Also inside a run file. The page's files are large, and the same for everybody."""
    return b"\n".join([content, *decodings(content[int(notes_length) :])])


def routes_of(app):
    return {route.name for route in iter_route_contexts(app.routes)}


def test_every_route_has_a_rule_and_is_tried_here(tmp_path):
    with backend_on(tmp_path) as backend:
        names = routes_of(create_team_app(Views(backend, tmp_path), Options()))
    assert names == ROUTES.keys() == NEEDS.keys() | {"openapi"}


def test_a_route_with_no_rule_is_refused_to_everybody(tmp_path, monkeypatch):
    router = APIRouter()
    router.add_api_route("/forgotten", lambda: "secret", name="forgotten")
    monkeypatch.setattr(common, "READING", [*common.READING, router])
    with team_on(tmp_path) as team:
        assert "no rule" in team.client("admin").refused("forgotten", 403)["message"]
        assert "forgotten" in routes_of(create_team_app(Views(team.backend, tmp_path), Options()))


@pytest.mark.parametrize("role", ANYBODY)
def test_each_role_gets_what_it_may_and_nothing_else(served, role):
    def wanted(allowed, request, body=None, status="success"):
        return status if role in allowed else 401 if role == "nobody" else 403

    answers = served.answers(role)
    got = {route: "success" if answer.is_success else answer.status_code for route, answer in answers.items()}
    assert got == {route: wanted(*row) for route, row in ROUTES.items()}


def test_no_route_runs_code(served):
    assert served.clients["admin"].get("about")["jobs"] == []
    for kind in ("inspect", "watch", "fork", "test"):
        served.clients["admin"].refused(f"jobs/{kind}", 404, "POST", json={"run": served.run})


def test_a_viewer_is_never_given_an_original(served):
    def leaks(role, **headers):
        return routes_that_say(EMAIL, served.answers(role, **headers))

    assert leaks("viewer") == leaks("viewer", **{"Unspool-Redact": "0"}) == leaks("recorder") == set()
    assert leaks("auditor") == {"get_packet", "list_holds", "place_hold", "list_run_holds"}
    assert leaks("engineer", **{"Unspool-Redact": "1"}) == leaks("admin", **{"Unspool-Redact": "1"}) == set()
    assert leaks("engineer") >= {"list_runs", "get_step", "get_raw", "get_file", "get_diff", "get_incident"}


def test_a_viewer_cannot_confirm_a_guess(served):
    viewer, engineer = served.clients["viewer"], served.clients["engineer"]
    for guess in ({"q": EMAIL}, {"text": "zoe.hart"}, {"tag": f"user={EMAIL}"}, {"conversation": EMAIL}):
        assert (viewer.get("runs", **guess), len(engineer.get("runs", **guess))) == ([], 1)
    assert (viewer.get(f"runs/{served.run}/matches", text=EMAIL), viewer.send("GET", f"runs/{EMAIL}").status_code) == (
        [],
        404,
    )
    assert viewer.get(f"runs/{served.run}/steps/1")["images"] != engineer.get(f"runs/{served.run}/steps/1")["images"]


@pytest.mark.parametrize("role", ["viewer", "engineer", "auditor"])
def test_a_run_in_another_scope_or_project_is_like_one_that_is_not_there(served, role):
    unknown, elsewhere = "0" * 14, served.team.client(role, "other", ["*"])
    for route in OF_ONE_RUN:
        for hidden, client in ((served.scoped, None), (served.run, elsewhere)):
            there, absent = (ask(served, role, route, run, client) for run in (hidden, unknown))
            assert (there.status_code, there.text.replace(hidden, unknown)) == (absent.status_code, absent.text), route
    assert routes_that_say(SCOPED, served.answers(role)) == set()
    assert ask(served, role, "list_runs", client=elsewhere, **{"Unspool-Project": "default"}).status_code == 403
    assert SCOPED in ask(served, role, "get_branches", client=served.team.client(role, scopes=["clinic"])).text


def test_every_access_to_an_original_is_logged_under_its_token(served):
    archive, client = served.team.backend.archive("default", Viewer(name="test")), served.team.client("engineer")

    def logged():
        entries = archive.access(LogQuery(run=served.run))["entries"]
        return [entry["details"].get("route") for entry in entries if client.token.split("_")[1] in entry["user"]]

    telling = {route for route in ROUTES if EMAIL in ask(served, "", route, client=client).text}
    assert set(logged()) >= telling | {"get_file", "get_version"}
    before = logged()
    ask(served, "", "get_step", client=client, **{"Unspool-Redact": "1"})
    assert logged() == before


def test_an_auditors_packet_holds_the_original_and_its_custody(served):
    with zipfile.ZipFile(io.BytesIO(ask(served, "auditor", "get_packet").content)) as packet:
        texts = b"".join(map(packet.read, packet.namelist())).decode(errors="replace")
    assert (EMAIL in texts, '"h1"' in texts, "the admin (" in texts) == (True, True, True)
    last = served.clients["auditor"].get("access", run=served.run)["entries"][-1]
    assert (last["action"], last["user"][:11]) == ("audit", "the auditor")
