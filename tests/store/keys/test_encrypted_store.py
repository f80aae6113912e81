"""Real programs, recorded by a host that has only a public key, and investigated by somebody with the private one."""

import json
import sys
import time

import pytest

from support.imports import transcript
from support.keys import Pair, readable_in, traces_of
from support.world import AGENT, KEYS, PATIENCE, UNSPOOL
from unspool.store.access_log import read_log
from unspool.store.folder import Store
from unspool.store.reader import RunFile

CHANNELS = ["name", "tag", "argument", "variable", "stdin", "file", "source", "prompt", "tool", "error", "stdout"]
CHANNELS += ["stderr", "written", "child", "annotation", "later", "incident", "fork", "import"]
PLANTED = {channel: f"planted-{channel}-of-Zoe" for channel in CHANNELS}

EVERY_CHANNEL = """
    import os, subprocess, sys
    import unspool
    from kit import ask, effect, run_agent

    def planted(channel):
        return f"planted-{channel}-of-Zoe"

    def lookup(order):
        effect("lookup")
        return planted("tool")

    def refund(order):
        raise ValueError(planted("error"))

    # planted-source-of-Zoe
    heard = [os.environ["CUSTOMER"], input(), open("note.txt").read(), dict(os.environ).get("UNSPOOL_RUN_KEYS")]
    ask("first")
    unspool.annotate("plan", "next", text=planted("annotation"))
    print(run_agent(lookup, refund, prompt=planted("prompt")), heard[-1], planted("stdout"))
    print(planted("stderr"), file=sys.stderr)
    with open("written.txt", "w") as file:
        file.write(planted("written"))
    subprocess.run([sys.executable, "-c", "import kit; kit.ask('planted-' + 'child-of-Zoe')"], check=True)
"""


def unlocked(world, pair):
    world.env["UNSPOOL_PRIVATE_KEY"] = pair.private


def succeeds(world, *arguments):
    result = world.unspool(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def protections(world):
    found = []
    for path in sorted((world.store / "runs").iterdir()):
        with RunFile(path) as file:
            found.append(file.protection)
    return found


@pytest.mark.parametrize("is_encrypted", [True, False], ids=["encrypted", "control"])
def test_nothing_of_a_run_can_be_read_from_an_encrypted_store(world, is_encrypted):
    pair = Pair()
    world.write(pair.settings if is_encrypted else "", "unspool.toml")
    world.write(EVERY_CHANNEL)
    world.write(PLANTED["file"], "note.txt")
    world.write(json.dumps(transcript(PLANTED["import"])), "chat.json")
    world.env["CUSTOMER"] = PLANTED["variable"]
    run, options = PLANTED["name"], ("--name", PLANTED["name"], "--tag", f"user={PLANTED['tag']}")
    recorded = world.unspool("record", *options, "--", *AGENT, PLANTED["argument"], stdin=PLANTED["stdin"] + "\n")
    assert (recorded.returncode, " None " in recorded.stdout) == (0, True), recorded.stderr
    succeeds(world, "import", "chat.json")

    unlocked(world, pair)
    world.assert_replays(recorded, "--recorded-code", run=run)
    succeeds(world, "tag", run, f"note={PLANTED['later']}")
    succeeds(world, "incident", run, "--title", PLANTED["incident"])
    branch = world.fork(4, "--result", json.dumps(PLANTED["fork"]), run=run)
    assert json.loads(world.unspool("diff", run, branch.id, "--json").stdout)["first_difference"] == 4
    assert PLANTED["stdin"] in succeeds(world, "inspect", run, "--step", "4")
    world.unspool("metrics", "--limit", "3")
    assert [each["tags"].get("note") for each in world.runs() if each["name"] == run] == [PLANTED["later"]]
    assert world.runs() == world.runs()  # from the catalog, too
    assert json.loads(succeeds(world, "incident", "--json"))[0]["title"] == PLANTED["incident"]

    readable = readable_in(world.store, world.root / "tmp", world.root / "home")
    assert traces_of(PLANTED.values(), readable) == ([] if is_encrypted else list(PLANTED.values()))
    assert (
        traces_of([*KEYS.values(), pair.private.split()[3]], readable if is_encrypted else world.decoded().encode())
        == []
    )
    assert set(protections(world)) == {pair.protection if is_encrypted else None}
    assert world.effects() == ["lookup"]


def test_without_the_key_a_run_is_listed_and_verified_but_not_read(world):
    pair = Pair()
    world.write(pair.settings, "unspool.toml")
    world.record("from kit import ask; print(ask('Hello'))")
    (listed,) = world.runs()
    assert (listed["status"], listed["name"], listed["step_count"]) == ("locked", None, 1)
    for command in (("show",), ("replay",), ("fork", "--at", "1"), ("tag", "a=b"), ("export", "-o", "out.json")):
        refusal = world.refusal(command[0], listed["id"], *command[1:])
        assert "is encrypted for the key" in refusal
        assert "UNSPOOL_PRIVATE_KEY" in refusal
    assert "1 is locked" in world.refusal("show", "first")
    assert json.loads(succeeds(world, "verify", "latest", "--json"))["intact"]
    assert read_log(Store(world.store)).entries == []

    unlocked(world, Pair())
    assert "is encrypted" in world.refusal("show", "latest")
    unlocked(world, pair)
    assert (world.runs()[0]["status"], read_log(Store(world.store)).entries) == ("ok", [])
    assert "Hello" in succeeds(world, "show", "first", "--step", "1")
    assert [(each["action"], each["runs"]) for each in read_log(Store(world.store)).entries] == [
        ("reveal", [listed["id"]])
    ]
    del world.env["UNSPOOL_PRIVATE_KEY"]
    assert world.runs() == [listed]  # the catalog has a row by now


def test_a_killed_replay_leaves_none_of_the_files_that_it_wrote(world):
    pair = Pair()
    world.write(pair.settings, "unspool.toml")
    world.record("from kit import ask\nwith open('out.txt', 'w') as file: file.write(ask('Hello'))")
    world.edit("file.write(ask('Hello'))", "file.write(ask('Hello'))\nprint('written', flush=True)\nwhile True: pass")
    unlocked(world, pair)
    replay = world.start(UNSPOOL, "replay", "first")
    assert replay.stdout.readline() == "written\n"
    assert list((world.root / "tmp").rglob("*out.txt*"))
    world.kill(replay)
    deadline = time.monotonic() + PATIENCE
    while list((world.root / "tmp").rglob("*out.txt*")):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_proxied_run_is_encrypted_for_its_scope_and_replays(world):
    pair = Pair()
    world.write(f'[encryption.scopes.clinic]\npublic_keys = ["{pair.public}"]', "unspool.toml")
    world.write(
        """
        import os
        os.environ["BACKEND_URL"] = os.environ["OPENAI_BASE_URL"]
        import kit
        print(kit.get("/chat/completions", {"model": "tiny", "messages": []}))
        """
    )
    recorded = world.unspool("record", "--proxy", "--scope", "clinic", "--name", "first", "--", *AGENT)
    assert protections(world) == [pair.protection._replace(scope="clinic")], recorded.stderr
    assert "in the scope 'clinic'" in world.refusal("replay", "latest")
    assert "did you mean" in world.refusal("record", "--scope", "clinik", "--", *AGENT)
    unlocked(world, pair)
    world.assert_replays(recorded)


@pytest.mark.parametrize("has_general_key", [True, False])
def test_a_service_encrypts_each_run_by_its_tags_and_signs_it(world, has_general_key):
    general, clinic = Pair(), Pair()
    scope = f'[encryption.scopes.clinic]\npublic_keys = ["{clinic.public}"]\ntags = {{ team = "clinic*" }}\n'
    world.write(
        general.settings * has_general_key + scope + succeeds(world, "keys", "create", "seal", "--signing"),
        "unspool.toml",
    )
    world.write(
        """
        import os, threading
        import unspool
        from kit import ask

        @unspool.agent
        def answer(team, size):
            reply = ask(f"planted-{team}-" + "x" * size)
            if size:
                on_disk.wait()
            unspool.current_run().tag(team=team)
            return reply

        def watch(store=os.environ["UNSPOOL_STORE"]):
            while len(os.listdir(store + "/runs")) < 3:
                on_disk.wait(0.05)
            on_disk.set()

        on_disk = threading.Event()
        if __name__ == "__main__":
            answer("shop", 0), answer("clinic" "-a", 0), unspool.flush()
            threading.Thread(target=watch).start()
            answer("clinic" "-b", 1 << 21)  # so large that its file is begun before it has its tag
        else:
            on_disk.set()
        """
    )
    ran = world.run(sys.executable, "agent.py")
    assert (ran.returncode, ran.stderr) == (0, "")
    in_clinic = clinic.protection._replace(scope="clinic")
    assert protections(world) == [general.protection if has_general_key else None, in_clinic, in_clinic]
    planted = ["planted-shop", "clinic-a", "clinic-b"]
    assert traces_of(planted, readable_in(world.store)) == planted[:1] * (not has_general_key)

    public = world.root / "home/.config/unspool/keys/seal.pub.pem"
    for run in world.runs():
        succeeds(world, "verify", run["id"], "--key", public)
    unlocked(world, general)
    assert [run["status"] for run in world.runs()] == ["ok", "locked", "locked"]
    unlocked(world, clinic)
    assert [run["tags"]["team"] for run in world.runs()[1:]] == planted[1:]
    assert world.verdict(run=world.runs()[1]["id"])["result"] == "identical"


def test_a_slip_in_the_settings_never_means_a_run_in_the_clear(world):
    world.write('[encryption]\npublic_keys = ["missing.pub.pem"]', "unspool.toml")
    world.write("import unspool\n@unspool.agent\ndef answer(): print('served')\nanswer()")
    served, refused = world.run(), world.unspool("record", "--", *AGENT)
    assert (served.returncode, served.stdout, refused.returncode) == (0, "served\n", 2)
    assert "missing.pub.pem" in served.stderr
    assert "missing.pub.pem" in refused.stderr
    assert not world.store.exists()


def test_a_bundle_stays_encrypted_and_an_import_follows_the_settings(world):
    ours, theirs = Pair(), Pair()
    world.write(ours.settings, "unspool.toml")
    recorded = world.record("from kit import ask; print(ask('planted-' + 'prompt'))")
    unlocked(world, ours)
    (world.project / "out").mkdir()
    succeeds(world, "export", "first", "-o", "out/run.spool")
    assert traces_of(["planted-prompt"], readable_in(world.project / "out")) == []
    succeeds(world, "export", "first", "-o", "run.json")
    world.write(theirs.settings, "unspool.toml")
    for source, pair in (("out/run.spool", ours), ("run.json", theirs)):
        world.store = world.root / source.replace("/", "-")
        world.env["UNSPOOL_STORE"] = str(world.store)
        succeeds(world, "import", source)
        assert protections(world) == [pair.protection]
        unlocked(world, pair)
        world.assert_replays(recorded, "--yes")
    assert "is encrypted" in world.refusal("import", "out/run.spool")
