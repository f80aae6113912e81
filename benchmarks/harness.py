"""A scratch project and a loopback server, and what a command costs there."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

UNSPOOL = (sys.executable, "-m", "unspool")


class Options(NamedTuple):
    """`tau` is a folder with tau-bench's gpt-4o-airline.json and airline_tools.json. Without it, turns are made up."""

    rounds: int
    tau: Path | None


class Figure(NamedTuple):
    """One row of a benchmark: a value from each round, and the bound that their median should keep."""

    what: str
    values: Sequence[float]
    unit: str = "x"
    at_most: float | None = None
    at_least: float | None = None

    def __str__(self):
        median = statistics.median(self.values)
        spread = f"({min(self.values):.3g} to {max(self.values):.3g})" if len(self.values) > 1 else ""
        target = ""
        if self.at_most is not None:
            target = f"at most {self.at_most:g}" + ": MISSED" * (median > self.at_most)
        elif self.at_least is not None:
            target = f"at least {self.at_least:g}" + ": MISSED" * (median < self.at_least)
        return f"{self.what:72}{median:8.3g} {self.unit:3}{spread:20}{target}".rstrip()


def run_benchmarks(description, *measures):
    """Each of `measures` takes the `Options` and yields `Figure`s."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tau", type=Path, help="a folder with tau-bench's airline runs and tools")
    options = Options(**vars(parser.parse_args()))
    for measure in measures:
        for figure in measure(options):
            print(figure, flush=True)


class Cost(NamedTuple):
    status: int
    output: bytes
    wall: float
    cpu: float
    mb: float


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.answer()

    def send_json(self, value):
        body = json.dumps(value).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        return


class Server(ThreadingHTTPServer):
    request_queue_size = 1024


class Bench:
    def __init__(self, handler, program):
        self._scratch = tempfile.TemporaryDirectory()
        self.folder = Path(self._scratch.name)
        (self.folder / "agent.py").write_text(program)
        self._server = Server(("127.0.0.1", 0), handler)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{self._server.server_port}"
        self.environment = {"BACKEND": url, "OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": "bench"}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        self._scratch.cleanup()

    def run(self, *command):
        """CPU time counts the command's children too; memory is the peak of the largest process."""
        began = time.monotonic()
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(
            command or (sys.executable, "agent.py"), cwd=self.folder, env=self.environment, **pipes
        ) as process:
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        return Cost(status, output, time.monotonic() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)

    def record(self):
        return self.run(*UNSPOOL, "record", "--", sys.executable, "agent.py")

    def replay(self):
        return self.run(*UNSPOOL, "replay", "latest")

    def stored(self):
        return sum(path.stat().st_size for path in (self.folder / ".unspool").rglob("*") if path.is_file())
