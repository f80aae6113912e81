"""What a program drops is let go as it is without Unspool, and its pipes buffer as they do without it."""

import textwrap

import pytest

HEAD = """
import asyncio, gc, os, subprocess, weakref
import kit
gc.disable()
class Thing: pass
"""


def same_everywhere(world, source):
    """What is printed with no Unspool, which a recording and its replay must print too."""
    world.write(HEAD + textwrap.dedent(source))
    plain = world.run()
    assert plain.returncode == 0, plain.stderr
    assert world.reproduce() == plain.stdout
    return plain.stdout


@pytest.mark.needs("httpx")
def test_leaving_an_async_stream_frees_its_connection(world):
    output = same_everywhere(
        world,
        """
        import httpx
        async def main():
            limits, timeout = httpx.Limits(max_connections=1), httpx.Timeout(30, pool=5)
            async with httpx.AsyncClient(limits=limits, timeout=timeout) as client:
                reply = await client.send(client.build_request("GET", kit.API + "/stream"), stream=True)
                async for _ in reply.aiter_bytes():
                    break
                await asyncio.sleep(0.05)
                print(*await asyncio.gather(client.post(kit.API + "/echo"), asyncio.sleep(0, "too")))
        asyncio.run(main())
        """,
    )
    assert output == "<Response [200 OK]> too\n"


FAILURES = {
    "request": "client.get('ftp://127.0.0.1/')",
    "body": "client.get(kit.API + '/stream?hold=1', timeout=httpx.Timeout(30, read=0.5))",
    "command": "asyncio.create_subprocess_exec('./missing')",
    "job": "asyncio.to_thread(int, 'x')",
}


@pytest.mark.needs("httpx")
@pytest.mark.parametrize("failure", FAILURES)
def test_a_handled_error_lets_go_of_its_callers_variables(world, failure):
    output = same_everywhere(
        world,
        f"""
        import httpx
        async def fail(client, thing):
            await {FAILURES[failure]}
        async def main():
            async with httpx.AsyncClient() as client:
                things = [Thing()]
                held = weakref.ref(things[0])
                try:
                    await fail(client, things.pop())
                except Exception:
                    await asyncio.sleep(0.2)
                else:
                    print("no error")
                await asyncio.sleep(0.05)
                print(held())
        asyncio.run(main())
        """,
    )
    assert output == "None\n"


def test_a_timer_lets_go_of_its_arguments(world):
    output = same_everywhere(
        world,
        """
        async def main():
            asyncio.get_running_loop().call_later(0.01, lambda file: file.write("late"), open("note.txt", "w"))
            await asyncio.sleep(0.1)
            print(open("note.txt").read())
        asyncio.run(main())
        """,
    )
    assert output == "late\n"


@pytest.mark.parametrize("text", [False, True])
def test_input_for_a_command_that_has_ended_waits_in_the_buffer(world, text):
    output = same_everywhere(
        world,
        f"""
        child = subprocess.Popen(["true"], stdin=subprocess.PIPE, text={text})
        child.wait()
        print(child.stdin.write({"abc" if text else b"abc"!r}), child.communicate())
        """,
    )
    assert output == "3 (None, None)\n"


def test_unbuffered_and_line_buffered_pipes_need_no_flush(world):
    output = same_everywhere(
        world,
        """
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(["cat"], bufsize=0, **pipes) as child:
            child.stdin.write(b"abc")
            print(child.stdout.read(100))
        with subprocess.Popen(["cat"], bufsize=1, text=True, **pipes) as child:
            child.stdin.write("abc\\n")
            print(child.stdout.readline(), end="")
        """,
    )
    assert output == "b'abc'\nabc\n"


def test_a_folder_that_a_fork_made_and_removed_is_gone(world):
    world.record("""
        import kit, os, tempfile
        print(kit.ask("Well?"))
        folder = tempfile.TemporaryDirectory()
        name = folder.name
        os.mkdir(name + "/inner")
        open(name + "/inner/note.txt", "w").write("text")
        del folder
        os.mkdir("empty")
        os.rmdir("empty")
        print(os.path.exists(name), os.path.exists("empty"))
    """)
    branch = world.fork(1, "--result", '"Forked."')
    assert branch.output == "Forked.\nFalse False\n"
    world.assert_branch_replays(branch)
