"""The way down through a text's encodings, to the plain text that a finder looks at."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from unspool.analysis.redaction.decoding import armour, binary, documents, escapes
from unspool.analysis.redaction.edits import Edit, disjoint
from unspool.analysis.redaction.finders import Finder

_DEEPEST = 16  # encodings inside one another
_LONGEST_KEPT, _ROOM = 200_000, 64_000_000  # characters


class Scanner:
    """An agent resends its history, so what was found in each text is remembered."""

    def __init__(self, finder: Finder) -> None:
        self.finder = finder
        self._seen: dict[tuple[Hashable, str], list[Edit[str]]] = {}
        self._room, self._depth = _ROOM, 0

    def data(self, data: bytes) -> list[Edit[bytes]]:
        return binary.edits(self, data)

    def text(self, text: str) -> list[Edit[str]]:
        return self.once(None, text, self._scan)

    def once(self, place: Hashable, text: str, scan: Callable[[str], list[Edit[str]]]) -> list[Edit[str]]:
        if (edits := self._seen.get((place, text))) is None:
            edits = scan(text)
            if len(text) <= _LONGEST_KEPT:
                if self._room < 0:
                    self._seen, self._room = {}, _ROOM
                self._seen[place, text] = edits
                self._room -= len(text) + 200
        return edits

    def prose(self, text: str) -> list[Edit[str]]:
        """A text with no structure of its own."""
        if self.finder.reads_documents:
            for document in documents.embedded(text):
                self.finder.read_document(document)
        if view := escapes.unescaped(text):
            # The escapes may be none, as in a Windows path, so the text also counts as it stands.
            as_it_stands = [*self.finder.known_in(text), *armour.edits(self, text, blanking=False)]
            return disjoint([*view.restored(self.text(view.text)), *as_it_stands])
        return disjoint([*self.finder.in_text(text), *armour.edits(self, text, blanking=True)])

    def _scan(self, text: str) -> list[Edit[str]]:
        if self._depth >= _DEEPEST:
            self.finder.note_dropped("deeply encoded text", text)
            return [Edit(0, len(text), "")] if text else []
        self._depth += 1
        try:
            structured = documents.edits(self, text)
            return self.prose(text) if structured is None else structured
        finally:
            self._depth -= 1
