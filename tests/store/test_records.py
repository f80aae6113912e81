import threading

from unspool.store import records
from unspool.store.files import rewrite


def test_a_record_waits_for_a_rewrite_and_is_not_lost(tmp_path, monkeypatch):
    path, waiting, rewritten = tmp_path / "notes.jsonl", threading.Event(), threading.Event()
    monkeypatch.setattr(records.time, "sleep", lambda _: waiting.set() or rewritten.wait(60))
    writer = threading.Thread(target=records.add_record, args=(path, "tags", {"n": 2}))
    with records.frozen(tmp_path):
        writer.start()
        assert waiting.wait(60)
        rewrite(path, b'{"type": "tags", "n": 1}\n')
    rewritten.set()
    writer.join()
    assert [each["n"] for each in records.records(path, "tags")] == [1, 2]


def test_a_rewrite_that_never_ends_stops_no_writer(tmp_path, monkeypatch):
    path = tmp_path / "notes.jsonl"
    monkeypatch.setattr(records, "_PAUSE", 0)
    with records.frozen(tmp_path):
        (writer := threading.Thread(target=records.add_record, args=(path, "tags", {}))).start()
        writer.join()
    assert len(list(records.records(path, "tags"))) == 1
