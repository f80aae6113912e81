"""The runs that wait to be sent to a server. Any number of processes can share one spool, and be killed at any point.

`outbox/<id>` marks a run from its beginning, and is locked while the run is being sent. It goes last, and only after
the server has the run, which takes a second copy for the same one. `refused/<id>` says why a run is kept aside.
"""

from __future__ import annotations

import fcntl
import os
import signal
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from time import time

from unspool.model.errors import RunFileError, UnspoolError
from unspool.store.archive import ConflictError, is_plain_id
from unspool.store.files import try_lock
from unspool.store.folder import Store
from unspool.store.notes import notes_path, stored_notes
from unspool.store.records import frozen
from unspool.store.remote.client import DeniedError, TooLargeError

_FAILURES_IN_A_ROW = 3  # fewer could be the fault of those runs, and must not hold up the others
_CHILD_STARTS_WITHIN = 60.0  # seconds


@dataclass(kw_only=True)
class Round:
    """What came of going through the outbox once. `trouble` is why runs were left that may go later."""

    sent: list[str] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)
    trouble: UnspoolError | None = None

    @property
    def is_denied(self) -> bool:
        return isinstance(self.trouble, DeniedError)


class Outbox:
    def __init__(self, store: Store) -> None:
        assert store.archive
        self.store, self._archive = store, store.archive
        self._failures = Counter[str]()

    def marked(self) -> list[str]:
        """Oldest first, with those that are still being recorded."""
        return self._names("outbox")

    def waiting(self) -> list[str]:
        running = set(filter(self.store.is_running, self._names("running")))
        return [run_id for run_id in self.marked() if run_id not in running]

    def refused(self) -> dict[str, str]:
        reasons = {}
        for run_id in self._names("refused"):
            with suppress(FileNotFoundError):
                reasons[run_id] = (self.store.path / "refused" / run_id).read_text("utf-8", "replace")
        return reasons

    def retry_refused(self) -> None:
        for run_id in self._names("refused"):
            with suppress(FileNotFoundError):
                (self.store.path / "refused" / run_id).replace(self.store.folder("outbox") / run_id)

    def size(self) -> int:
        """In bytes, of the runs that the server does not have."""
        total = 0
        for run_id in (*self.marked(), *self._names("refused")):
            with suppress(OSError):
                total += os.stat(self.store.path_of(run_id)).st_size
        return total

    def send(
        self, only: Sequence[str] | None = None, *, keep: bool = False, each: Callable[[str], object] = lambda _: None
    ) -> Round:
        """One try for each run. With `keep`, a sent run stays as if it had been fetched. `each` hears of a sent one."""
        done, in_a_row = Round(), 0
        for run_id in sorted(self.waiting() if only is None else only, key=self._failures.__getitem__):
            try:
                with self._claimed(run_id) as is_ours:
                    if is_ours and self._send(run_id, done, keep=keep):
                        done.sent.append(run_id)
                        each(run_id)
                        in_a_row = 0
                self._failures.pop(run_id, None)
            except (UnspoolError, OSError) as error:
                done.trouble = error if isinstance(error, UnspoolError) else self._of_our_disk(error)
                self._failures[run_id] += 1
                if done.is_denied or (in_a_row := in_a_row + 1) == _FAILURES_IN_A_ROW:
                    break
        return done

    def _send(self, run_id: str, done: Round, *, keep: bool) -> bool:
        path, mark = self.store.path_of(run_id), self.store.path / "outbox" / run_id
        if self.store.is_running(run_id) or self._is_left_running(run_id):
            return False
        if not (size := _size_of(path)):  # its recorder did not keep it, or was killed before the first byte
            self._clear(run_id, keep=False)
            return False
        notes = stored_notes(self.store, run_id)
        try:
            self._archive.upload(path, notes)
        except (ConflictError, TooLargeError, RunFileError) as error:
            if isinstance(error.__context__, OSError):  # the process is out of descriptors, say
                raise error.__context__ from None
            done.refused[run_id] = str(error)
            mark.write_text(str(error), "utf-8", "replace")
            mark.replace(self.store.folder("refused") / run_id)
            return False
        with frozen(self.store.folder("notes")):
            if is_whole := (notes, size) == (stored_notes(self.store, run_id), _size_of(path)):
                self._clear(run_id, keep=keep)
        return is_whole

    def _clear(self, run_id: str, *, keep: bool) -> None:
        if keep:
            (self.store.folder("fetched") / run_id).touch(0o600)
        else:
            self.store.path_of(run_id).unlink(missing_ok=True)
            notes_path(self.store, run_id).unlink(missing_ok=True)
        for leftover in (f"runs/{self.store.path_of(run_id).name}.rewriting", f"running/{run_id}", f"outbox/{run_id}"):
            (self.store.path / leftover).unlink(missing_ok=True)

    def _is_left_running(self, run_id: str) -> bool:
        """A program can outlive the process that began its run, and may even have yet to start."""
        with suppress(FileNotFoundError):
            if time() - (self.store.path / "running" / f"{run_id}.job").stat().st_mtime < _CHILD_STARTS_WITHIN:
                return True
        return _is_open_for_writing(self.store.path_of(run_id))

    @contextmanager
    def _claimed(self, run_id: str) -> Iterator[bool]:
        """On a file system without locks every sender has its claim: to send a run twice does no harm."""
        try:
            descriptor = os.open(self.store.path / "outbox" / run_id, os.O_RDWR)
        except FileNotFoundError:
            yield False
            return
        try:
            yield try_lock(descriptor) and (self.store.path / "outbox" / run_id).exists()
        finally:
            with suppress(OSError):  # closing would leave it locked in a worker that was forked meanwhile
                fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)

    def _names(self, folder: str) -> list[str]:
        try:
            return sorted(filter(is_plain_id, os.listdir(self.store.path / folder)))
        except (FileNotFoundError, NotADirectoryError):
            return []

    def _of_our_disk(self, error: OSError) -> UnspoolError:
        return UnspoolError(f"the spool {self.store.path} cannot be used ({error.strerror}); check its disk and rights")


def _size_of(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def _is_open_for_writing(path: Path) -> bool:
    """Linux grants a lease only on a file that nobody writes to. Elsewhere it cannot be known."""
    if sys.platform == "linux":
        try:
            with open(path, "rb", buffering=0) as file:
                fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # for a broken lease; the usual signal would end us
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return False
