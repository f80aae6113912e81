"""A Dask scheduler and its workers as real processes on loopback, each with a folder and an environment of its own."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

from support.keys import Pair
from support.world import PATIENCE, SCRIPTS

WORKERS_KEY = "sk-test-Wk83nVd2LqZp7XcB5rTy9HgM4sAe6JfU"
_ON_LOOPBACK = ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard")
# Dask's watch on itself would cost more processor time than the tests.
_IDLE = {
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "1s",
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL": "1h",
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__GIL__ENABLED": "False",
    "DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES": "[]",
    "DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]",
}


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.05)
    return found


def is_alive(pid):
    try:
        with open(f"/proc/{pid}/stat") as facts:
            return facts.read().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class Cluster:
    """It begins with no workers. Each has `WORKER` set to its name, a provider's key, and the private key of `pair`."""

    def __init__(self, root):
        from distributed import Client

        self.root, self.pair, self.workers, self._started = root, Pair(), {}, []
        self.variables = {"OPENAI_API_KEY": WORKERS_KEY, "UNSPOOL_PRIVATE_KEY": self.pair.private}
        facts = root / "scheduler.json"
        self._start("scheduler", "dask_scheduler", "--port", "0", "--scheduler-file", str(facts))
        until(lambda: facts.exists() and facts.read_text().rstrip().endswith("}"))
        self.address = json.loads(facts.read_text())["address"]
        self.client = Client(self.address, set_as_default=False, timeout=PATIENCE)

    def scale(self, size):
        """Up to at least so many workers."""
        while len(self.workers) < size:
            name = f"worker-{len(self._started)}"
            options = ("--name", name, "--nthreads", "1", "--no-nanny", "--memory-limit", "0")
            self.workers[name] = self._start(name, "dask_worker", self.address, *options, WORKER=name, **self.variables)
        until(lambda: self.names() == self.workers.keys())

    def names(self):
        return {each["name"] for each in self.client.scheduler_info()["workers"].values()}

    def kill(self, name):
        """kill -9 that process alone, so that what it started has to end by itself."""
        process = self.workers.pop(name)
        os.kill(process.pid, signal.SIGKILL)
        process.wait()

    def jobs(self):
        keys = self.client.run_on_scheduler(lambda dask_scheduler: [str(key) for key in dask_scheduler.tasks])
        return [key for key in keys if key.startswith("unspool-")]

    @contextmanager
    def busy(self):
        """No job starts inside the block."""
        from distributed import Event

        def hold(name):
            Event(f"{name}-held").set()
            Event("free").wait()

        free = Event("free", self.client)
        free.clear()
        holds = [self.client.submit(hold, name, workers=[name], pure=False) for name in self.workers]
        try:
            for held in (Event(f"{name}-held", self.client) for name in self.workers):
                assert held.wait(PATIENCE)
                held.clear()
            yield
        finally:
            free.set()
            self.client.gather(holds)

    def left_behind(self):
        return sorted(self.root.glob("worker-*/tmp/unspool-*"))

    def close(self):
        self.client.close()
        for process in self._started:
            process.kill()
            process.wait()

    def _start(self, name, program, *arguments, **variables):
        (home := self.root / name).joinpath("tmp").mkdir(parents=True)
        env = {"PATH": os.pathsep.join([str(SCRIPTS), os.environ["PATH"]]), "LANG": "C.UTF-8"}
        env |= {"HOME": str(home), "TMPDIR": str(home / "tmp"), **_IDLE, **variables}
        command = [sys.executable, "-m", f"distributed.cli.{program}", *arguments, *_ON_LOOPBACK]
        with open(home / "log", "wb") as log:
            process = subprocess.Popen(command, cwd=home, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self._started.append(process)
        return process
