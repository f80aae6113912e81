"""A run replays in another folder and store, on today's code or on the code as it was."""

import hashlib
import json
import platform
import shutil

from support.world import AGENT

GREETER = "import kit, prompts\nprint(kit.ask(prompts.GREETING))"


def test_the_conditions_are_recorded(world):
    world.write("print('hi')")
    lock = world.write("click==8.1.0\n", "uv.lock")
    commit = world.commit()
    world.write("print('an uncommitted change')")
    result = world.unspool("record", "--tag", "team=billing", "--", *AGENT)
    assert result.returncode == 0, result.stderr
    stored = world.decoded()
    for fact in (commit, platform.python_version(), hashlib.sha256(lock.read_bytes()).hexdigest(), "print('an unc"):
        assert fact in stored
    assert len(json.loads(world.unspool("runs", "--tag", "team=billing", "--json").stdout)) == 1


def test_recorded_code_is_the_commit_with_its_uncommitted_changes(world):
    world.write("import kit, prompts\nprint(kit.ask(prompts.GREETING), 'committed')")
    world.write("GREETING = 'Committed'", "prompts.py")
    world.commit()
    world.write("from untracked import NAME\nGREETING = f'Uncommitted {NAME}'", "prompts.py")
    world.write("NAME = 'Ada'", "untracked.py")
    recorded = world.record()

    world.write("GREETING = 'Today'", "prompts.py")
    (world.project / "untracked.py").unlink()
    world.edit("committed", "rewritten")
    head = world.commit()
    world.drift()
    verdict = world.verdict()
    assert verdict["result"] == "diverged"
    assert "prompts.py" in verdict["cause"]
    world.assert_replays(recorded, "--recorded-code")
    assert world.run("git", "rev-parse", "HEAD").stdout.strip() == head
    assert world.run("git", "status", "--porcelain").stdout == ""


def test_recorded_code_outside_git(world):
    world.write("GREETING = 'Then'", "prompts.py")
    recorded = world.record(GREETER)
    world.write("GREETING = 'Now'", "prompts.py")
    assert world.verdict()["result"] == "diverged"
    world.assert_replays(recorded, "--recorded-code")
    assert (world.project / "prompts.py").read_text() == "GREETING = 'Now'"


def test_changed_code_is_warned_of_even_when_the_replay_is_identical(world):
    world.write("GREETING = 'Hello'", "prompts.py")
    world.record(GREETER)
    world.write("GREETING = 'Hel' + 'lo'", "prompts.py")
    verdict = world.verdict()
    assert verdict["result"] == "identical"
    assert "prompts.py" in " ".join(verdict["warnings"])


def test_a_run_recorded_in_a_subfolder_replays_from_the_root_of_another_checkout(world):
    world.write("", "unspool.toml")
    world.write("Be kind.", "service/prompt.txt")
    script = world.write("import uuid; print(open('prompt.txt').read(), uuid.uuid4())", "service/main.py")
    root, world.project = world.project, script.parent
    recorded = world.record(command=(AGENT[0], str(script)))
    world.project = root
    world.drift()
    world.assert_replays(recorded)


def send_to_a_colleague(world):
    bundle = shutil.copy(world.run_file(), world.root / "incident.spool")
    world.drift()
    world.env["UNSPOOL_STORE"] = str(world.root / "empty store")
    return str(bundle)


def test_a_foreign_run_is_shown_and_not_run_until_it_is_trusted(world):
    recorded = world.record("import kit; print(kit.ask('Hello'))")
    bundle = send_to_a_colleague(world)
    refused = world.replay(run=bundle)
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "agent.py" in refused.stderr
    assert "--yes" in refused.stderr
    world.assert_replays(recorded, "--", *AGENT, run=bundle)
    world.assert_replays(recorded, "--yes", run=bundle)


def test_a_run_file_alone_is_enough_outside_git(world):
    recorded = world.record("import kit; print(kit.ask('Hello'))")
    bundle = send_to_a_colleague(world)
    world.project = world.root / "home"
    world.assert_replays(recorded, "--yes", "--recorded-code", run=bundle)


def test_a_foreign_runs_module_path_is_not_applied(world):
    world.write("NAME = 'theirs'", "../theirs/plugin.py")
    world.write("NAME = 'ours'", "../ours/plugin.py")
    world.env["PYTHONPATH"] = str(world.root / "theirs")
    world.record("import os; os.environ.get('PYTHONPATH'); import plugin; print(plugin.NAME)")
    bundle = send_to_a_colleague(world)
    world.env["PYTHONPATH"] = str(world.root / "ours")
    assert world.verdict("--yes", run=bundle)["output"] == "ours\n"


def test_a_file_beside_the_project_is_found_from_any_checkout(world):
    world.write("[1]", "../data.json")
    world.write("", "unspool.toml")
    recorded = world.record("print(open('../data.json').read())")
    (world.root / "data.json").unlink()
    world.assert_replays(recorded, "--recorded-code")
    (world.root / "deeper").mkdir()
    world.project = world.project.rename(world.root / "deeper" / "checkout")
    world.assert_replays(recorded)
    world.edit("../data.json", "../other.json")
    assert world.verdict()["result"] == "diverged"
