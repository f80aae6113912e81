"""The client's folders on a worker. Each lies under its own absolute path, so relative paths mean what they did."""

from __future__ import annotations

import io
import os
import stat
import tempfile
import zipfile
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from unspool.model.errors import UnspoolError


@dataclass(frozen=True)
class Mirror:
    """`home` also holds the folders of the jobs."""

    home: Path

    @property
    def top(self) -> Path:
        return self.home / "client"

    def of(self, path: str | Path) -> Path:
        return self.top / os.fspath(path).lstrip("/")

    def unpack(self, packed: bytes) -> None:
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            for entry in archive.infolist():
                name, mode = os.fsdecode(entry.filename.encode("latin-1")), entry.external_attr >> 16
                if stat.S_ISLNK(mode):
                    link, target = self._prepared(name), os.fsdecode(archive.read(entry))
                    self._check_inside(link.parent / target, name)
                    link.symlink_to(target)
                else:
                    self.write(name, archive.read(entry), is_program=bool(mode & stat.S_IXUSR))

    def write(self, name: str, content: bytes, *, is_program: bool = False) -> None:
        """At once, since other jobs may be reading it."""
        path = self._prepared(name)
        descriptor, draft = tempfile.mkstemp(dir=self.home)
        with open(descriptor, "wb") as file:
            file.write(content)
        os.chmod(draft, 0o755 if is_program else 0o644)
        os.replace(draft, path)

    def was_asked_for(self, name: str) -> bool:
        """Whether the client has said what it has of this file or commit, which may be nothing."""
        return self._mark(name).exists()

    def note_asked_for(self, name: str) -> None:
        self._mark(name).touch()

    def _mark(self, name: str) -> Path:
        return self.home / f"asked-{sha256(os.fsencode(name)).hexdigest()}"

    def _prepared(self, name: str) -> Path:
        self._check_inside(path := self.of(name), name)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def _check_inside(self, path: Path, name: str) -> None:
        if not path.resolve().is_relative_to(self.top):
            raise UnspoolError(f"{name} leads out of the worker's copy of the project; take it out of the project")
