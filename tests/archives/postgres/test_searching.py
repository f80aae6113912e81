import random
from datetime import UTC, datetime

import pytest

from builders import CREATED, chat_answer, recording
from support.keys import Pair, traces_of
from support.team import OPERATOR, services
from unspool import UnspoolError
from unspool.store import ids, reprotect
from unspool.store.archive import Query
from unspool.store.folder import Store
from unspool.store.notes import stored_notes
from unspool.store.reader import RunFile
from unspool.store.tags import change_tags


def found(runs, **query):
    return [line["id"] for line in runs(Query(**query))]


def saying(made, text, **header):
    with recording(made, **header) as run:
        run.model(chat_answer(text))
    return run


def test_pages_are_right_however_the_windows_fall(archive, made, monkeypatch):
    monkeypatch.setattr("unspool.archives.postgres.searching._FIRST_WINDOWS", (2, 5))
    monkeypatch.setattr("unspool.archives.postgres.searching._MOST_HITS", 4)
    chance, now, runs = random.Random(1), CREATED, []
    for place in range(40):
        now += chance.choice([0.001, 0.001, 5, 300, 86400 * 9]) if place > 6 else 0.001
        created = now - chance.choice([0, 0, 0, 86400 * 50])  # an import is older than its id
        with monkeypatch.context() as patch:
            patch.setattr(ids, "_last_millisecond", 0)
            patch.setattr(ids.time, "time_ns", lambda now=now: int(now * 1e9))
            with recording(made, created=created, tags=(tags := {"third": str(place % 3)})) as run:
                pass
        archive.upload(run.path)
        runs.append((run.id, datetime.fromtimestamp(created, UTC), tags))
    runs.sort(reverse=True)
    for _ in range(40):
        since, until = sorted(chance.choice(runs)[1] for _ in range(2))
        given = {"since": since, "until": until, "before": chance.choice(runs)[0], "tags": {"third": "1"}, "limit": 7}
        query = Query(**{"limit": None} | {name: value for name, value in given.items() if chance.random() < 0.4})
        wanted = [
            run_id
            for run_id, created, tags in runs
            if (query.since or created) <= created
            and (not query.until or created < query.until)
            and run_id < (query.before or "z")
            and query.tags in ({}, tags)
        ]
        assert [line["id"] for line in archive.runs(query)] == wanted[: query.limit], query


def test_words_are_whole_in_any_order_and_only_so_many_count(archive, made, monkeypatch):
    monkeypatch.setattr("unspool.archives.postgres.terms.MAX_WORDS", 200)
    run = saying(made, "Die Straße\nist naß: order_id '; -- 東京都 " + " ".join(f"w{n}" for n in range(300)))
    archive.upload(run.path)
    for text in ("STRASSE die", "ist", "order", "'; id --", "東京", "w20"):
        assert found(archive.runs, text=text) == [run.id], text
    for text in ("stras", "die das", "%", "\x00\ud800", "w299"):
        assert found(archive.runs, text=text) == [], text
    assert found(archive.runs, before="\x00") == found(archive.runs, prefix="é") == []
    with pytest.raises(UnspoolError, match="32 different words"):
        archive.runs(Query(text=" ".join(map(str, range(40)))))


def test_nothing_of_an_encrypted_run_reaches_the_database(backend, archive, store, made, sql, tmp_path, monkeypatch):
    monkeypatch.setenv("UNSPOOL_PRIVATE_KEY", (pair := Pair()).private)
    (tmp_path / "unspool.toml").write_text('retention = { full = "1d", redacted = "100y" }')
    secret = saying(made, "wombat", name="numbat", tags={"user": "bilby"})
    with RunFile(secret.path) as file:
        reprotect.encrypt(file, pair.protection)
    change_tags(Store(made), secret.id, {"later": "potoroo"})
    archive.upload(secret.path, stored_notes(Store(made), secret.id))
    archive.upload(saying(made, "quokka", name="dunnart").path)
    assert len(archive.prune(dry_run=False)["runs"]) == 2
    while backend.catch_up():
        pass
    dump = services()[0].run("pg_dump", store["UNSPOOL_STORE"])
    assert traces_of(["wombat", "numbat", "bilby", "potoroo", "dunnart"], dump) == ["dunnart"]

    from unspool.archives.postgres.terms import Terms

    terms = {word: Terms("shop").one("word", word) for word in ("wombat", "numbat", "quokka")}
    assert [word for word, term in terms.items() if b"%d" % term in dump] == ["quokka"]
    assert found(archive.redacted_runs, status="locked") == [secret.id]
    assert sql(f"SELECT DISTINCT cardinality(terms) FROM lines WHERE id = '{secret.id}' AND is_copy") == [(16,)]


def test_copies_follow_the_rules_and_the_notes_and_pass_a_bad_run(backend, archive, made, tmp_path):
    def caught_up(**query):
        while backend.catch_up():
            pass
        return found(archive.redacted_runs, **query)

    with recording(made) as long:
        for _ in range(51):
            long.call("tick", {}, None)
    good, bad = saying(made, "Member QK-123456 asks."), saying(made, "Member QK-654321 asks.", name="bad")
    for run in (long, good, bad):
        archive.upload(run.path)
    (tmp_path / f"bucket/projects/shop/runs/{bad.id}/1.spool").write_bytes(b"rot")
    assert (found(archive.redacted_runs), archive.runs(Query())[-1]["examined"]) == ([], False)
    assert (caught_up(), caught_up(name="bad"), caught_up(text="123456")) == ([bad.id, good.id, long.id], [], [good.id])
    assert archive.runs(Query())[-1]["examined"]

    archive.add_notes(good.id, [{"type": "tags", "at": 1.0, "tags": {"stage": "seen"}}])
    assert caught_up(tags={"stage": "seen"}) == [good.id]
    (tmp_path / "unspool.toml").write_text("[redaction.patterns]\nmember = 'QK-\\d+'")
    assert found(archive.redacted_runs, text="123456") == []
    assert (caught_up(text="123456"), caught_up(text="asks")) == ([], [good.id])
    assert backend.archive("other", OPERATOR).redacted_runs(Query(text="asks")) == []
