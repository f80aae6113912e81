"""Connections to PostgreSQL, its locks, and bringing its schema up to date."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import sqlalchemy
from sqlalchemy import exc

from unspool.archives.postgres.terms import hashed
from unspool.model.errors import UnspoolError
from unspool.store.archive import UnavailableError

_MIGRATIONS = Path(__file__).with_name("migrations")
_CONNECTIONS = 20  # for one process; a request beyond them waits for `_PATIENCE` seconds
_PATIENCE = 10
_NOTICING_AN_OUTAGE = {"connect_timeout": "3", "tcp_user_timeout": "8000", "keepalives_idle": "5"}
# Each statement is written for an index. The keepalives free the locks of a host that has vanished.
_SESSION = """
    SET statement_timeout = '30s'; SET jit = off; SET enable_seqscan = off; SET work_mem = '16MB';
    SET timezone = 'UTC'; SET default_transaction_isolation = 'read committed';
    SET tcp_keepalives_idle = 20; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3
"""

_statement = cache(sqlalchemy.text)


class Session:
    """One connection. Never open a second while holding one, or a full pool would wait for itself."""

    def __init__(self, connection: sqlalchemy.Connection) -> None:
        self.connection, self.commit = connection, connection.commit

    def rows(self, statement: str, **values: object) -> list[Any]:
        result = self.connection.execute(_statement(statement), values)
        return list(result) if result.returns_rows else []

    def row(self, statement: str, **values: object) -> Any:
        return next(iter(self.rows(statement, **values)), None)

    def column(self, statement: str, **values: object) -> list[Any]:
        return [row[0] for row in self.rows(statement, **values)]

    def value(self, statement: str, **values: object) -> Any:
        return next(iter(self.column(statement, **values)), None)

    def fact(self, name: str) -> str | None:
        value: str | None = self.value("SELECT value FROM facts WHERE name = :name", name=name)
        return value

    def set_fact(self, name: str, value: str) -> None:
        statement = "INSERT INTO facts VALUES (:name, :value) ON CONFLICT (name) DO UPDATE SET value = :value"
        self.rows(statement, name=name, value=value)

    def be_patient(self) -> None:
        """Until the next commit, a statement may take any time."""
        self.rows("SET LOCAL statement_timeout = 0")

    def lock_until_commit(self, *name: str) -> None:
        self.rows("SELECT pg_advisory_xact_lock(:key)", key=hashed(*name))

    def try_lock_until_commit(self, *name: str) -> bool:
        return bool(self.value("SELECT pg_try_advisory_xact_lock(:key)", key=hashed(*name)))

    @contextmanager
    def locked(self, *name: str, shared: bool = False) -> Iterator[None]:
        """It outlasts commits, and ends with the connection. The block is committed, or else rolled back."""
        kind, key = "_shared" * shared, hashed(*name)
        self.rows(f"SELECT pg_advisory_lock{kind}(:key)", key=key)
        try:
            yield
            self.commit()
        finally:
            if not self.connection.invalidated:
                self.connection.rollback()
                self.rows(f"SELECT pg_advisory_unlock{kind}(:key)", key=key)


class Database:
    def __init__(self, address: str) -> None:
        try:
            url = sqlalchemy.make_url(f"postgresql+psycopg:{address.partition(':')[2]}")
            if "@" in f"{url.host}{url.database}":  # the rest of a password
                raise ValueError
        except (exc.ArgumentError, ValueError):
            raise UnspoolError(
                "the database's address is malformed; write it like postgresql://user:password@host:5432/name,"
                " with %40 for an @ in the password"
            ) from None
        self.location = f"postgresql://{url.host or ''}{f':{url.port}' if url.port else ''}/{url.database or ''}"
        self._passwords = [str(each) for each in (url.password, url.query.get("password")) if each]
        self._engine = sqlalchemy.create_engine(
            url.set(query={**_NOTICING_AN_OUTAGE, "application_name": "unspool", **url.query}),
            pool_size=_CONNECTIONS,
            max_overflow=0,
            pool_timeout=_PATIENCE,
            pool_pre_ping=True,
            pool_use_lifo=True,
            hide_parameters=True,
            use_native_hstore=False,
        )
        sqlalchemy.event.listen(self._engine, "connect", _prepare)

    @contextmanager
    def session(self) -> Iterator[Session]:
        """It is committed if the block ends well."""
        try:
            with self._engine.connect() as connection:
                try:
                    yield Session(connection)
                    connection.commit()
                except exc.DBAPIError:
                    connection.invalidate()  # after a failover, it may lead to a standby
                    raise
        except exc.TimeoutError:
            raise UnavailableError(f"all connections to {self.location} are busy; try again shortly") from None
        except exc.DBAPIError as error:
            cause = str(error.orig).strip().partition("\n")[0]
            for password in self._passwords:
                cause = cause.replace(password, "***")
            raise UnavailableError(
                f"cannot use the database {self.location} ({cause}); check it and its address, or try again"
            ) from None

    def migrate(self) -> None:
        """In one transaction, so a killed upgrade leaves the old schema."""
        known = sorted(path.stem for path in _MIGRATIONS.glob("versions/v*.py"))
        with self.session() as session:
            session.be_patient()
            session.lock_until_commit("schema")
            is_begun = session.value("SELECT to_regclass('unspool_version')")
            present = session.value("SELECT version_num FROM unspool_version") if is_begun else None
            if present and present not in known:
                raise UnspoolError(f"the database {self.location} was set up by a newer Unspool; upgrade Unspool")
            if present != known[-1]:
                from alembic import command, config  # slow to load

                settings = config.Config(attributes={"connection": session.connection})
                settings.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
                command.upgrade(settings, "head")

    def close(self) -> None:
        self._engine.dispose()


def _prepare(connection: Any, _: object) -> None:
    connection.execute(_SESSION)
    connection.commit()
