"""Where things lie in the bucket.

    secret                                       for pseudonyms and the fingerprints of tags
    projects/<project>/runs/<id>/<n>.spool       the run's file; a redacted or rewrapped one has the next number
    projects/<project>/runs/<id>/<n>.notes       all its notes, likewise
    projects/<project>/holds/<n>.jsonl           the first n records of the holds

Of several with one ending, the highest number counts.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from unspool.archives.grants import PROJECT_NAME
from unspool.archives.postgres.bucket import Bucket
from unspool.model.errors import RunFileError
from unspool.model.ids import RUN_ID
from unspool.store.archive import Json, UnavailableError

SECRET = "secret"
RUN_KEY = re.compile(rf"projects/({PROJECT_NAME.pattern})/runs/({RUN_ID.pattern})/([1-9]\d{{0,8}})\.(spool|notes)")


@dataclass(frozen=True)
class Version:
    """The numbers of a run's file and notes, with 0 for none, and the file's size."""

    file: int = 0
    notes: int = 0
    size: int = field(default=0, compare=False)

    @classmethod
    def of(cls, row: Any) -> Version:
        return cls(row.file, row.notes, row.size)


class RunObjects:
    def __init__(self, bucket: Bucket, project: str, run_id: str) -> None:
        self._bucket, self._id, self.folder = bucket, run_id, f"projects/{project}/runs/{run_id}"

    def _look(self, known: Version) -> tuple[Version, list[str]]:
        """What counts, and all the keys.

        A write that is cut off before its first byte can leave an empty object. Only a `known` one is damage instead.
        """
        sizes, sure = dict(self._bucket.sizes(self.folder)), self._keys_of(known)
        written = [key for key, size in sizes.items() if size or key in sure]
        numbered = [(found[4], int(found[3])) for found in map(RUN_KEY.fullmatch, written) if found]
        file, notes = (max((n for kind, n in numbered if kind == each), default=0) for each in ("spool", "notes"))
        return Version(file, notes, sizes.get(self.file_key(file), 0)), list(sizes)

    def all_keys(self) -> list[str]:
        return [key for key, _ in self._bucket.sizes(self.folder)]

    def tidy(self, known: Version) -> Version:
        """Delete what has been replaced, or was never written."""
        version, keys = self._look(known)
        self._bucket.delete([key for key in keys if key not in self._keys_of(version) and RUN_KEY.fullmatch(key)])
        return version

    def fetch(self, target: Path, version: Version) -> tuple[Version, list[Json]] | None:
        """That version, or a later one if it has just been replaced. None if the run is gone."""
        while version.file:
            notes = self.notes(version.notes)
            if notes is not None and self._bucket.fetch(self.file_key(version.file), version.size, target):
                return version, notes
            if version == (version := self._look(version)[0]):
                raise UnavailableError(f"the bucket lists run {self._id} and does not give it; try again")
        target.unlink(missing_ok=True)
        return None

    def notes(self, number: int) -> list[Json] | None:
        try:
            content = self._bucket.read(self._notes_key(number)) if number else b"[]"
            return None if content is None else [dict(note) for note in json.loads(content)]
        except (ValueError, TypeError, RecursionError):
            raise RunFileError(f"the notes of run {self._id} are damaged; restore them from a backup") from None

    def add_file(self, number: int, path: Path) -> bool:
        return self._bucket.create(self.file_key(number), path.read_bytes())

    def add_notes(self, number: int, notes: Sequence[Json]) -> bool:
        return self._bucket.create(self._notes_key(number), json.dumps(list(notes)).encode())

    def file_key(self, number: int) -> str:
        return f"{self.folder}/{number}.spool"

    def _keys_of(self, version: Version) -> tuple[str, str]:
        return self.file_key(version.file), self._notes_key(version.notes)

    def _notes_key(self, number: int) -> str:
        return f"{self.folder}/{number}.notes"
