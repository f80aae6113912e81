"""The two passes over a run. The first learns values, so that the second also replaces them where they came earlier."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from typing import Any

from unspool.analysis.redaction.detectors import Found, find_personal_data
from unspool.analysis.redaction.edits import Edit, disjoint
from unspool.analysis.redaction.fields import Field, Fields
from unspool.analysis.redaction.known import Known
from unspool.analysis.redaction.names import names_in
from unspool.analysis.redaction.pseudonyms import Pseudonyms
from unspool.analysis.redaction.rules import Rules
from unspool.model.values import plain

_NAME_PART = re.compile(r"[^\W\d_]{2,}")
_TITLES = frozenset(
    {"mr", "mrs", "ms", "miss", "dr", "prof", "jr", "sr", "de", "la", "le", "van", "von", "der", "al", "el"} | {"the"}
)


class Finder:
    """What a scanner asks about each text that it has decoded. Values in `spared` are left as they are."""

    reads_documents = False

    def __init__(self, rules: Rules, known: Known, spared: Container[str]) -> None:
        self.keeps_binary = rules.keep_binary
        self._rules, self._known, self._spared = rules, known, spared

    def in_text(self, text: str) -> list[Edit[str]]:
        raise NotImplementedError

    def known_in(self, text: str) -> list[Edit[str]]:
        """For a text that is not yet decoded, or only perhaps one text, in which a detector would be misled."""
        return []

    def in_field(self, field: str, value: str) -> list[Edit[str]]:
        return []

    def read_document(self, document: Any) -> None:
        """Is given each piece of JSON, if the finder `reads_documents`."""

    def read_drawn(self, data: bytes) -> None:
        """Is given the random bytes that the program's own code drew."""

    def note_dropped(self, what: str, content: str | bytes) -> None:
        """Is told of what was blanked unread."""

    def _detected(self, text: str) -> Iterator[Found]:
        found = find_personal_data(text, self._rules.kinds)
        for name, pattern in self._rules.patterns.items():
            for match in pattern.finditer(text):
                group = pattern.groupindex.get("value", 0)
                if value := match[group]:
                    found.append(Found(name, *match.span(group), value))
        return (each for each in found if not self._is_allowed(each.text))

    def _is_allowed(self, value: str) -> bool:
        return value in self._spared or bool(self._rules.allowed.fullmatch(value))


class Learner(Finder):
    reads_documents = True

    def __init__(self, rules: Rules, known: Known, spared: Container[str]) -> None:
        super().__init__(rules, known, spared)
        self._fields = Fields(rules.paths, rules.kinds)

    def in_text(self, text: str) -> list[Edit[str]]:
        for found in self._detected(text):
            self._known.add(found.kind, found.text)
        self._learn(self._fields.in_text(text))
        if model := self._rules.names_model:
            self._learn(Field("name", name, ()) for name in names_in(text, model))
        return []

    def read_document(self, document: Any) -> None:
        self._learn(self._fields.in_document(plain(document)))

    def read_drawn(self, data: bytes) -> None:
        if "token" in self._rules.kinds:
            self._known.add_drawn(data)

    def _learn(self, fields: Iterable[Field]) -> None:
        for kind, value, names in fields:
            if not value or value in self._known.kinds or self._is_allowed(value):
                continue
            shaped = [each.kind for each in find_personal_data(value) if each.text == value]
            self._known.add(shaped[0] if shaped else kind, value, *names)
            if kind == "name":
                self._learn_forms(value)

    def _learn_forms(self, name: str) -> None:
        """Its parts alone, and the handle that is made of two."""
        parts = [each for each in _NAME_PART.findall(name) if each.lower() not in _TITLES]
        handles = [joint.join(parts).lower() for joint in "_.-"] if len(parts) == 2 else []
        for form in (*parts, *handles):
            if not self._is_allowed(form):
                self._known.add("name", form)


class Replacer(Finder):
    """`given` has the pseudonym of each value that was replaced."""

    def __init__(self, rules: Rules, known: Known, spared: Container[str], pseudonyms: Pseudonyms) -> None:
        super().__init__(rules, known, spared)
        self.given: dict[str, str] = {}
        self._pseudonyms = pseudonyms
        self._replaced: set[tuple[str, str]] = set()
        self._dropped: set[tuple[str, int]] = set()

    @property
    def counts(self) -> dict[str, int]:
        """Of different values, by kind."""
        return dict(sorted(Counter(kind for kind, _ in self._replaced).items()))

    @property
    def dropped(self) -> dict[str, int]:
        return dict(sorted(Counter(what for what, _ in self._dropped).items()))

    def in_text(self, text: str) -> list[Edit[str]]:
        return self._edits([*self._known.find(text), *self._detected(text)])

    def known_in(self, text: str) -> list[Edit[str]]:
        return self._edits(list(self._known.find(text)))

    def in_field(self, field: str, value: str) -> list[Edit[str]]:
        kind = self._known.in_field(field, value)
        return self._edits([Found(kind, 0, len(value), value)]) if kind else []

    def note_dropped(self, what: str, content: str | bytes) -> None:
        self._dropped.add((what, hash(content)))

    def _edits(self, found: list[Found]) -> list[Edit[str]]:
        kinds = {each.text: each.kind for each in reversed(found)}
        places = disjoint(Edit(each.start, each.end, each.text) for each in found)
        return [Edit(start, end, self._pseudonym(kinds[value], value)) for start, end, value in places]

    def _pseudonym(self, kind: str, value: str) -> str:
        if value not in self.given:
            self.given[value] = self._pseudonyms.of(kind if kind not in self._rules.patterns else "", value)
            self._replaced.add((kind, value.casefold()))
        return self.given[value]
