"""Seams for databases, and for the memories of frameworks, which are built on them."""

from __future__ import annotations

from unspool.capture.patching import on_demand

_SEAMS = {
    "sqlite3.dbapi2": "databases.sqlite.connections:patch",
    "aiosqlite": "databases.sqlite.threaded:patch",
    "psycopg": "databases.postgres.connections:patch",
    "psycopg_pool": "databases.postgres.pools:patch",
    "sqlalchemy.pool": "databases.sqlalchemy:patch",
    "redis.client": "databases.redis:patch",
    "redis.asyncio.client": "databases.redis:patch",
    "psycopg2": "databases.uncaptured:patch_psycopg2",
    "asyncpg": "databases.uncaptured:patch_asyncpg",
    "langgraph.checkpoint.base": "memory.checkpointers:patch",
    "langgraph.store.base": "memory.stores:patch",
    "langgraph.store.base.batch": "memory.stores:patch_batching",
    "agents": "memory.sessions:patch",
}


def install() -> None:
    on_demand(_SEAMS)
