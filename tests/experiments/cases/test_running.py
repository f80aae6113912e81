import json
import shutil
from xml.etree import ElementTree

import pytest

AGENT = """
    import json
    from kit import chat, effect, get, offer

    SYSTEM = "Refund the total."

    def lookup(order):
        return {"total": 4200, "seen": get("/orders")["value"]}

    def refund():
        effect("refund")
        return "paid"

    tools = {"lookup": lookup, "refund": refund}
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": "@@same=1 Help."}]
    while calls := (reply := chat(messages, tools=offer(tools))).get("tool_calls"):
        call = calls[0]["function"]
        result = tools[call["name"]](**json.loads(call["arguments"]))
        messages += [reply, {"role": "tool", "tool_call_id": calls[0]["id"], "content": json.dumps(result)}]
    print(reply["content"])
"""


def promote(world, *options, run="first"):
    result = world.unspool("promote", run, "--json", *options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def outcome(world, *options):
    """The only case's result. Nothing is ever done twice, and only --live and --update reach the provider."""
    connections, effects = world.provider.connections, world.effects()
    result = world.unspool("test", "--json", *options)
    assert result.stdout, result.stderr
    (case,) = json.loads(result.stdout)["cases"]
    assert result.returncode == (0 if case["result"] in ("passed", "updated") else 1), result.stderr
    assert world.effects() == effects
    assert world.provider.connections == connections or {"--live", "--update"} & set(options)
    return case | {"stderr": result.stderr}


def verdict(world, *options):
    case = outcome(world, *options)
    assert case["result"] != "error", case["stderr"]
    return case["result"]


def expectations(world):
    return world.project / "tests/cases/first/expect.toml"


def test_a_case_passes_in_a_fresh_clone_until_the_prompt_changes(world):
    world.write(AGENT)
    world.commit()
    world.record()
    promote(world)
    world.commit()
    world.run("git", "clone", ".", "../clone")
    world.project = world.root / "clone"
    world.env = {name: value for name, value in world.env.items() if "KEY" not in name and name != "UNSPOOL_STORE"}
    assert verdict(world) == "passed"
    assert world.run("git", "status", "--short", "--ignored").stdout == ""

    world.edit("the total", "half the total")
    case = outcome(world, "--junit", "out/report.xml")
    assert "- Refund the total.\n      + Refund half the total." in case["stderr"]
    assert "half the total" in ElementTree.parse(world.project / "out/report.xml").find(".//failure").text

    (world.project / "agent.py").unlink()  # the recorded folder still has it
    assert "agent.py is not in" in outcome(world)["summary"]


def test_a_fix_to_the_prompt_fails_until_it_is_in_the_code(world):
    world.record(AGENT)
    world.fork(3, "--system-replace", "total", "total in dollars")
    assert [each["expectation"] for each in promote(world, "--fixed-by", "branch")["faulty"]] == ["output.equals"]
    assert verdict(world) == "failed"
    assert "put the fix in it first" in outcome(world, "--update")["stderr"]
    world.edit("the total", "the total in dollars")
    assert outcome(world, "--times", "2")["passes"] == 2

    requests = len(world.provider.requests)
    outcome(world, "--live")
    assert b"total in dollars." in world.provider.requests[requests][2]
    assert b"in dollars in dollars" not in world.provider.requests[requests][2]


def test_a_fix_to_a_tool_fails_until_it_is_in_the_code(world):
    world.record(AGENT)
    world.edit("4200", "42")
    world.fork(3, "--tool", "refund=recorded", name="late")
    assert "guards nothing" in promote(world, "--fixed-by", "late")["warnings"][0]
    world.fork(2, "--tool", "refund=recorded")
    assert promote(world, "--fixed-by", "branch", "--replace")["warnings"] == []
    assert verdict(world) == "passed"
    world.edit('"total": 42', '"total": 4200')
    assert outcome(world)["failures"][0]["step"] == 2


def test_an_edit_to_a_tool_is_pointed_out_with_the_way_to_check_it(world):
    world.record(AGENT)
    promote(world)
    world.edit("SYSTEM =", "RENAMED = SYSTEM =")
    assert not [each for each in outcome(world)["warnings"] if "seems to be edited" in each]
    world.edit("4200", "42")
    case = outcome(world, "--junit", "report.xml")
    assert case["result"] == "passed"
    assert "step 2 (tool lookup) ran again" in case["stderr"]
    assert 'rerun = ["lookup"' in ElementTree.parse(world.project / "report.xml").find(".//system-err").text


def test_a_fork_that_only_replaced_a_result_is_no_fix(world):
    world.record(AGENT)
    world.fork(2, "--result", '{"total": 42}')
    assert "would pass with the code as it is" in world.refusal("promote", "first", "--fixed-by", "branch")
    assert not (world.project / "tests").exists()


def test_a_prompt_in_a_file_counts_and_a_data_file_does_not(world):
    world.write("Refund the total.", "rules.txt")
    world.write("one two three", "data.txt")
    world.record(AGENT.replace('"Refund the total."', 'open("rules.txt").read(); open("data.txt").read()'))
    promote(world)
    world.write("four", "data.txt")
    assert verdict(world) == "passed"
    world.write("Refund nothing.", "rules.txt")
    assert "+ Refund nothing." in outcome(world)["stderr"]


def test_in_a_loose_case_only_expectations_count(world):
    world.write('routes = { "*" = "live" }\nhosts = { "*" = "live" }', "unspool.toml")
    world.record(AGENT)
    promote(world, "--loose")
    world.edit("the total", "half the total")
    assert verdict(world) == "passed"
    world.edit('json.loads(call["arguments"])', '{"order": "other"} if call["name"] == "lookup" else {}')
    assert [(each["expectation"], each["step"]) for each in outcome(world)["failures"]] == [("calls", 2)]
    world.edit('print(reply["content"])', '__import__("logging").error("again"), refund(), chat(messages)')
    case = outcome(world)
    assert case["failures"][0]["expectation"] == "run"
    assert case["stderr"].count("again") == case["stderr"].count("| ERROR:root:again") == 1


def test_state_and_a_function_are_checked(world):
    world.record(AGENT)
    promote(world)
    world.write("def fine(text):\n    print('noise')\n    return 'sorry' in text\n", "tests/cases/first/check.py")
    expectations(world).write_text(
        """
        state = [{ holds = "len(messages) == 4", step = 3 }, { holds = "result != 'paid'" }, { holds = "absent" }]
        output.function = "check.py:fine"
        """
    )
    found = [(each["step"], each["message"]) for each in outcome(world)["failures"]]
    assert found[:2] == [
        (5, "check.py:fine returned False"),
        (5, "`result != 'paid'` does not hold as the step begins"),
    ]
    assert [message[:21] for _, message in found[2:]] == ["`absent` has no value"]


def test_live_tries_give_a_pass_rate_within_the_cap(world):
    world.write('routes = { refund = "live" }', "unspool.toml")
    world.record(AGENT)
    promote(world, "--expect-output", "any")
    case = outcome(world, "--live", "--times", "2")
    assert (case["result"], case["pass_rate"], case["model_calls"]) == ("passed", 1, 6)
    case = outcome(world, "--live", "--times", "2", "--max-calls", "5")
    assert (case["result"], case["pass_rate"], case["model_calls"]) == ("failed", 0.5, 5)


@pytest.mark.needs("tomlkit")
def test_an_update_keeps_the_users_edits_and_the_old_case_until_the_new_one_passes(world):
    world.record(AGENT)
    promote(world)
    path = expectations(world)
    path.write_text("# Mine.\nlimits.model_calls = 2\n" + path.read_text())
    before = {each: each.read_bytes() for each in path.parent.iterdir()}
    world.edit("the total", "half the total")
    assert "the new recording fails: model calls: 3" in outcome(world, "--update")["summary"]
    world.edit("def refund()", "def refund(amount)")
    assert "--tool refund=live" in outcome(world, "--update")["failures"][0]["message"]
    assert {each: each.read_bytes() for each in path.parent.iterdir()} == before

    world.write(AGENT.replace("the total", "half the total"))
    path.write_text(path.read_text().replace("model_calls = 2", "model_calls = 3  # at most"))
    assert verdict(world, "--update") == "updated"
    assert path.read_text().startswith("# Mine.\nlimits.model_calls = 3  # at most\n")
    assert verdict(world) == "passed"

    world.edit('print(reply["content"])', 'print("Said:", reply["content"])')
    case = outcome(world, "--update")
    assert (case["result"], case["model_calls"]) == ("updated", 0)
    assert '"Said: ' in path.read_text()


def test_a_call_in_a_service_is_a_case(world):
    world.write(
        """
        import unspool
        from kit import ask

        PROMPT = "Be kind."

        @unspool.agent
        def handle(question):
            return {"answer": ask(f"{PROMPT} {question}")}

        if __name__ == "__main__":
            handle("Why?")
        """
    )
    assert world.run().returncode == 0
    promote(world, "--name", "first", run="latest")
    shutil.rmtree(world.store)
    world.drift()
    assert verdict(world) == "passed"
    world.edit("kind", "curt")
    assert verdict(world) == "failed"
    expectations(world).write_text(expectations(world).read_text() + "[case]\nstrict = false\n")
    assert verdict(world) == "passed"
    assert not world.store.exists()


def test_a_proxied_run_is_a_case(world):
    world.write(
        """
        import os, kit
        get, kit.API = kit.get, os.environ["OPENAI_BASE_URL"]
        kit.get = lambda path, data: get(path.removeprefix("/v1"), data)
        print(kit.run_agent(lambda: 1, prompt="Be kind."))
        """
    )
    assert world.unspool("record", "--proxy", "--name", "first", "--", "python", "agent.py").returncode == 0
    promote(world)
    assert 'tools = ["<lambda>"]' in expectations(world).read_text()
    world.drift()
    assert verdict(world) == "passed"
    world.edit("kind", "curt")
    assert verdict(world) == "failed"
    expectations(world).write_text(expectations(world).read_text() + "[case]\nstrict = false\n")
    assert verdict(world) == "passed"


def test_an_imported_run_is_a_case_with_a_command(world):
    chat = [{"role": "user", "content": "Be kind."}, {"role": "assistant", "content": "Gladly."}]
    world.write(json.dumps({"messages": chat}), "trace.json")
    world.write('from kit import ask\nprint(ask("Be kind."))')
    assert world.unspool("import", "trace.json").returncode == 0
    assert "add your agent's command" in world.refusal("promote", "latest")
    promote(world, "--name", "first", "--", "python", "agent.py", run="latest")
    assert verdict(world) == "passed"
    world.edit("kind", "curt")
    assert verdict(world) == "failed"
    expectations(world).write_text(expectations(world).read_text() + "strict = false\n")
    assert verdict(world) == "passed"
