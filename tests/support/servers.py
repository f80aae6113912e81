"""Real servers on free loopback ports. Where one is not installed a test skips, or fails with UNSPOOL_TEST_NO_SKIPS.

Use them through the `postgres` and `redis` fixtures, imported into the test module. Each has a `url`, and
`stop()` and `start()`, between which its data is kept.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

# Too plain to be taken for a credential by its looks.
PASSWORD = "swordfishes"
_PATIENCE = 60


def _find(program):
    debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{program}"))
    return shutil.which(program) or (str(debian[-1]) if debian else missing(program))


def missing(name):
    (pytest.fail if os.environ.get("UNSPOOL_TEST_NO_SKIPS") else pytest.skip)(f"{name} is not installed")


def free_port():
    return free_ports(1)[0]


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


class _Server:
    stop_signal = signal.SIGTERM
    # PostgreSQL refuses to run as root, and another user cannot get into pytest's folders.
    user = "nobody" if os.geteuid() == 0 else None

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="unspool-server-"))
        if self.user:
            shutil.chown(self.folder, self.user)
        self.port = free_port()
        self._process = None

    def start(self):
        log = self.folder / "log"
        with log.open("w") as output:
            self._process = subprocess.Popen(
                self.command, cwd=self.folder, user=self.user, stdout=output, stderr=subprocess.STDOUT
            )
        deadline = time.monotonic() + _PATIENCE
        while not self._is_ready(log.read_text().lower()):
            assert self._process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.02)

    @property
    def pid(self):
        return self._process.pid

    def _is_ready(self, log):
        return "ready to accept connections" in log

    def stop(self):
        if self._process and self._process.poll() is None:
            self._process.send_signal(self.stop_signal)
            self._process.wait(_PATIENCE)

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)


class Postgres(_Server):
    stop_signal = signal.SIGINT  # it does not wait for its clients

    def __init__(self, *settings):
        """Without `settings`, such as "shared_buffers=1GB", it does not wait for the disk."""
        initdb, server = _find("initdb"), _find("postgres")
        super().__init__()
        self.url = f"postgresql://agent:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        (self.folder / "password").write_text(PASSWORD)
        create = [initdb, "data", "--username=agent", "--pwfile=password", "--auth=password", "--no-sync"]
        subprocess.run(
            [*create, "--encoding=UTF8", "--locale=C"], cwd=self.folder, user=self.user, check=True, capture_output=True
        )
        self.command = [server, "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        self.command += [f"--{each}" for each in settings or ["fsync=off"]]

    def kill(self):
        """All its processes at once, as a crash of the machine would."""
        self._process.send_signal(signal.SIGSTOP)
        children = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()
        for child in children:
            with suppress(ProcessLookupError):
                os.kill(int(child), signal.SIGKILL)
        self._process.kill()
        self._process.wait()
        for child in children:  # it does not start again while one of them has its shared memory
            with suppress(OSError):
                while Path(f"/proc/{child}/stat").read_text().rpartition(") ")[2][0] != "Z":
                    time.sleep(0.01)

    def new_database(self):
        """Its address."""
        self.sql(f"CREATE DATABASE {(name := f'db_{os.urandom(4).hex()}')}")
        return f"{self.url.rpartition('/')[0]}/{name}"

    def run(self, program, *arguments):
        """One of its client programs, such as pg_dump. Returns what that printed."""
        return subprocess.run([_find(program), *arguments], check=True, stdout=subprocess.PIPE).stdout

    def sql(self, statement, url=None):
        """The rows of a statement, if it gives any."""
        import psycopg

        with psycopg.connect(url or self.url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None


class Redis(_Server):
    def __init__(self):
        server = _find("redis-server")
        super().__init__()
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"
        self.command = [server, "--bind", "127.0.0.1", "--port", str(self.port), "--requirepass", PASSWORD]

    def call(self, *command):
        from redis import Redis as Client

        with Client.from_url(self.url, decode_responses=True) as client:
            return client.execute_command(*command)


class Seaweed(_Server):
    """SeaweedFS as an S3 server with the bucket `runs`. `variables` are what a client needs."""

    stop_signal = signal.SIGKILL  # asked nicely, it takes ten seconds
    user = None

    def __init__(self):
        weed = _find("weed")
        super().__init__()
        parts = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
        ports = dict(zip(parts, free_ports(len(parts)), strict=True))
        self.url = f"http://127.0.0.1:{ports['s3.port']}"
        self.variables = {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ALLOW_HTTP": "true",
            "AWS_ACCESS_KEY_ID": "agent",
            "AWS_SECRET_ACCESS_KEY": PASSWORD,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        user = {"name": "agent", "credentials": [{"accessKey": "agent", "secretKey": PASSWORD}], "actions": ["Admin"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        options = ports | {
            **dict.fromkeys(("ip", "ip.bind", "s3.ip.bind"), "127.0.0.1"),
            **dict.fromkeys(("master.telemetry", "s3.iam"), "false"),
            **{f"{part}.localSocket": self.folder / f"{part}.socket" for part in ("s3", "filer")},
            "dir": self.folder,
            "s3.config": self.folder / "s3.json",
            "s3.port.iceberg": 0,
            "master.peers": "none",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 32,
        }
        self.command = [weed, "-logtostderr", "server", "-s3", *(f"-{name}={each}" for name, each in options.items())]
        self._grpc = {name.partition(".")[0]: port for name, port in ports.items() if name.endswith("grpc")}

    def stop(self):
        super().stop()
        for part, port in self._grpc.items():  # no option moves these
            Path(f"/tmp/seaweedfs-{part}-grpc-{port}.sock").unlink(missing_ok=True)

    def store(self, prefix=None):
        from obstore.store import S3Store

        access = {"access_key_id": "agent", "secret_access_key": PASSWORD, "region": "us-east-1", "endpoint": self.url}
        options = {"client_options": {"allow_http": True}, "retry_config": {"max_retries": 0}}
        return S3Store("runs", prefix=prefix, **access, **options)

    def _is_ready(self, log):
        """The first write makes the bucket. The second waits until SeaweedFS has been up for 15 seconds."""
        from obstore.exceptions import BaseError

        with suppress(BaseError):
            return "start seaweed s3 api server" in log and all(self.store().put(key, b"yes") for key in "ab")
        return False


@pytest.fixture
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def redis():
    with Redis() as server:
        yield server
