"""The debugger and the gates, for somebody who may only read a team's redacted runs."""

import json

from support.team import team_on
from support.web import client_of


def test_a_viewer_is_offered_what_the_role_allows_and_gets_the_metrics_that_cannot_be_kept(world, monkeypatch):
    world.record("print(1)")
    with team_on(world.store) as team:
        world.env |= {"UNSPOOL_STORE": team.url, "UNSPOOL_TOKEN": team.token("viewer")}
        measured = world.unspool("metrics", "--yes", "--json")
        assert json.loads(measured.stdout)["replay_fidelity"] == 1
        assert f"the result was not kept in {team.url}" in measured.stdout
        monkeypatch.setenv("UNSPOOL_TOKEN", world.env["UNSPOOL_TOKEN"])
        monkeypatch.setenv("UNSPOOL_SPOOL", str(world.root / "spool"))
        with client_of(team.url) as debugger:
            assert debugger.get("about")["can"] == ["ask", "read"]
