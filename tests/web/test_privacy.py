"""The redaction switch, locked runs, holds and packets; and the same page on a team's server."""

import unspool
from builders import chat_answer, recording, support_run
from support.browser import expect
from support.keys import Pair, readable_in, traces_of
from support.team import team_on
from support.web import Client
from unspool.experiments.keys.inventory import create_key
from unspool.server.local import serving
from unspool.store import reprotect
from unspool.store.access_log import read_log
from unspool.store.folder import Store
from unspool.store.reader import RunFile

EMAIL = "zoe.hart@mail.example.org"


def personal_run(store):
    with recording(store, name="refund", tags={"mail": EMAIL}) as run:
        run.model(chat_answer("Sent."), prompt=f"Write to {EMAIL}")
    return run


def encrypted(run, pair):
    with RunFile(run.path) as file:
        reprotect.encrypt(file, pair.protection)
    return run


def test_the_switch_a_hold_a_packet_and_a_locked_run(tab, tmp_path, monkeypatch):
    store, page, pair = tmp_path / "store", tab.page, Pair()
    (scratch := tmp_path / "tmp").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    monkeypatch.setenv("UNSPOOL_PRIVATE_KEY", pair.private)
    monkeypatch.setenv("UNSPOOL_SIGNING_KEY", create_key("seal", tmp_path, signs=True).private)
    run, locked = encrypted(personal_run(store), pair), encrypted(support_run(store), Pair())
    with serving(store, redact=True) as site:
        page.goto(site.link(run.id))
        expect(page.get_by_text("Write to").first).to_be_visible()
        assert EMAIL not in page.content()
        assert traces_of(["Write to"], readable_in(scratch)) == []
        listed = Client(site.url, site.token).get("runs")
        assert [(each["status"], EMAIL in str(each)) for each in listed] == [("locked", False), ("ok", False)]
        page.get_by_role("button", name="Run locally").click()
        expect(page.get_by_text(f"unspool inspect {run.id} --step 1 --redact")).to_be_visible()
        page.keyboard.press("Escape")
        page.get_by_role("switch", name="Redact").click()
        expect(page.get_by_text(f"Write to {EMAIL}").first).to_be_visible()
        assert {"by": "the debugger"} in [entry["details"] for entry in read_log(Store(store)).entries]

        page.get_by_role("tab", name="Audit").click()
        page.get_by_label("Reason").fill("<b>case 7</b>")
        page.get_by_role("button", name="Place a hold").click()
        expect(page.get_by_role("link", name="Legal hold")).to_be_visible()
        expect(page.get_by_text("<b>case 7</b>")).to_be_visible()
        with page.expect_download() as download:
            page.get_by_role("button", name="Download the packet").click()
        download.value.save_as(tmp_path / "packet.zip")
        assert unspool.verify(tmp_path / "packet.zip", key=tmp_path / "seal.pub.pem").intact
        page.get_by_role("button", name="Release").click()
        page.get_by_role("button", name="Release it").click()
        expect(page.get_by_role("link", name="Legal hold")).to_be_hidden()
        assert unspool.holds(store=store) == []

        tab.allow_status(423)
        page.goto(f"{site.url}/#/runs")
        page.get_by_text("Encrypted; no key at hand").click()
        expect(page.get_by_text("UNSPOOL_PRIVATE_KEY")).to_be_visible()
        page.get_by_label("Reason").fill("case 8")
        page.get_by_role("button", name="Place a hold").click()
        expect(page.get_by_role("button", name="Release")).to_be_visible()
        assert [hold.runs for hold in unspool.holds(store=store)] == [[locked.id]]
        page.goto("about:blank")


def test_a_teams_page_asks_for_a_token_and_offers_what_its_role_allows(tab, tmp_path):
    run, page = personal_run(tmp_path), tab.page
    with team_on(tmp_path) as team:
        page.goto(f"{team.url}/#/runs/{run.id}")
        page.get_by_label("Token").fill(team.token("viewer"))
        page.keyboard.press("Enter")
        expect(page.get_by_text("Write to").first).to_be_visible()
        expect(page.get_by_text("Redacted", exact=True)).to_be_visible()
        assert EMAIL not in page.content()
        page.get_by_role("button", name="the viewer").click()
        page.get_by_role("button", name="Forget it here").click()

        page.get_by_label("Token").fill(team.token("engineer"))
        page.keyboard.press("Enter")
        expect(page.get_by_text(f"Write to {EMAIL}").first).to_be_visible()
        expect(page.get_by_role("tab", name="Fork")).to_have_count(0)
        page.get_by_role("button", name="Run locally").click()
        expect(page.get_by_text(f"export UNSPOOL_STORE={team.url} UNSPOOL_PROJECT=default")).to_be_visible()
        expect(page.get_by_text(f"unspool fork {run.id} --at 1")).to_be_visible()
        page.keyboard.press("Escape")
        page.get_by_role("tab", name="Incident").click()
        page.get_by_role("button", name="Open an incident").click()
        expect(page.get_by_role("button", name="Withdraw")).to_be_visible()
        assert [each.run for each in unspool.incidents(store=tmp_path)] == [run.id]
        page.goto("about:blank")
