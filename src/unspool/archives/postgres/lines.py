"""Reading a run for the index. An encrypted one is known by its clear label alone, even where its key is at hand."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import TypeVar

from unspool.analysis.lineage.ingredients import lineage_of
from unspool.analysis.lineage.usage import Uses, uses_of
from unspool.analysis.listing import Place
from unspool.analysis.runs import answers_of, summarize
from unspool.analysis.search import texts_of, unescaped
from unspool.analysis.views import RunInfo
from unspool.analysis.why.anomaly import anomaly_of
from unspool.archives.postgres.database import Session
from unspool.archives.postgres.terms import Terms, hashed, marks_of, minute_of, tick_of, words_in
from unspool.store.folder import SUFFIX, Store
from unspool.store.holds import original_tags, origins
from unspool.store.notes import stored_notes
from unspool.store.reader import RunFile

_Found = TypeVar("_Found")

_OVERLAP = 256  # bytes of a resent history that are read again, so that no new word is cut
_LOCKED = "it is encrypted, so the index holds only its label; open it with its key"


@dataclass(frozen=True, kw_only=True)
class Line:
    """`noted` are the kinds of its notes, and `fingerprints` those of the tags that it had before it was redacted."""

    info: RunInfo
    parents: list[str] = field(default_factory=list)
    uses: Uses = field(default_factory=list)
    words: list[str] = field(default_factory=list)
    noted: list[str] = field(default_factory=list)
    fingerprints: list[str] = field(default_factory=list)

    def bare(self) -> Line:
        """With nothing of the run's content."""
        known = {name: getattr(self.info, name) for name in ("id", "status", "path", "created", "parent", "step_count")}
        return Line(info=RunInfo(**known), noted=self.noted)

    def terms(self, terms: Terms, scope: str) -> list[int]:
        info = self.info
        found = [
            *terms.at("id", tick_of(info.id)),
            *(terms.at("created", minute_of(info.created)) if info.created else ()),
            *(terms.tag(key, each) for key, value in info.tags.items() for each in (value, None)),
        ]
        plain: dict[str, Iterable[object]] = {
            "scope": [scope],
            "status": [info.status],
            "name": [info.name] * (info.name is not None),
            "parent": [info.parent] * (info.parent is not None),
            "anomalous": [True] * bool(info.anomaly),
            "model": info.models,
            "tool": info.tools,
            "used": marks_of(self.uses),
            "word": self.words,
            "tagged": words_in(f"{key} {value}" for key, value in info.tags.items()),
            "noted": self.noted,
            "fingerprint": self.fingerprints,
        }
        return sorted({*found, *(term for kind, texts in plain.items() for term in terms.each(kind, texts))})


def line_of(store: Store, run_id: str, examined_steps: float) -> Line:
    """A run with more steps than `examined_steps` is not searched for an anomaly. Raises RunFileError."""
    place = Place(store, store.path_of(run_id), run_id)
    noted = sorted({note["type"] for note in stored_notes(store, run_id)})
    with place.open(logged=False) as file:
        if file.envelope:
            info = _labelled(file, place)
            return Line(info=info, parents=[info.parent] if info.parent else [], noted=noted)
        answers = answers_of(run := file.load())
        info = place.amend(summarize(run, place.path, answers))
        if info.step_count <= examined_steps:
            info = _unless_defeated(lambda: replace(info, examined=True, anomaly=anomaly_of(run, answers)), info)
        return Line(
            info=info,
            parents=list(filter(None, origins(run.header))),
            uses=_unless_defeated(lambda: uses_of(lineage_of(run)), []),
            words=words_in([*unescaped(text)][-1] for text in texts_of(run, _OVERLAP)),
            noted=noted,
            fingerprints=list(map(str, original_tags(store, run_id).values())),
        )


def write_line(session: Session, terms: Terms, line: Line, scope: str) -> None:
    """`scope` is as its column has it. The run's row must be there."""
    models = sorted(line.info.models)  # in one order, or two writers could wait for each other
    session.rows(
        """
        WITH named AS (
            INSERT INTO models SELECT :project, * FROM unnest(CAST(:hashes AS bigint[]), CAST(:models AS text[]))
            ON CONFLICT DO NOTHING
        )
        INSERT INTO lines VALUES (:project, :id, :is_copy, :scope, :created, :line, :uses, CAST(:terms AS bigint[]))
        ON CONFLICT (project, id, is_copy) DO UPDATE
        SET (scope, created, line, uses, terms)
            = (excluded.scope, excluded.created, excluded.line, excluded.uses, excluded.terms)
        """,
        project=terms.project,
        id=line.info.id,
        is_copy=terms.is_copy,
        scope=scope,
        created=line.info.created,
        line=json.dumps(line.info.to_json() | {"path": line.info.id + SUFFIX}, separators=(",", ":")),
        uses=json.dumps(line.uses, separators=(",", ":")),
        terms=array_of(line.terms(terms, scope)),
        hashes=array_of(list(map(hashed, models))),
        models=list(map(json.dumps, models)),
    )


def array_of(numbers: list[int]) -> str:
    """As text, since the driver would adapt them one by one."""
    return "{" + ",".join(map(str, numbers)) + "}"


def _labelled(file: RunFile, place: Place) -> RunInfo:
    label = file.label
    return RunInfo(
        id=place.path.stem,
        status="locked",
        path=place.path,
        created=None if label.created is None else datetime.fromtimestamp(label.created, UTC),
        parent=label.parent,
        step_count=label.steps or 0,
        problem=_LOCKED,
    )


def _unless_defeated(analysis: Callable[[], _Found], otherwise: _Found) -> _Found:
    """A run whose content defeats an analysis is not damaged, and must still be taken."""
    with suppress(ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError):
        return analysis()
    return otherwise
