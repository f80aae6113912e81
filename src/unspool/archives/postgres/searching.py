"""A page of runs from the index.

GIN finds rows in no order, so a common word would have to be read a million times for its newest hundred. The search
therefore goes back through the ids in windows, which are terms themselves. They grow while they yield little and are
split when they yield too much, so the work follows the size of the page and not that of the table.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice

from unspool.analysis.lineage.usage import has_used
from unspool.archives.postgres.database import Session
from unspool.archives.postgres.lines import array_of
from unspool.archives.postgres.terms import (
    LAST_MINUTE,
    Terms,
    id_at,
    marks_asked,
    minute_of,
    rounded,
    tick_of,
    words_in,
)
from unspool.model.errors import UnspoolError
from unspool.store.archive import Json, Query, is_plain_id
from unspool.store.ids import SURE_PREFIX

Choices = list[list[int]]  # a run must have one term of each list

_MOST_WORDS = 32
_FIRST_WINDOWS = (250, 2000, 16_000)  # in runs, so that a pause in the uploads does not mislead; later ones in time
_MOST_HITS = 1000  # in one window
_GROWTH = 8
_LINES_A_FETCH = 200
_BEYOND_ALL = "~"


class Search:
    def __init__(self, session: Session, terms: Terms, scopes: Collection[str] | None = None) -> None:
        self._session, self._terms = session, terms
        self._scopes = None if scopes is None else [json.dumps(each) for each in (None, *scopes)]

    def lines(self, query: Query) -> list[Json]:
        words = (query.words or "").casefold()
        if len(words) >= SURE_PREFIX and is_plain_id(words) and next(self.ids(Query(prefix=words)), None):
            query = replace(query, prefix=words, words=None)
        found: list[Json] = []
        ids = self.ids(query)
        while query.limit is None or len(found) < query.limit:
            count = _LINES_A_FETCH if query.limit is None or query.used else query.limit - len(found)
            if not (some := list(islice(ids, count))):
                break
            for row in self._session.rows(
                "SELECT line, uses FROM lines WHERE project = :project AND id = ANY(:ids) AND is_copy = :is_copy"
                " ORDER BY id DESC",
                project=self._terms.project,
                ids=some,
                is_copy=self._terms.is_copy,
            ):
                if all(has_used(json.loads(row.uses), each) for each in query.used):
                    found.append(json.loads(row.line))
        return found[: query.limit]

    def ids(self, query: Query, also: Choices | None = None) -> Iterator[str]:
        """By falling id, with no limit. Of `used`, only the marks are checked."""
        choices = self._choices(query) + (also or [])
        first = _comparable(query.prefix or "")
        beyond = min(first + _BEYOND_ALL, _BEYOND_ALL if query.before is None else _comparable(query.before))
        # Most runs get their id as they begin, so those before `until` crowd just below the id of that time.
        cut = min(max(id_at(query.until), first), beyond) if query.until else first
        for low, high in ((cut, beyond), (first, cut)):
            if low < high and all(choices):
                yield from self._in_windows(
                    choices, query, {"project": self._terms.project, "first": low, "beyond": high}
                )

    def _in_windows(self, choices: Choices, query: Query, bounds: dict[str, str]) -> Iterator[str]:
        span = "SELECT id FROM runs WHERE project = :project AND id >= :first AND id < :beyond ORDER BY id"
        oldest, newest = self._session.row(f"SELECT ({span} LIMIT 1), ({span} DESC LIMIT 1)", **bounds)
        if newest is None:
            return
        high, end, depths = tick_of(newest), tick_of(oldest), iter(_FIRST_WINDOWS)
        width, crowded, may_grow = 0, high + 1, True
        while high >= end:
            if may_grow and (depth := next(depths, None)):
                edge = self._session.value(f"{span} DESC LIMIT 1 OFFSET :depth", depth=depth, **bounds)
                width = max(high - tick_of(edge or oldest) + 1, 1)
            elif may_grow:
                width *= _GROWTH
            low = max(rounded(max(high - width + 1, end), high), end)
            window = [*choices, self._terms.between("id", low, high)]
            hits = self._hits(window, query, bounds, None if low == high else _MOST_HITS)
            if low < high and len(hits) == _MOST_HITS:
                width, crowded, may_grow = max((high - low + 1) // _GROWTH, 1), low, False
            else:
                yield from sorted(hits, reverse=True)
                high, may_grow = low - 1, low <= crowded and len(hits) < _MOST_HITS // 4

    def _hits(self, choices: Choices, query: Query, bounds: dict[str, str], most: int | None) -> list[str]:
        """The inner query is fenced off, so that the planner has no index but that of the terms to choose."""
        several = {f"any{place}": array_of(each) for place, each in enumerate(c for c in choices if len(c) > 1)}
        tests = [f"terms && CAST(:{name} AS bigint[])" for name in several]
        single = [each[0] for each in choices if len(each) == 1]
        tests += ["terms @> CAST(:single AS bigint[])"] * bool(single)
        exact = ["project = :project AND is_copy = :is_copy AND id >= :first AND id < :beyond"]
        exact += ["scope = ANY(:scopes)"] * (self._scopes is not None)
        exact += ["created >= :since"] * bool(query.since) + ["created < :until"] * bool(query.until)
        return self._session.column(
            f"SELECT id FROM (SELECT project, is_copy, id, scope, created FROM lines WHERE {' AND '.join(tests)}"
            f" OFFSET 0) AS hits WHERE {' AND '.join(exact)} LIMIT :most",
            single=array_of(single),
            is_copy=self._terms.is_copy,
            scopes=self._scopes,
            since=query.since,
            until=query.until,
            most=most,
            **several,
            **bounds,
        )

    def _choices(self, query: Query) -> Choices:
        terms = self._terms
        plain = {name: getattr(query, name) for name in ("status", "name", "parent", "tool", "noted")}
        found = [[terms.one(kind, text)] for kind, text in plain.items() if text is not None]
        found += [[terms.tag(key, value)] for key, value in query.tags.items()]
        found += [[terms.one("anomalous", True)]] * query.anomalous
        found += [terms.each("used", set(marks_asked(each))) for each in query.used]
        found += self._with_words(query.text, "word") + self._with_words(query.words, "word", "tagged")
        if self._scopes is not None:
            found.append(terms.each("scope", self._scopes))
        if query.since or query.until:
            low = minute_of(query.since) if query.since else 0
            found.append(terms.between("created", low, minute_of(query.until) if query.until else LAST_MINUTE))
        if query.model is not None:
            known = self._session.column("SELECT name FROM models WHERE project = :project", project=terms.project)
            fitting = (name for name in map(json.loads, known) if query.model.casefold() in name.casefold())
            found.append(terms.each("model", fitting))
        return found

    def _with_words(self, text: str | None, *kinds: str) -> Choices:
        """No run fits a text that has no word in it."""
        if not text:
            return []
        if len(words := words_in([text])) > _MOST_WORDS:
            raise UnspoolError(f"a search can have {_MOST_WORDS} different words; leave the common ones out")
        return [[self._terms.one(kind, word) for kind in kinds] for word in words] or [[]]


def _comparable(text: str) -> str:
    """It sorts among ids as the text does, and PostgreSQL can take it."""
    return re.sub("[^!-}]", lambda found: "!" if found[0] < "!" else "}", text[:64])
