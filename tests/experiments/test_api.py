import json
import sys

DRIVER = """
    import json, sys, unspool
    done = unspool.record([sys.executable, "agent.py"], name="first", tags={"by": "api"})
    same = unspool.replay(done.id)
    source = open("agent.py").read()
    open("agent.py", "w").write(source.replace("Hello", "Howdy"))
    changed, as_it_was = unspool.replay("first"), unspool.replay("first", recorded_code=True)
    facts = [done.status, done.step_count, unspool.load("first").tags, same.identical, as_it_was.identical]
    print(json.dumps([facts, same.output, changed.to_json()]))
"""


def test_recording_and_replaying_from_python(world):
    world.write("import kit\nprint(kit.ask('Hello'))")
    world.write(DRIVER, "driver.py")
    result = world.run(sys.executable, "driver.py")
    assert result.returncode == 0, result.stderr
    printed, last = result.stdout.splitlines()
    facts, replayed_output, changed = json.loads(last)
    assert facts == ["ok", 1, {"by": "api"}, True, True]
    assert replayed_output == printed + "\n"
    assert changed["differences"] == [{"field": "body.messages[0].content", "recorded": "Hello", "replayed": "Howdy"}]
