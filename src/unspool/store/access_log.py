"""The access log: who revealed, exported, held or removed which runs, and when. It holds no content of runs.

Each line of `access/log.jsonl` is an entry with the hash of the one before it. The chain has no key, so it shows
an edit only to somebody who knows a later hash, as an audit packet does.
"""

from __future__ import annotations

import json
import os
import pwd
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unspool.model.errors import UnspoolError
from unspool.store.files import locked

if TYPE_CHECKING:
    from unspool.store.archive import LogQuery
    from unspool.store.folder import Store

Entry = dict[str, Any]

ACTIONS = ("reveal", "export", "audit", "delete", "redact", "erase", "hold", "release", "rotate", "list", "token")

_FIELDS = {
    "number": int,
    "time": str,
    "user": str,
    "host": str,
    "action": str,
    "runs": list,
    "details": dict,
    "previous": str,
    "hash": str,
}
_OPENING = b'{"number":'
_warned: set[Path] = set()
_acting_as = ContextVar("acting_as", default="")


@dataclass
class AccessLog:
    """`torn` counts the entries that a crash left half written. They break nothing."""

    entries: list[Entry] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    torn: int = 0

    @property
    def head(self) -> str | None:
        return self.entries[-1]["hash"] if self.entries else None

    def holds(self, head: str) -> bool:
        return any(entry["hash"] == head for entry in self.entries)

    def select(
        self,
        *,
        run: str | None = None,
        actions: Sequence[str] = (),
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> list[Entry]:
        """`since` is inclusive and `until` is not. No time hides an entry whose own time cannot be read."""

        def is_in_time(entry: Entry) -> bool:
            try:
                time = datetime.fromisoformat(entry["time"])
                return (since is None or time >= since) and (until is None or time < until)
            except (ValueError, TypeError):
                return True

        of_run = (entry for entry in self.entries if run is None or run in entry["runs"])
        return [entry for entry in of_run if (not actions or entry["action"] in actions) and is_in_time(entry)]


def log_path(store: Store) -> Path:
    return store.path / "access" / "log.jsonl"


def log_access(store: Store, action: str, runs: Sequence[str], /, **details: object) -> bool:
    """Append an entry, and return whether that worked. `details` must hold no content of a run and no personal data.

    A log that cannot be written gets a warning and stops nothing: evidence on a read-only disk must stay
    readable, and a full disk must be prunable. A store that does not exist is not created.
    """
    details = json.loads(json.dumps(details, default=str))
    if store.archive:
        try:
            store.archive.log(action, runs, details)
        except UnspoolError as error:
            print(f"unspool: this {action} is not in the access log: {error}", file=sys.stderr)
            return False
        return True
    if not store.path.is_dir():
        return False
    what = {"action": action, "runs": list(runs), "details": details}
    try:
        store.folder("access")
        with locked(log_path(store), os.O_RDWR | os.O_APPEND | os.O_CREAT) as descriptor:
            _append(descriptor, what)
    except OSError as error:
        if store.path not in _warned:
            _warned.add(store.path)
            print(
                f"unspool: this {action} is not in the access log: cannot write {log_path(store)} ({error.strerror})",
                file=sys.stderr,
            )
        return False
    return True


def access_report(store: Store, query: LogQuery) -> dict[str, Any]:
    """What `unspool access --json` prints. `total` counts all entries, and not only those that were asked for."""
    return store.archive.access(query) if store.archive else report_of(_lines(log_path(store)), query)


def report_of(lines: Iterable[bytes], query: LogQuery) -> dict[str, Any]:
    """The whole chain is checked, and only what was asked for is kept in memory."""
    log, wanted = AccessLog(), deque[Entry](maxlen=query.limit)
    total, head, holds_head = 0, None, query.head is None
    for entry in _checked(lines, log):
        total, head = total + 1, entry["hash"]
        holds_head |= head == query.head
        wanted += AccessLog([entry]).select(run=query.run, actions=query.actions, since=query.since, until=query.until)
    if not holds_head:
        log.problems.append(f"no entry has the hash {query.head}: the log was cut back or written anew since")
    state = {"intact": not log.problems, "problems": log.problems, "torn": log.torn, "head": head}
    return {"entries": list(wanted), "total": total} | state


def read_log(store: Store) -> AccessLog:
    """Every entry, oldest first, and where the chain is broken."""
    log = AccessLog()
    log.entries += _checked(_lines(log_path(store)), log)
    return log


def line_after(last: Mapping[str, Any] | None, user: str, what: Mapping[str, Any]) -> str:
    """`what` has the entry's `action`, `runs` and `details`."""
    entry = {
        "number": last["number"] + 1 if last else 1,
        "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "user": user,
        "host": os.uname().nodename,
        **what,
        "previous": last["hash"] if last else "",
    }
    return json.dumps(entry | {"hash": _hash(entry)}, separators=(",", ":"))


def _checked(lines: Iterable[bytes], log: AccessLog) -> Iterator[Entry]:
    """What is amiss goes into `log`."""
    number, previous = 0, ""
    for place, line in enumerate(lines, 1):
        if not line:
            continue
        if (entry := _parse(line)) is None:
            if _is_torn(line):
                log.torn += 1
            else:
                log.problems.append(f"line {place} is not an entry")
            continue
        if entry["hash"] != _hash(entry):
            log.problems.append(f"entry {entry['number']} (line {place}) was changed")
        elif entry["number"] > number + 1:
            gap = f"entries {number + 1} to {entry['number'] - 1} are" if entry["number"] > number + 2 else None
            log.problems.append(f"{gap or f'entry {number + 1} is'} missing before line {place}")
        elif entry["number"] <= number:
            log.problems.append(f"entry {entry['number']} (line {place}) is out of order")
        elif entry["previous"] != previous:
            log.problems.append(f"entry {entry['number']} (line {place}) does not follow from the one before it")
        yield entry
        number, previous = entry["number"], entry["hash"]


def _append(descriptor: int, what: Mapping[str, Any]) -> None:
    size = os.fstat(descriptor).st_size
    line = line_after(_last_entry(descriptor, size), current_user(), what).encode() + b"\n"
    if size and os.pread(descriptor, 1, size - 1) != b"\n":
        line = b"\n" + line
    while line:
        line = line[os.write(descriptor, line) :]
    os.fsync(descriptor)


@contextmanager
def acting_as(name: str) -> Iterator[None]:
    """For a server, which acts for whoever holds a token."""
    before = _acting_as.set(name)
    try:
        yield
    finally:
        _acting_as.reset(before)


def current_user() -> str:
    """The account of this process. `USER` and the like are ignored, since anybody can set them."""
    if name := _acting_as.get():
        return name
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return f"uid {os.getuid()}"


def _last_entry(descriptor: int, size: int) -> Entry | None:
    window = 4096
    while True:
        start = max(0, size - window)
        lines = os.pread(descriptor, size - start, start).split(b"\n")
        for line in reversed(lines[1:] if start else lines):
            if entry := _parse(line):
                return entry
        if not start:
            return None
        window *= 8


def _lines(path: Path) -> Iterator[bytes]:
    try:
        with open(path, "rb") as file:
            yield from (line.strip() for line in file)
    except FileNotFoundError:
        return
    except OSError as error:
        raise UnspoolError(f"cannot read the access log {path} ({error.strerror}); check its rights") from None


def _parse(line: bytes) -> Entry | None:
    try:
        entry = json.loads(line)
    except (ValueError, RecursionError):
        return None
    whole = isinstance(entry, dict) and all(isinstance(entry.get(name), kind) for name, kind in _FIELDS.items())
    return entry if whole and all(isinstance(run, str) for run in entry["runs"]) else None


def _is_torn(line: bytes) -> bool:
    line = line.rstrip(b"\0")  # what some file systems leave after a power cut
    if not _OPENING.startswith(line[: len(_OPENING)]):
        return False
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return True
    return False


def _hash(entry: Mapping[str, Any]) -> str:
    covered = {name: value for name, value in entry.items() if name != "hash"}
    return sha256(json.dumps(covered, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
