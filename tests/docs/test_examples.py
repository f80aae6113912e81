"""Does what the pages tell a reader to do, with the tutorial's agent, and compares the output that they show."""

import re
import shlex
import socket
import sys
import time

import pytest

from support import pages
from support.world import PATIENCE

TUTORIAL = "docs/tutorial.md"
PORT = "8400"
# Blocks of other pages that fit the tutorial's runs, each by its first words.
MORE = [
    ("docs/reading.md", "unspool runs --status failed"),
    ("docs/incidents.md", "unspool incident refund-bug --title"),
    ("docs/audit.md", "unspool keys create audit"),
    ("docs/audit.md", "unspool access  "),
    ("docs/export.md", "done = unspool.export"),
    ("docs/python-api.md", "import unspool"),
    ("docs/python-api.md", "done = unspool.record"),
    ("docs/gates.md", "unspool metrics --history"),
    ("docs/encryption.md", "unspool keys create team"),
]
OFFLINE = ("replay", "inspect", "watch", "debug", "why", "test")


class Reader:
    def __init__(self, world):
        self.world, self.log = world, world.root / "servers.log"
        del world.env["UNSPOOL_STORE"]
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = str(probe.getsockname()[1])

    def follow(self, block):
        text = block.text.replace(PORT, self.port)
        if block.language == "diff":
            heading, old, new = text.splitlines()
            self.world.edit(old[1:], new[1:], heading.removeprefix("--- "))
        elif file := re.match(r"# (\w+\.py)\n", text):
            self.world.write(text, file[1])
        elif text == "python servers.py\n":
            self.start_servers()
        else:
            is_python = block.language == "python"
            printed = self.python(text) if is_python else "".join(map(self.shell, pages.command_lines(block)))
            if block.output:
                printed = printed.replace(f"127.0.0.1:{self.port}", f"127.0.0.1:{PORT}")
                assert fits(block.output, printed), f"{block.place} really prints:\n{printed}"

    def start_servers(self):
        self.world.start("sh", "-c", 'exec "$0" servers.py 2>"$1"', sys.executable, str(self.log))
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", int(self.port))) == 0:
                    return
            time.sleep(0.02)
        raise AssertionError(self.log.read_text())

    def python(self, source):
        done = self.world.run(sys.executable, "-c", f"import unspool\n{source}")
        assert done.returncode == 0, done.stderr
        return done.stdout

    def shell(self, line):
        words, requests = shlex.split(line, comments=True), self.log.read_text()
        is_simple = [words[1:]] == list(pages.unspool_calls(line))
        done = self.world.unspool(*words[1:]) if is_simple else self.world.run("sh", "-c", line)
        assert done.returncode == ("exits 1" in line), f"{line}\n{done.stdout}{done.stderr}"
        assert words[1] not in OFFLINE or self.log.read_text() == requests, line
        return done.stdout + done.stderr


def fits(shown, printed):
    """Ids, times and spacing aside. A line `…` stands for any lines."""

    def lines(text):
        text = re.sub(r"\b[0-9a-z]{14}\b", lambda word: word[0] if word[0].isalpha() else "ID", text)
        text = re.sub(r"<?\b\d+ ms\b|\b\d+\.\d+ s\b|\b\d+\.\d\d\b", "", text)
        return [" ".join(line.split()) + "\n" for line in text.splitlines()]

    pattern = "".join(r"(?:.*\n)*" if line == "…\n" else re.escape(line) for line in lines(shown))
    return re.fullmatch(pattern, "".join(lines(printed))) is not None


@pytest.fixture
def reader(world):
    return Reader(world)


def test_the_tutorial_and_the_pages_that_go_on_from_it(reader):
    for block in pages.blocks(TUTORIAL, "sh", "python", "diff"):
        reader.follow(block)
    assert reader.log.read_text().count("POST /refund") == 2  # one for each recording
    reader.shell("rm -r tests/cases")  # incidents.md makes the case itself
    for page, start in MORE:
        (block,) = (each for each in pages.blocks(page, "sh", "python") if each.text.startswith(start))
        reader.follow(block._replace(text=re.sub(r".* HASH .*\n", "", block.text), output=None))


def test_the_readme(reader):
    for block in pages.blocks(TUTORIAL, "sh", "python"):
        if block.text.startswith(("# ", "python servers.py")):
            reader.follow(block)
    assert reader.shell("python agent.py") == "I have refunded $48.\n"  # so the next run is the bad one
    installing, *examples = pages.blocks("README.md", "sh", "python", "diff")
    assert not any(any(pages.unspool_calls(line)) for line in pages.command_lines(installing))  # .ci/run does these
    for block in examples:
        reader.follow(block)


def test_other_output_does_not_fit():
    assert fits("a 3 ms\n…\nd2s6285w8p51fm", "a  40 ms\nb\nd2s6289787jq37\n")
    assert not any(fits("paid $48\n…\nend", each) for each in ("paid $4800\nend", "paid $48\nend\nmore", "paid $48"))
