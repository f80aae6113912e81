import json
import socket
import time
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from builders import support_run
from support.keys import readable_in
from support.team import team_on
from support.web import Client
from support.world import PATIENCE, UNSPOOL
from unspool.archives.grants import digest_of
from unspool.store.remote.client import TooLargeError


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    with team_on(tmp_path_factory.mktemp("team") / "store", max_upload=1 << 20) as team:
        yield team


def test_from_an_empty_folder_to_a_revoked_token_by_commands(world):
    run = support_run(world.store)
    token = world.unspool("tokens", "create", "ops", "--role", "admin").stdout.strip()
    assert token.rpartition("_")[2].encode() not in readable_in(world.store)
    server, url = world.serve(UNSPOOL, "serve", "--port", "PORT")
    world.env |= {"UNSPOOL_STORE": url, "UNSPOOL_TOKEN": token}
    made = json.loads(
        world.unspool("tokens", "create", "reader", "--role", "viewer", "--expires", "1h", "--json").stdout
    )
    reader = Client(url, made["token"])
    assert reader.http.get("/healthz").json() == {"status": "ok"}
    assert [each["id"] for each in reader.get("runs")] == [run.id]
    assert world.unspool("tokens", "revoke", made["token"]).returncode == 0
    assert "was revoked" in reader.refused("runs", 401)["message"]
    assert [line.split()[1:3] for line in world.unspool("tokens").stdout.splitlines()][-1] == ["reader", "revoked"]
    assert (world.stop(server).returncode, list((world.root / "tmp").iterdir())) == (0, [])


def test_a_token_expires(team):
    client = team.client("viewer")
    grant = team.backend.grant_of(digest_of(client.token))
    team.backend.add_grant(replace(grant, expires=datetime.now(UTC)), digest_of(client.token))
    assert "has expired" in client.refused("runs", 401)["message"]


def test_a_token_counts_only_in_its_header(team):
    client = team.client("admin")
    assert client.http.get("/api/v1/runs", params={"token": client.token}).status_code == 401


def test_an_admin_of_one_project_has_no_say_in_another(team):
    ours, theirs, overall = team.client("admin", "ours"), team.client("viewer", "theirs"), team.client("admin", "*")
    for project in ("theirs", "*"):
        ours.refused("tokens", 403, "POST", json={"name": "me", "role": "admin", "project": project})
    ours.refused(f"tokens/{theirs.token.split('_')[1]}", 404, "DELETE")
    assert {right["project"] for grant in ours.get("tokens") for right in grant["rights"]} == {"ours"}
    overall.call("DELETE", f"tokens/{theirs.token.split('_')[1]}")
    overall.refused("runs", 400, headers={"Unspool-Project": "../ours"})


@pytest.mark.parametrize("request_line", ["PUT /api/v1/files/any", "POST /api/v1/search"])
def test_a_body_past_the_limit_is_refused_before_it_is_read(team, request_line):
    lines = [f"{request_line} HTTP/1.1", "Host: x", f"Authorization: Bearer {team.token('admin')}"]
    head = "\r\n".join([*lines, f"Content-Length: {5 << 20}"])
    with socket.create_connection(("127.0.0.1", int(team.url.rpartition(":")[2])), timeout=60) as connection:
        connection.sendall(f"{head}\r\n\r\n".encode())
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_an_upload_is_held_to_its_limit_and_its_id(team, tmp_path):
    client, run = team.client("recorder"), support_run(tmp_path)
    client.refused(f"files/{run.id}", 413, "PUT", content=iter([bytes(1 << 19)] * 3))
    client.refused(f"files/{'0' * 14}", 400, "PUT", content=run.path.read_bytes())
    assert "/" not in client.refused(f"files/{run.id}", 422, "PUT", content=b"no run")["message"]
    assert client.send("PUT", f"files/{run.id}", content=run.path.read_bytes()).status_code == 201
    with pytest.raises(TooLargeError):
        team.archive("recorder").upload(support_run(tmp_path).path, [{"type": "tags", "padding": "x" * (1 << 20)}])


def test_each_token_has_its_own_rate(tmp_path):
    with team_on(tmp_path, rate=0.001) as team:
        first, second = team.client("viewer"), team.client("viewer")
        answers = [client.send("GET", "about") for client in (first, first, second)]
    assert [(each.status_code, each.headers.get("Retry-After")) for each in answers] == [
        (200, None),
        (429, "1"),
        (200, None),
    ]


def test_retention_runs_on_a_schedule(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "unspool.toml").write_text('retention = { full = "1d", redacted = "1d" }')
    with team_on(tmp_path / "store", prune_every=0.05) as team:
        admin, old = team.client("admin", "shop"), support_run(tmp_path / "made", created=1e9)
        team.archive("recorder", "shop").upload(old.path)
        deadline = time.monotonic() + PATIENCE
        while admin.get("runs"):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        assert admin.get("access", actions="delete")["entries"][0]["user"] == "the retention schedule"
