"""Putting a redacted copy in a run's place. Call it under the maintenance lock.

The copy is written aside and read back, then what lies beside the run is redacted, and last the copy is renamed over
the run. A run that is still whole is thus one that is not finished, and the next `prune` starts it again.
"""

from __future__ import annotations

import time
from typing import Self

from unspool.analysis.redaction.copying import write_redacted
from unspool.analysis.redaction.redactor import project_redactor
from unspool.analysis.runs import identity
from unspool.experiments.retention.removal import REDACTING, beside, forget_quotes
from unspool.store.files import sync
from unspool.store.folder import Store
from unspool.store.holds import ORIGINAL_TAGS, fingerprint, original_tags
from unspool.store.notes import CLEAR_KINDS, Note, all_notes, replace_notes
from unspool.store.reader import RunFile
from unspool.store.tags import current_tags


class Redaction:
    """Entering it writes the copy. Leaving it removes a copy that was not `put_in_place`."""

    def __init__(self, store: Store, run_id: str) -> None:
        self._store, self._id = store, run_id
        self._draft = beside(store, run_id, REDACTING)
        self._redactor = project_redactor(store)

    def __enter__(self) -> Self:
        self._draft.unlink(missing_ok=True)
        try:
            with RunFile(self._store.path_of(self._id), logged=False) as file:
                self._recorded_tags = identity(file.header())["tags"]
                write_redacted(file, str(self._draft), self._redactor, file.envelope)
                sync(self._draft)
                with RunFile(self._draft, logged=False) as copy:
                    self._digests = {"original": file.verify().digest, "digest": copy.verify().digest}
        except BaseException:
            self._draft.unlink(missing_ok=True)
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._draft.unlink(missing_ok=True)

    def put_in_place(self) -> None:
        replace_notes(self._store, self._id, self._redacted_notes())
        sync(self._store.path / "notes")
        forget_quotes(self._store, [self._id])
        self._draft.replace(self._store.path_of(self._id))
        sync(self._draft.parent)
        forget_quotes(self._store, [self._id])  # a listing may have come in between

    def _redacted_notes(self) -> list[Note]:
        notes = [note for note in all_notes(self._store, self._id) if note["type"] != "redacted"]
        # A killed attempt has redacted all that comes before the fingerprints, and no pseudonym may get another.
        done = next((place for place, note in enumerate(notes) if note["type"] == ORIGINAL_TAGS), 0)
        fresh = [note for note in notes[done:] if note["type"] != ORIGINAL_TAGS]
        now = time.time()
        return [
            *notes[:done],
            *map(self._redacted, fresh),
            {"type": ORIGINAL_TAGS, "at": now, "tags": self._fingerprints(fresh)},
            {"type": "redacted", "at": now, **self._digests},
        ]

    def _redacted(self, note: Note) -> Note:
        return note if note["type"] in CLEAR_KINDS else self._redactor.record(note, but=["type"])

    def _fingerprints(self, fresh: list[Note]) -> dict[str, str]:
        """By these, `erase`, holds and rules still know a tag whose value has become a pseudonym."""
        earlier = original_tags(self._store, self._id)
        changed = {key for note in fresh if note["type"] == "tags" for key in note.get("tags", ())}
        return {
            key: earlier[key] if key in earlier and key not in changed else fingerprint(self._store, key, value)
            for key, value in current_tags(self._store, self._id, self._recorded_tags).items()
            if self._redactor.text(key) == key
        }
