import io
import json
import shutil
import subprocess
import zipfile
from hashlib import sha256

import pytest

from builders import flip, fork_of, recording, run_command, support_run
from support.audits import events_of, key_pair, parts_of, report_of, rewrite, sign
from support.exports import redacted_copy
from support.keys import Pair, readable_in, traces_of
from unspool import tag, verify
from unspool.exchange.audit.api import audit, packet_of
from unspool.model.errors import RunLockedError
from unspool.model.verdict import Verdict
from unspool.store.access_log import log_access, read_log
from unspool.store.folder import Store
from unspool.store.holds import add_hold
from unspool.store.writer import RunWriter

DESK = """
    import unspool
    from kit import ask, effect, get
    @unspool.step("approval")
    def approve(amount):
        return {"approved": True, "by": "duty-manager"}
    @unspool.step("effect")
    def refund(amount):
        effect("refund")
        return {"id": get("/refunds", {"amount": amount})["value"]}
    unspool.annotate("grant", "oauth", scopes=["refunds:write"])
    print(ask("Refund the lamp."))
    if approve(48)["approved"]:
        print(refund(48))
"""


def audited(world, *arguments):
    before = world.provider.connections, world.effects()
    result = world.unspool("audit", *arguments, "-o", "packet.zip", "--json")
    assert result.returncode == 0, result.stderr
    assert (world.provider.connections, world.effects()) == before
    report = report_of(world.project / "packet.zip")
    assert json.loads(result.stdout)["replay"] == report["replay"]["result"]
    return report


def test_from_a_signed_recording_to_an_auditors_replay(world, pair):
    recorder = key_pair(world.root, "recorder")
    world.env["UNSPOOL_SIGNING_KEY"] = str(recorder.private)
    world.write(DESK)
    world.commit()
    recorded = world.record()
    assert verify("first", key=recorder.public, store=world.store).signed

    world.edit("the lamp", "the desk")
    report = audited(world, "first", "--key", str(pair.private))
    assert (report["replay"]["result"], report["replay"]["code"]) == ("identical", "as recorded")
    assert [(each["step"], each["verdict"], each["by"]) for each in report["approvals"]] == [
        (2, "approved", "duty-manager")
    ]
    assert report["grants"][0]["details"] == {"scopes": ["refunds:write"]}
    assert [(each["step"], each["known_by"]) for each in report["side_effects"][:2]] == [
        (3, "its declaration"),
        ("3.1", "its method, POST"),
    ]
    assert "BACKEND_URL" in report["inputs"]["variables_read"]
    assert report["outputs"]["stdout"] == recorded.stdout
    packet = shutil.copy(world.project / "packet.zip", world.root)
    found = verify(packet, key=[pair.public, recorder.public])
    assert (found.signed, found.signed_as_recorded) == (True, True)
    assert not verify(packet, key=pair.public).signed_as_recorded

    shutil.rmtree(world.project / ".git")
    today = audited(world, "first")["replay"]
    assert (today["result"], today["code"]) == ("diverged", "as it is today")

    shutil.rmtree(world.project)
    world.project.mkdir()
    world.env["UNSPOOL_STORE"] = str(world.root / "auditor")
    zipfile.ZipFile(packet).extract("run.spool", world.project)
    foreign = audited(world, "run.spool")["replay"]
    assert (foreign["result"], "add --yes" in foreign["summary"]) == ("not replayed", True)
    world.assert_replays(recorded, "--recorded-code", "--yes", run="run.spool")


@pytest.mark.parametrize(
    ("header", "options", "words"),
    [
        ({}, ["--no-replay"], "no replay was asked for"),
        ({}, [], "not recorded in this store"),
        ({"root": "/nowhere"}, ["--", "no-such-program"], "no-such-program"),
        ({"imported": {"format": "atif"}}, [], "imported trace"),
    ],
)
def test_a_run_that_is_not_replayed_says_why(header, options, words, pair, tmp_path):
    run = support_run(tmp_path / "store", **header)
    result = run_command(tmp_path / "store", "audit", "latest", "--key", pair.private, *options)
    replay = report_of(tmp_path / f"{run.id}.audit.zip")["replay"]
    assert (result.status, replay["result"]) == (0, "not replayed")
    assert words in replay["summary"]
    assert words in result.err


def test_custody_is_in_the_packet_and_the_packet_in_the_log(pair, tmp_path):
    store = Store(tmp_path / "store")
    run, other = support_run(store.path), support_run(store.path)
    add_hold(store, "dispute 12", [run.id], {})
    for each in (run, other):
        log_access(store, "export", [each.id])
    made = packet_of(run.id, key=pair.private, store=store.path)
    custody, (*earlier, last) = json.loads(parts_of(made.data)["custody.json"]), read_log(store).entries
    assert [each["reason"] for each in custody["holds"]] == ["dispute 12"]
    assert (custody["access"], custody["access_log"]["head"]) == (earlier[:1], earlier[1]["hash"])
    assert (last["action"], last["runs"]) == ("audit", [run.id])
    assert last["details"]["sha256"] == sha256(made.data).hexdigest()


def test_an_encrypted_run_gives_a_packet_that_needs_no_key(pair, tmp_path, monkeypatch):
    store, readers = tmp_path / "store", Pair()
    run = support_run(store)
    events = events_of(run.path)
    run.path.unlink()
    writer = RunWriter.create(str(run.path), readers.protection)
    writer.write(events)
    writer.seal()
    writer.close()
    sign(store, run, pair)
    with pytest.raises(RunLockedError):
        audit(run.id, key=pair.private, store=store)
    assert not list(tmp_path.glob("*.zip"))

    with monkeypatch.context() as holder:
        holder.setenv("UNSPOOL_PRIVATE_KEY", readers.private)
        done = audit(run.id, key=pair.private, replay=False, store=store)
        assert verify(done.path, key=pair.public).signed_as_recorded
    assert "in the clear" in done.notes[0]
    assert not traces_of(["It has shipped."], readable_in(store))
    found = verify(done.path, key=pair.public)
    assert (found.signed, found.signed_as_recorded, "not compared" in found.notes[-1]) == (True, False, True)
    zipfile.ZipFile(done.path).extract("run.spool", tmp_path)
    assert events_of(tmp_path / "run.spool") == events


def test_a_run_that_was_changed_after_its_signing_does_not_pass_in_a_packet(pair, tmp_path):
    run = support_run(tmp_path / "store")
    sign(tmp_path / "store", run, pair)
    rewrite(run.path, [event for event in events_of(run.path) if event["type"] != "output"])
    done = audit(run.id, key=pair.private, replay=False, store=tmp_path / "store")
    assert done.notes == ["the run is NOT the one that was signed as it was recorded"]
    assert "not the run that was signed" in verify(done.path, key=pair.public).problem


def test_a_killed_run_can_be_audited(pair, tmp_path):
    run = support_run(tmp_path / "store", exit_status=None)
    done = audit(run.id, key=pair.private, replay=False, store=tmp_path / "store")
    found = verify(done.path, key=pair.public)
    assert (found.signed, found.sealed, found.status, "cut short" in done.notes[0]) == (True, False, "incomplete", True)


def test_refusals_write_nothing(pair, tmp_path):
    store, key = tmp_path / "store", ("--key", pair.private)
    with recording(store) as run:
        run_command(store, "audit", "latest", *key).assert_refused("still being recorded")
        run.support_agent()
    run_command(store, "audit", "latest").assert_refused("no signing key", "keys create")
    run_command(store, "audit", "latest", "--key", pair.public).assert_refused("give the private one")
    run_command(store, "audit", "latest", *key, "-o", "nowhere/a.zip").assert_refused("cannot write")
    run_command(store, "audit", "latest", *key, "-o", run.path).assert_refused("the run itself")
    run_command(store, "audit", "latest", *key, "--no-replay", "--", "true").assert_refused("runs no code")
    flip(run.path, 400)
    run_command(store, "audit", "latest", *key).assert_refused("is damaged")
    assert (list(tmp_path.glob("*.zip")), list(tmp_path.glob(".*")), read_log(Store(store)).entries) == ([], [], [])


@pytest.mark.skipif(not all(map(shutil.which, ("openssl", "sha256sum"))), reason="needs openssl and sha256sum")
def test_a_packet_can_be_checked_without_unspool(pair, tmp_path):
    run = support_run(tmp_path / "store")
    zipfile.ZipFile(audit(run.id, key=pair.private, replay=False, store=tmp_path / "store").path).extractall(tmp_path)
    signature = "openssl pkeyutl -verify -pubin -inkey audit.pub.pem -rawin -in manifest.txt -sigfile manifest.sig"

    def passes():
        commands = (signature, "sha256sum --check --strict manifest.txt")
        return [subprocess.run(each.split(), capture_output=True).returncode == 0 for each in commands]

    assert passes() == [True, True]
    flip(tmp_path / "report.html", 100)
    assert passes() == [True, False]
    flip(tmp_path / "manifest.txt", 3)
    assert passes() == [False, False]


def test_a_redacted_packet_has_no_personal_data_in_any_part(pair, tmp_path):
    store = Store(tmp_path / "store")
    emails = [f"{place}@example.com" for place in ("prompt", "tool", "tag", "hold", "fork", "verdict")]
    first = support_run(store.path)
    parent = support_run(store.path, fork=fork_of(first, 1, f"answer {emails[4]}"))
    with recording(store.path, fork=fork_of(parent, 1)) as run:
        run.converse([("find_user", {"id": 7}, {"email": emails[1]})], prompt=f"I am {emails[0]}.")
    sign(store.path, run, pair)
    tag(run.id, {"user": emails[2]}, store=store.path)
    add_hold(store, f"complaint by {emails[3]}", [run.id], {})
    verdict = Verdict(result="diverged", summary=f"it printed {emails[5]}", step="2")

    def found_in(folder, redact):
        data = packet_of(run.id, key=pair.private, redact=redact, verdict=verdict, store=store.path).data
        zipfile.ZipFile(io.BytesIO(data)).extractall(folder)
        (folder / "packet.zip").write_bytes(data)
        assert verify(folder / "packet.zip", key=pair.public).signed
        return traces_of(emails, readable_in(folder))

    assert found_in(tmp_path / "full", redact=False) == emails
    assert found_in(tmp_path / "redacted", redact=True) == []
    report = report_of(tmp_path / "redacted" / "packet.zip")
    assert (report["packet"]["redacted"], report["replay"]["result"]) == (True, "diverged")
    assert report["messages"][0]["text"].startswith("I am ")


def test_a_tag_that_came_after_a_stored_redaction_is_redacted_too(pair, tmp_path):
    store = Store(tmp_path / "store")
    run = support_run(store.path, stamp="of-this-store")
    with redacted_copy(run.path, store) as copy:
        shutil.copy(copy, run.path)
    tag(run.id, {"user": "late@example.com"}, store=store.path)
    made = packet_of(run.id, key=pair.private, redact=True, store=store.path)
    zipfile.ZipFile(io.BytesIO(made.data)).extractall(tmp_path / "packet")
    assert traces_of(["late@example.com", "of-this-store"], readable_in(tmp_path / "packet")) == []
    assert list(report_of(made.data)["run"]["tags"]) == ["user"]
