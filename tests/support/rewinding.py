"""Running `inspect`, `watch` and `debug` on the `world` fixture, and a program to run them on."""

import json
import time
from contextlib import suppress
from pathlib import Path

# Prints the true value of `len(history), total` before each of its five steps, and at its end.
LOOP = """
    import json, random
    import kit

    notes = {"owner": "preset"}

    def charge(item):
        kit.effect("charge")
        receipt = kit.get("/charge")["value"]
        kit.get("/confirm")
        return random.randrange(1, 10**9)

    def tip(item):
        return random.randrange(1, 10**9)

    def main():
        history, total = [{"role": "user", "content": "Buy it."}], 0
        tools = {"charge": charge, "tip": tip}
        while True:
            print((len(history), total))
            reply = kit.chat(history, tools=kit.offer(tools))
            history.append(reply)
            if not reply.get("tool_calls"):
                break
            call = reply["tool_calls"][0]
            print((len(history), total))
            cents = tools[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
            total += cents
            notes[call["function"]["name"]] = cents
            history.append({"role": "tool", "tool_call_id": call["id"], "content": str(cents)})
        print((len(history), total))

    main()
"""


def rewind(world, command, *options, status=0, stdin=""):
    """Whatever it finds, it touches nothing."""
    before = world.provider.connections, world.effects()
    result = world.unspool(command, "first", *options, stdin=stdin)
    assert result.returncode == status, result.stdout + result.stderr
    assert (world.provider.connections, world.effects()) == before
    assert "Traceback" not in result.stderr
    return result


def stays_behind(world, patience=20):
    """The processes that still run in the world's project, once they have had time to end."""
    deadline = time.monotonic() + patience
    while True:
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (process / "cwd").readlink() == world.project.resolve():
                    found.append(process.name)
        if not found or time.monotonic() >= deadline:
            return found
        time.sleep(0.01)


def rows(world, *options, status=0):
    return json.loads(rewind(world, "watch", "--json", *options, status=status).stdout)


def values(world, *options):
    return [row["value"] for row in rows(world, *options)]


def inspected(world, step, *options, status=0):
    return json.loads(rewind(world, "inspect", "--json", "--step", str(step), *options, status=status).stdout)


def memory(inspection):
    return {(each["holder"], each["name"]): each["value"] for each in inspection["memory"]}


def functions(inspection):
    return [frame["function"] for frame in inspection["frames"]]
