"""A team server on PostgreSQL and SeaweedFS, all on this machine: pages of a large index, and the cost of a run.

    python benchmarks/team.py [--sizes N ...] [--uploads N]

The large index is copied into the tables: its rows are the lines of 500 made-up runs, each under many ids and times and
with an order number and a user of its own. They have no files. The uploads are whole runs, and go into that same index.
"""

import argparse
import json
import os
import random
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache
from itertools import accumulate
from pathlib import Path

import psycopg

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from builders import recording
from support.servers import Postgres, Seaweed
from support.team import OPERATOR, Serving, Team, backend_on
from unspool.archives.postgres.lines import line_of
from unspool.archives.postgres.terms import Terms, hashed, minute_of, tick_of
from unspool.store.archive import LogQuery, Query
from unspool.store.folder import Store

SETTINGS = ("fsync=on", "shared_buffers=2GB", "maintenance_work_mem=1GB", "max_wal_size=16GB")
TEMPLATES, USERS, ROUNDS, SENDERS = 500, 50_000, 9, 8
APART = 0.864  # seconds between two rows, which makes 100,000 a day
START = time.time() - 400 * 86400

chance = random.Random(1)
WORDS = ["".join(chance.choices("etaoinshrdlu", k=chance.randint(3, 9))) for _ in range(20_000)]
ZIPF = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def made_up(store, number):
    """Three model calls and two tools. One run in 50 fails."""

    def text(length):
        return " ".join(chance.choices(WORDS, cum_weights=ZIPF, k=length))

    header = {"tags": {"user": f"someone{number}", "plan": f"plan{number % 5}"}, "created": time.time() - 3 * 86400}
    with recording(store, exit_status=int(number % 50 == 0), **header) as run:
        calls = [("lookup", {"order": number}, {"note": text(20)}), ("policy", {}, {"text": text(20)})]
        run.converse(calls, answer=text(20), prompt=f"{text(20)} I am ada{number}@example.org")
    return run


def id_at(place):
    number = int((START + place * APART) * 1000) << 28
    return "".join("0123456789abcdefghjkmnpqrstvwxyz"[number >> 5 * each & 31] for each in reversed(range(14)))


def time_at(place):
    return datetime.fromtimestamp(START + place * APART, UTC)


def fill(url, lines, rules, places):
    """The oldest 30,000 have the word `bygone`."""
    views = [Terms("default"), Terms("default", rules)]

    @lru_cache(8)
    def at(terms, kind, number):
        return ",".join(map(str, terms.at(kind, number)))

    def shared(line, terms):
        undated = replace(line, info=replace(line.info, created=None))
        return ",".join(map(str, set(undated.terms(terms, "null")) - set(terms.at("id", tick_of(line.info.id)))))

    common = [[shared(line, terms) for terms in views] for line in lines]
    texts = [json.dumps(line.info.to_json() | {"id": "ID"}).replace("\\", "\\\\") for line in lines]
    with psycopg.connect(url, autocommit=True) as database, database.cursor() as cursor:
        (index,) = cursor.execute("SELECT pg_get_indexdef('lines_by_term'::regclass)").fetchone()
        cursor.execute("DROP INDEX lines_by_term; SET session_replication_role = replica")
        with cursor.copy("COPY runs FROM STDIN") as copy:
            for place in places:
                fields = f"null\t{place:064}\t{{}}\t1\t0\t2000\t{(when := time_at(place))}\tf\t{{}}\t{rules}\t\\N"
                copy.write(f"default\t{id_at(place)}\t{fields}\t{when}\t\\N\t\\N\n")
        with cursor.copy("COPY lines FROM STDIN") as copy:
            for place in places:
                run_id, when, kind = id_at(place), time_at(place), place % len(lines)
                tick, text = tick_of(run_id), texts[kind].replace('"ID"', f'"{run_id}"')
                for terms, words in zip(views, common[kind], strict=True):
                    own = terms.each("word", [f"order{place}", *["bygone"] * (place < 30_000)])
                    own += [terms.tag("user", f"user{place % USERS}")]
                    times = f"{at(terms, 'id', tick)},{at(terms, 'created', minute_of(when))}"
                    row = f"default\t{run_id}\t{terms.is_copy}\tnull\t{when}\t{text}\t[]"
                    copy.write(f"{row}\t{{{words},{times},{','.join(map(str, own))}}}\n")
        for name in lines[0].info.models:
            model = [hashed(name), json.dumps(name)]
            cursor.execute("INSERT INTO models VALUES ('default', %s, %s) ON CONFLICT DO NOTHING", model)
        for statement in (index, "VACUUM ANALYZE", "CHECKPOINT"):
            cursor.execute(statement)


def time_pages(team, size):
    queries = {
        "first page": {},
        "a page at nine tenths of the depth": {"before": id_at(size // 10)},
        "tag of one run in 5": {"tags": {"plan": "plan3"}},
        "tag of one run in 50,000": {"tags": {"user": "user77"}},
        "status of one run in 50": {"status": "failed"},
        "word in one run": {"text": "order4242"},
        "word in no run": {"text": "quokka"},
        "word in nearly all": {"text": WORDS[0]},
        "three common words": {"text": " ".join(WORDS[20:23])},
        "two common tags that never meet": {"status": "failed", "tags": {"plan": "plan3"}},
        "word in the oldest 30,000": {"text": "bygone"},
        "common word, until a tenth of the time": {"text": WORDS[0], "until": time_at(size // 10)},
        "search box, model and tool": {"words": WORDS[5], "model": "small", "tool": "lookup"},
    }
    readers = [team.archive(role) for role in ("engineer", "viewer")]
    print(f"\n{size:,} runs: runs on the page, then median and worst ms of {ROUNDS}, as engineer and as viewer")
    for name, query in queries.items():
        cells, counts = [], set()
        for reader in readers:
            times = []
            for _ in range(ROUNDS):
                began = time.perf_counter()
                counts.add(len(reader.runs(Query(**query))))
                times.append((time.perf_counter() - began) * 1000)
            cells.append(f"{statistics.median(times):5.0f} {max(times):5.0f}")
        (count,) = counts
        print(f"  {name:42} {count:4}  {'  '.join(cells)}", flush=True)


def cpu_of(pid):
    """In seconds, with its children."""
    try:
        ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[11:15]
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return 0
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(map(cpu_of, children))


@contextmanager
def costing(name, count, **pids):
    before, began = {part: cpu_of(pid) for part, pid in pids.items()}, time.perf_counter()
    own = time.process_time()
    yield
    costs = {part: cpu_of(pid) - before[part] for part, pid in pids.items()} | {"caller": time.process_time() - own}
    each = ", ".join(f"{part} {seconds / count * 1000:.2f}" for part, seconds in costs.items())
    print(f"{name}: {count / (time.perf_counter() - began):,.0f} a second; ms of CPU for each: {each}", flush=True)


def time_uploads(team, runs, is_behind, **pids):
    recorder = team.archive("recorder")
    with costing("uploads, until viewers see them all", len(runs), **pids):
        with costing("uploads", len(runs), **pids), ThreadPoolExecutor(SENDERS) as pool:
            assert all(pool.map(recorder.upload, [run.path for run in runs]))
        while is_behind():
            time.sleep(0.2)


def time_upkeep(store, runs, folder, **pids):
    with backend_on(store) as backend, chdir(folder):
        archive = backend.archive("default", OPERATOR)
        for run in runs:
            archive.upload(run.path)
        with costing("reindex", len(runs), **pids):
            assert backend.reindex()["runs"] == len(runs)
        for action, age in (("redact", "1y"), ("delete", "1d")):
            (folder / "unspool.toml").write_text(f'retention = {{ full = "1d", redacted = "{age}" }}')
            with costing(f"prune, to {action}", len(runs), **pids):
                assert [each["action"] for each in archive.prune(dry_run=False)["runs"]] == [action] * len(runs)
        for _ in range(3000):
            archive.log("reveal", [runs[0].id], {"route": "get_run"})
        with costing("checking entries of the access log", 3000, **pids):
            assert archive.access(LogQuery(limit=100))["intact"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--uploads", type=int, default=1000)
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(chdir(folder))
        postgres, seaweed = stack.enter_context(Postgres(*SETTINGS)), stack.enter_context(Seaweed())
        runs = [made_up(folder / "made", number) for number in range(max(options.uploads, TEMPLATES))]
        lines = [line_of(Store(folder / "made"), run.id, 50) for run in runs[:TEMPLATES]]
        count = statistics.mean(len(line.terms(Terms("default"), "null")) for line in lines)
        print(f"a run has {statistics.mean(run.path.stat().st_size for run in runs):,.0f} bytes and {count:.0f} terms")

        def new_store(name):
            where = {"UNSPOOL_STORE": postgres.new_database(), "UNSPOOL_OBJECTS": f"s3://runs/{name}"}
            return seaweed.variables | where

        def ask(statement):
            return postgres.sql(statement, store["UNSPOOL_STORE"])[0][0]

        backend = stack.enter_context(backend_on(store := new_store("large")))
        server = Serving(store, folder, "--rate", "100000")
        team, sizes = Team(backend, server.url), sorted(options.sizes)
        for filled, size in zip([0, *sizes], sizes, strict=False):
            fill(store["UNSPOOL_STORE"], lines, backend._services.redaction_rules(), range(filled, size))
            with server:
                time_pages(team, size)
            each = [
                ask(f"SELECT pg_{what}") / size
                for what in ("database_size(current_database())", "indexes_size('lines')")
            ]
            print(f"  the database has {each[0]:,.0f} bytes for each run, {each[1]:,.0f} of them in the search index")
        pids = {"PostgreSQL": postgres.pid, "SeaweedFS": seaweed.pid}
        with server, psycopg.connect(store["UNSPOOL_STORE"], autocommit=True) as watcher:

            def is_behind():
                return watcher.execute("SELECT FROM runs WHERE copied_by = '' ORDER BY id DESC LIMIT 1").rowcount

            time_uploads(team, runs[: options.uploads], is_behind, server=server.process.pid, **pids)
        time_upkeep(new_store("small"), runs[:300], folder, **pids)
        print(f"load average: {os.getloadavg()[1]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
