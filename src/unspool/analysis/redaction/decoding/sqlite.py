"""A SQLite database. It is built anew from its redacted rows, since free pages and indexes hold values too."""

from __future__ import annotations

import json
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import count
from typing import TYPE_CHECKING, Any

from unspool.analysis.redaction.edits import applied

if TYPE_CHECKING:
    from unspool.analysis.redaction.decoding.scanner import Scanner

MAGIC = b"SQLite format 3\0"
_OTHER_MODULE = re.compile(r"(?is)CREATE\s+VIRTUAL(?!.{0,200}?\bUSING\s+(fts[345]|rtree)\b)")


def rebuilt(scanner: Scanner, data: bytes) -> bytes | None:
    """None if it is damaged, or needs an extension."""
    try:
        with _connection(len(data)) as old, _connection(len(data)) as new:
            old.deserialize(data[:18] + b"\1\1" + data[20:])  # one in memory cannot have a write-ahead log
            old.text_factory = lambda text: text.decode(errors="replace")
            _copy(scanner, old, new)
            new.commit()
            return new.serialize()
    except (sqlite3.Error, OverflowError, UnicodeError, MemoryError):
        return None


def _connection(size: int) -> closing[sqlite3.Connection]:
    """The file is anybody's, so its expressions get no more work than its size explains."""
    connection, rounds = sqlite3.connect(":memory:"), count()
    connection.set_progress_handler(lambda: next(rounds) > size, 100)
    connection.executescript("PRAGMA trusted_schema = OFF; PRAGMA ignore_check_constraints = ON")
    return closing(connection)


def _copy(scanner: Scanner, old: sqlite3.Connection, new: sqlite3.Connection) -> None:
    schema = old.execute("SELECT type, name, sql FROM sqlite_master WHERE sql NOT NULL ORDER BY rowid").fetchall()
    if any(_OTHER_MODULE.match(sql) for _, _, sql in schema):
        raise sqlite3.NotSupportedError
    tables = {row[1]: row for row in old.execute("PRAGMA main.table_list") if row[2] in ("table", "virtual")}
    own = [(name, sql) for _, name, sql in schema if name in tables and not name.startswith("sqlite_")]
    if not tables:  # SQLite before 3.37 lists none
        raise sqlite3.NotSupportedError
    for name, sql in own:
        new.execute(applied(sql, scanner.text(sql)))
        _copy_rows(scanner, old, new, name, has_rowid=not tables[name][4])
    if "sqlite_sequence" in tables and new.execute("PRAGMA table_list(sqlite_sequence)").fetchall():
        new.execute("DELETE FROM sqlite_sequence")
        new.executemany("INSERT INTO sqlite_sequence VALUES (?, ?)", old.execute("SELECT * FROM sqlite_sequence"))
    for kind, _, sql in schema:  # last, so that no trigger fires
        if kind != "table":
            new.execute(applied(sql, scanner.text(sql)))
    for pragma in ("user_version", "application_id"):
        new.execute(f"PRAGMA {pragma} = {int(old.execute(f'PRAGMA {pragma}').fetchone()[0])}")


def _copy_rows(
    scanner: Scanner, old: sqlite3.Connection, new: sqlite3.Connection, table: str, *, has_rowid: bool
) -> None:
    described = old.execute(f"PRAGMA table_info({_quoted(table)})").fetchall()
    keys = [column[2].upper() for column in described if column[5]]
    columns = [column[1] for column in described] + ["_rowid_"] * (has_rowid and keys != ["INTEGER"])
    names, marks = ", ".join(map(_quoted, columns)), ", ".join("?" * len(columns))
    rows = old.execute(f"SELECT {names} FROM {_quoted(table)}")
    redacted = (tuple(_cells(scanner, dict(zip(columns, row, strict=True)))) for row in rows)
    new.executemany(f"INSERT INTO {_quoted(table)} ({names}) VALUES ({marks})", redacted)


def _cells(scanner: Scanner, row: dict[str, Any]) -> Iterator[Any]:
    if scanner.finder.reads_documents:
        scanner.finder.read_document({name: cell for name, cell in row.items() if not isinstance(cell, bytes)})
    for name, cell in row.items():
        if isinstance(cell, bytes):
            yield applied(cell, scanner.data(cell))
        elif cell is None or name == "_rowid_":
            yield cell
        else:
            text = cell if isinstance(cell, str) else json.dumps(cell)
            edits = scanner.text(text) or scanner.finder.in_field(name, text)
            yield _as(type(cell), applied(text, edits)) if edits else cell


def _as(kind: type, text: str) -> Any:
    try:
        return kind(text)
    except ValueError:
        return text


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
