"""SQLite files too large to store, and live writes through connections that were given a copy."""

import sqlite3
from contextlib import closing

import pytest


def query(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement).fetchall()


@pytest.fixture
def large(world):
    path = world.project / "shop.db"
    query(path, "create table padding as select zeroblob(9 << 20), 'of another customer'")
    query(path, "create table notes (id integer primary key, body text unique)")
    return path


@pytest.mark.needs("aiosqlite", "sqlalchemy", "greenlet")
def test_queries_to_a_large_file_replay_without_it(world, large):
    world.write("""
        import asyncio, sqlite3, aiosqlite, sqlalchemy as sa
        from sqlalchemy.ext.asyncio import create_async_engine

        class Counting(sqlite3.Cursor):
            def execute(self, *args):
                print("counted")
                return super().execute(*args)

        db = sqlite3.connect("shop.db")
        db.create_function("twice", 1, lambda number: 2 * number)
        with db:
            cursor = db.execute("insert into notes (body) values (?)", ["a"])
            print(cursor.lastrowid, cursor.rowcount, cursor.description, db.in_transaction)
            print(db.executemany("insert into notes (body) values (:body)", ({"body": b} for b in "bc")).rowcount)
        try:
            db.execute("insert into notes (body) values ('a')")
        except sqlite3.IntegrityError as error:
            print(error, error.sqlite_errorname)
        db.rollback()
        db.row_factory = sqlite3.Row
        cursor = db.cursor(Counting).execute("select twice(id) as Double, body, x'ff' from notes")
        print(dict(cursor.fetchone()), [row["double"] for row in cursor.fetchmany(1)], len(cursor.fetchall()))
        endless = db.execute("with recursive n(i) as (select 1 union all select i + 1 from n) select i from n")
        print(next(row[0] for row in endless if row[0] > 1500), db.total_changes)
        endless.close()
        with sa.create_engine("sqlite:///shop.db").begin() as connection:
            print(connection.execute(sa.text("delete from notes where body = 'c' returning id")).all())

        async def main():
            async def read(body):
                async with db.execute("select id from notes where body = ?", [body]) as cursor:
                    print(body, [row async for row in cursor])

            async with aiosqlite.connect("shop.db") as db:
                await asyncio.gather(*map(read, "ab"))
            engine = create_async_engine("sqlite+aiosqlite:///shop.db")
            async with engine.begin() as connection:
                print((await connection.execute(sa.text("delete from notes"))).rowcount)
            await engine.dispose()

        asyncio.run(main())
    """)
    plain, recorded = world.run(), world.record()
    assert (recorded.stdout, "not captured" in recorded.stderr) == (plain.stdout, False)
    assert query(large, "select * from notes") == []
    large.unlink()
    world.drift()
    world.assert_replays(recorded)
    assert "another customer" not in world.decoded()


NOTES = """
    import kit, sqlite3
    database = sqlite3.connect("shop.db")
    database.execute("create table if not exists notes (id integer primary key, body)")
    database.execute("insert into notes (body) values ('committed')")
    database.commit()
    database.execute("insert into notes (body) values ('pending')")
    answer = kit.ask("Well? @@fault=500|none")
    database.execute("insert into notes (body) values (?)", [answer])
    database.commit()
    print(database.execute("select count(*) from notes").fetchone(), answer)
"""


@pytest.mark.parametrize("size", ["small", "large"])
def test_a_resumed_run_writes_through_a_connection_that_was_opened_earlier(world, request, size):
    path = request.getfixturevalue("large") if size == "large" else world.project / "shop.db"
    world.record(NOTES, status=1)
    resumed = world.resume()
    count, answer = resumed.output.strip().split(" ", 1)
    assert (count, query(path, "select body from notes")) == ("(3,)", [("committed",), ("pending",), (answer,)])
    path.unlink()
    world.assert_branch_replays(resumed)


def test_a_resumed_run_does_not_repeat_a_write_that_followed_the_last_step(world):
    world.record(NOTES.replace(" @@fault=500|none", "") + "    raise SystemExit(3)", status=3)
    assert "may be repeated" in world.resume(status=1).summary
    assert query(world.project / "shop.db", "select count(*) from notes") == [(3,)]


def test_a_live_tool_writes_through_a_connection_that_was_opened_earlier(world):
    world.record("""
        import kit, sqlite3, unspool
        database = sqlite3.connect("shop.db")
        database.execute("create table if not exists notes (body)")

        @unspool.tool
        def keep(body):
            database.execute("insert into notes values (?)", [body])

        keep(kit.ask("Well?"))
        database.commit()
        print(database.execute("select * from notes").fetchall())
    """)
    branch = world.fork(1, "--result", '"for real"', "--tool", "keep=live")
    assert branch.output == "[('for real',)]\n"
    assert query(world.project / "shop.db", "select * from notes")[1:] == [("for real",)]
    world.assert_branch_replays(branch)


@pytest.mark.parametrize("size", ["small", "large"])
def test_a_dropped_cursor_ends_its_statement(world, request, size):
    if size == "large":
        request.getfixturevalue("large")
    recorded = world.record("""
        import gc, kit, sqlite3
        gc.disable()
        database = sqlite3.connect("shop.db")
        database.execute("pragma journal_mode = wal")
        database.execute("create table many (number)")
        database.executemany("insert into many values (?)", zip(range(3000)))
        database.commit()
        print(database.execute("select * from many").fetchone())
        database.execute("drop table many")
        print(kit.ask("Well?"))
    """)
    world.assert_replays(recorded)
    step = next(step["index"] for step in world.show("latest")["steps"] if step["kind"] == "model")
    assert world.fork(step, "--result", '"Forked."').output == "(0,)\nForked.\n"
