"""A world whose store is a team server."""

import fcntl
import json
import time

from support.world import PATIENCE, UNSPOOL


def use(world, url, token, home="home"):
    (world.root / home).mkdir(exist_ok=True)
    world.env |= {"UNSPOOL_STORE": url, "UNSPOOL_TOKEN": token, "HOME": str(world.root / home)}


def spool_of(world):
    (spool,) = (world.root / world.env["HOME"] / ".local/state/unspool").iterdir()
    return spool


def held_in(spool, folder="runs"):
    return sorted(path.stem for path in spool.glob(f"{folder}/*"))


def is_tended(spool):
    """Whether a detached uploader is at work on it."""
    with open(spool / "uploader.pid", "a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.05)


def serve(world, store, *options):
    """`unspool serve` with these variables. Returns its process and its address."""
    usual, world.env = world.env, world.env | store
    try:
        process = world.start(UNSPOOL, "serve", *(options or ("--port", "0")))
    finally:
        world.env = usual
    url = process.stdout.readline().strip()
    assert url.startswith("http"), world.finish(process).stderr
    return process, url


def answer(world, *arguments, status=0):
    result = world.unspool(*arguments, "--json")
    assert result.returncode == status, result.stderr or result.stdout
    return json.loads(result.stdout)


def refusal(world, *arguments):
    result = world.unspool(*arguments)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1), result.stderr
    return result.stderr
