"""Sending the runs of a command that is about to end: a brief try, and then a process that stays behind.

That process is this module. It holds the lock on `uploader.pid`, so a spool has at most one.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from time import sleep

from unspool.model.errors import UnspoolError
from unspool.store.files import try_lock
from unspool.store.folder import Store
from unspool.store.mirror import is_fetched, tidy
from unspool.store.remote.outbox import Outbox, Round
from unspool.store.remote.uploader import pauses, spool_limit

_BRIEFLY = 3.0  # seconds
_NEEDED = re.compile(r"(?i)UNSPOOL_(TOKEN|SPOOL|ALLOW_HTTP)|HOME|XDG_.*|SSL_CERT_.*|.*_PROXY|PYTHON(HOME|PATH)|LD_.*")


def send_off(store: Store, run_ids: Sequence[str], *, keep: bool) -> None:
    """Send these runs, and see to it that all else in the spool follows. Trouble is told on standard error."""
    try:
        told = _send(store, run_ids, keep=keep)
    except (UnspoolError, OSError, RuntimeError) as error:  # the last if no thread can be started
        told = [f"runs may wait in the spool for `unspool upload`: {error}"]
    with suppress(OSError, ValueError):
        for line in told:
            print("unspool:", "".join(filter(str.isprintable, line)), file=sys.stderr)


def _send(store: Store, run_ids: Sequence[str], *, keep: bool) -> list[str]:
    for run_id in run_ids:
        if store.has(run_id) and not is_fetched(store, run_id):
            store.mark_for_upload(run_id)
    tidy(store)
    outbox, rounds, sent, seen = Outbox(store), list[Round](), list[str](), 0

    def send() -> None:
        rounds.append(outbox.send(run_ids, keep=keep, each=sent.append))
        if not rounds[0].trouble:
            rounds.append(outbox.send())

    (thread := threading.Thread(target=send, daemon=True)).start()
    thread.join(_BRIEFLY)
    while not rounds and seen < (seen := len(sent)):  # many runs were given, and it is getting on
        thread.join(_BRIEFLY)
    told = [
        f"run {run_id} was refused, and is kept in the spool: {reason}"
        for done in list(rounds)
        for run_id, reason in done.refused.items()
    ]
    last = rounds[-1] if rounds else Round()
    if keep and last.is_denied and (role := _role_that_only_reads(store)):
        for run_id in run_ids:
            (store.path / "outbox" / run_id).unlink(missing_ok=True)
        return [f"this stays on your machine, since the role {role} adds no runs to {store.location}"]
    if waiting := outbox.waiting():
        is_tended = not last.is_denied and _leave_an_uploader(store)
        if last.trouble or set(waiting) & set(run_ids):
            count = "1 run waits" if len(waiting) == 1 else f"{len(waiting):,} runs wait"
            way = "to be sent in the background" if is_tended else "for `unspool upload`"
            told.append(f"{count} in the spool {way}: {last.trouble or f'{store.location} is slow to answer'}")
            if outbox.size() >= spool_limit():
                told.append(f"the spool {store.path} is over its limit, so services that use it keep no new runs")
    return told


def _role_that_only_reads(store: Store) -> str | None:
    with suppress(UnspoolError):
        if store.server and not store.server.can("upload"):
            return store.server.role
    return None


def _leave_an_uploader(store: Store) -> bool:
    """Whether there is one now."""
    with suppress(OSError), open(store.path / "uploader.pid", "a") as lock:
        if try_lock(lock.fileno()):
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(store.path), str(lock.fileno())],
                env={name: value for name, value in os.environ.items() if _NEEDED.fullmatch(name)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )
            lock.truncate(0)
            lock.write(str(process.pid))
            threading.Thread(target=process.wait, daemon=True).start()
        return True
    return False


def _stay_behind(store: Store, lock: int) -> None:
    """It gives up on a token that is turned down, since it can never get another."""
    outbox, backoff = Outbox(store), pauses()
    while not (done := outbox.send()).is_denied:
        if not outbox.waiting():
            os.close(lock)
            # A command may have found the lock taken just before, and be counting on us.
            if not outbox.waiting() or not try_lock(lock := os.open(store.path / "uploader.pid", os.O_WRONLY)):
                return
        backoff = pauses() if done.sent else backoff
        sleep(next(backoff))


if __name__ == "__main__":
    _stay_behind(Store(sys.argv[1]), int(sys.argv[2]))
