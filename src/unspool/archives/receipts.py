"""Which runs this machine has copied from one store to another, so that `copy` need not transfer them again.

An entry is a digest of a run's id and its versions on both sides, so a change on either makes it void.
"""

from __future__ import annotations

import json
from contextlib import suppress
from hashlib import sha256

from unspool.store.archive import Archive
from unspool.store.files import private
from unspool.store.remote.client import Server
from unspool.store.remote.home import state_folder


class Receipts:
    """They only save time, so a disk that does not keep them is no error."""

    def __init__(self, source: Archive, target: Archive) -> None:
        self._source, self._target, self._known = source, target, set[bytes]()
        self._path = state_folder() / "copies" / _digest(_name_of(source), _name_of(target)).decode()
        with suppress(OSError):
            self._known = set(self._path.read_bytes().split())

    def source_version(self, run_id: str) -> str | None:
        """Take it before the download: a later change must not pass for copied."""
        return _version(self._source, run_id)

    def has(self, run_id: str, source_version: str | None) -> bool:
        return bool(self._known) and self._entry(run_id, source_version) in self._known

    def add(self, run_id: str, source_version: str | None) -> None:
        if entry := self._entry(run_id, source_version):
            with suppress(OSError):
                self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
                with open(self._path, "ab", opener=private) as file:
                    file.write(entry + b"\n")

    def _entry(self, run_id: str, source_version: str | None) -> bytes | None:
        target_version = source_version and _version(self._target, run_id)
        return _digest(run_id, source_version, target_version) if target_version else None


def _version(archive: Archive, run_id: str) -> str | None:
    """A recorder may not ask, so its runs are sent each time."""
    if isinstance(archive, Server):
        return archive.version(run_id, unread=True) if archive.can("read") else None
    return archive.version(run_id)


def _name_of(archive: Archive) -> list[object]:
    team = archive.about.get("team") if isinstance(archive, Server) else None
    return [archive.location, team and team.get("project")]


def _digest(*parts: object) -> bytes:
    return sha256(json.dumps(parts).encode()).hexdigest()[:32].encode()
