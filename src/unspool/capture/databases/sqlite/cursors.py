"""Cursors whose statements are steps. Rows are stored as SQLite gave them, before the row factory.

Nothing here may keep the program's cursor alive: dropping it ends its statement, and frees that statement's locks.
"""

from __future__ import annotations

from collections import deque
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from typing import Any
from weakref import ref

from unspool.capture.databases.access import Access
from unspool.capture.databases.chores import as_recorded
from unspool.capture.databases.offline import is_offline
from unspool.capture.databases.sql import Result, Statement, held_back, no_rows
from unspool.capture.databases.sqlite.links import SqliteLink, execute, in_a_worker, in_transaction, link_of, sqlite
from unspool.engine.scope import Scope, muted, observing

PAGE = 1000  # rows to a step, since a program may want only the first of very many
_Native = sqlite.Cursor
_METHODS = {name: getattr(_Native, name) for name in ("execute", "executemany", "executescript")}
_TOUCH_FILES = ("ATTACH", "VACUUM")


class _Answer:
    """A statement's result, as far as it has been read."""

    def __init__(self, link: SqliteLink, statement: Statement, parameters: Any) -> None:
        self.link, self.statement, self.parameters = link, statement, parameters
        self._source: Any = None
        self.result: Result = {}
        self.rows: deque[Any] = deque()
        self._read, self._has_more = 0, False

    @property
    def source(self) -> Any:
        """The real cursor, where there is one."""
        return self._source() if isinstance(self._source, ref) else self._source

    def read_from(self, source: Any) -> None:
        self._source = ref(source) if isinstance(source, Cursor) else source

    def page(self) -> Result:
        factory, self.source.row_factory = self.source.row_factory, None
        try:
            rows = [list(row) for row in islice(iter(lambda: _Native.__next__(self.source), None), PAGE)]
        finally:
            self.source.row_factory = factory
        return {"rows": rows} | ({"more": True} if len(rows) == PAGE else {})

    def add(self, page: Result) -> None:
        self.rows.extend(map(tuple, page.get("rows", ())))
        self._read, self._has_more = self._read + PAGE, bool(page.get("more"))

    def read_on(self) -> bool:
        if not self._has_more:
            return False
        if (scope := observing()) is None:
            self.add(self.page() if self.source else {})
            return True
        access = self.link.begin(scope, self.statement, self.parameters, effect="read", from_row=self._read)
        if access.is_live and self.source is None:
            assert scope.session.fork
            scope.session.fork.overseer.stop(
                "the program reads on in a query's rows, of which the record has only the first",
                advice="Fork at the step that made the query.",
            )
        self.add(access.take(self.page, dict, in_order=not in_a_worker.get()))
        return True


class Cursor(_Native):  # type: ignore[misc, valid-type]
    __module__ = "sqlite3"
    _answer: _Answer | None = None

    def execute(self, sql: Any, parameters: Any = (), /) -> Any:
        return _run(self, "execute", sql, parameters)

    def executemany(self, sql: Any, parameters: Any, /) -> Any:
        return _run(self, "executemany", sql, parameters)

    def executescript(self, sql: Any, /) -> Any:
        return _run(self, "executescript", sql)

    def __next__(self) -> Any:
        if (answer := self._answer) is None:
            return _Native.__next__(self)
        if not (answer.rows or (answer.read_on() and answer.rows)):
            raise StopIteration
        row = answer.rows.popleft()
        return self.row_factory(self, row) if self.row_factory else row

    def fetchone(self) -> Any:
        return next(iter(Cursor.fetchmany(self, 1)), None) if self._answer else _Native.fetchone(self)

    def fetchmany(self, size: int | None = None) -> Any:
        size = self.arraysize if size is None else size
        return _rows(self, size if size > 0 else None) if self._answer else _Native.fetchmany(self, size)

    def fetchall(self) -> Any:
        return _rows(self, None) if self._answer else _Native.fetchall(self)

    def close(self) -> None:
        if answer := self._answer:
            self._answer, self._closed_with = None, answer.result
        _Native.close(self)

    @property
    def rowcount(self) -> Any:
        return self._told("count", _Native.rowcount)

    @property
    def lastrowid(self) -> Any:
        return self._told("last_id", _Native.lastrowid)

    def _told(self, name: str, native: Any) -> Any:
        result = self._answer.result if self._answer else getattr(self, "_closed_with", {})
        return result[name] if name in result else native.__get__(self)


@cache
def captured_class(factory: type) -> type:
    """The program's own class of cursors, on top of ours."""
    if factory is _Native or issubclass(factory, Cursor):
        return Cursor if factory is _Native else factory
    return type(factory.__name__, (factory, Cursor), {"__module__": factory.__module__})


def _rows(cursor: Cursor, count: int | None) -> list[Any]:
    return list(islice(iter(lambda: Cursor.__next__(cursor), object()), count))


def _run(cursor: Cursor, method: str, sql: Any, *given: Any) -> Any:
    cursor._answer = None
    scope, connection = observing(), cursor.connection
    link = link_of(connection) if isinstance(sql, str) else None
    if link is None or (link.connect is None and not (scope and link.is_captured(scope))):
        return _METHODS[method](cursor, sql, *given)
    query = _Query(cursor, link, method, Statement(sql), *([list(given[0])] if method == "executemany" else given))
    if scope is None or link.is_set_up_anew(scope, query.statement):
        if query.statement.is_setting and is_offline():
            link.settings.append(query.redo)
        query.serve(query.try_on_the_stand_in() if is_offline() else query.perform())
    elif link.is_copy:
        query.run_on_a_copy(scope)
    else:
        query.run_as_a_step(scope)
    return cursor


def _redo(method: str, sql: str, given: tuple[Any, ...], connection: Any) -> None:
    cursor = _Native(connection)
    _METHODS[method](cursor, sql, *given)
    cursor.fetchall()


class _Query:
    def __init__(self, cursor: Cursor, link: SqliteLink, method: str, statement: Statement, *given: Any) -> None:
        self._cursor, self._link, self._method, self.statement, self._given = cursor, link, method, statement, given
        self._connection = cursor.connection
        self.redo = partial(_redo, method, statement.text, given)
        self._count = len(given[0]) if method == "executemany" else 1
        self._answer = _Answer(link, statement, (given[0] or None) if given else None)

    def run_as_a_step(self, scope: Scope) -> None:
        link, statement = self._link, self.statement
        access = link.begin(scope, statement, self._answer.parameters, **self._marks())
        result = access.take(self.perform, lambda: self._instead(access), in_order=not in_a_worker.get())
        if not isinstance(result, dict):  # given with --result
            result = {"columns": ["?column?"] * len(result[0]) if result else [], "rows": result}
        link.ran(access, statement, self.redo, in_transaction=bool(result.get("in_transaction")))
        if not access.is_live and link.real and statement.ends_transaction and in_transaction(link.real):
            with muted():  # live steps took part in it
                self.redo(link.real)
        self.serve(result)

    def run_on_a_copy(self, scope: Scope) -> None:
        """Once live code writes, it has the real file. The copy follows, for the code that is not live."""
        link, statement, fork = self._link, self.statement, scope.session.fork
        needs_the_file = link.real or (statement.writes and not statement.is_setting)
        if as_recorded(scope, "is live", bool(fork and fork.is_real(scope.call) and needs_the_file)):
            self.run_as_a_step(scope)
            if statement.writes:
                with muted(), suppress(sqlite.Error):
                    self.redo(self._connection)
            return
        _METHODS[self._method](self._cursor, statement.text, *self._given)
        if statement.is_setting:
            link.settings.append(self.redo)
        elif not in_transaction(self._connection):
            link.transaction_ended()
        elif statement.writes and fork and fork.resumes:
            link.unsent.append(self.redo)
        if link.real and statement.ends_transaction and in_transaction(link.real):
            with muted():
                self.redo(link.real)

    def perform(self) -> Result:
        return self._send(self._link.target(self._connection))

    def try_on_the_stand_in(self) -> Result:
        """For set-up code that the record lacks. The stand-in is an empty database in memory."""
        if (self._link.connect or self._link.is_in_memory) and self.statement.verb not in _TOUCH_FILES:
            with suppress(sqlite.Error):
                return self._send(self._connection)
        return no_rows(self.statement, self._count)

    def serve(self, result: Result) -> None:
        cursor, answer = self._cursor, self._answer
        if answer.source is not cursor:  # `description` and `sqlite3.Row` need native columns
            names = ", ".join('NULL AS "{}"'.format(name.replace('"', '""')) for name in result.get("columns", ()))
            execute(cursor, f"SELECT {names} WHERE 0" if names else "")
        answer.result = result
        answer.add(result)
        cursor._answer = answer

    def _marks(self) -> dict[str, Any]:
        return {"many": True} if self._method == "executemany" else {}

    def _instead(self, access: Access) -> Result:
        if not access.call.session.fork:
            return self.try_on_the_stand_in()
        is_open = self._link.has_written or self._connection.isolation_level is not None
        result = held_back(access, self.statement, self._count)
        return {"last_id": 0} | result | {"in_transaction": is_open and not self.statement.ends_transaction}

    def _send(self, connection: Any) -> Result:
        source = self._cursor if connection is self._connection else _Native(connection)
        self._answer.read_from(source)
        _METHODS[self._method](source, self.statement.text, *self._given)
        result: Result = {}
        if source.description is not None:
            result = {"columns": [column[0] for column in source.description]} | self._answer.page()
        result |= {"count": _Native.rowcount.__get__(source), "last_id": _Native.lastrowid.__get__(source)}
        return result | ({"in_transaction": True} if in_transaction(connection) else {})
