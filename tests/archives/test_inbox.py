import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.spans import otlp, tool_loop
from support.team import OPERATOR, backend_on, postgres_store
from unspool.archives.inbox import MAX_TRACE, PATIENCE, Piece, inbox_of
from unspool.server.problems import RefusedError
from unspool.server.team.monitoring import Meters
from unspool.server.team.otlp import receiver as receiving
from unspool.server.team.otlp.decoding import JSON, spans_in
from unspool.server.team.otlp.receiver import Receiver
from unspool.store.archive import Query

HOUR = 3600


@pytest.fixture(scope="module", params=["folder", "postgres"])
def unserved(request, tmp_path_factory):
    """A server's chore would take the traces."""
    with backend_on(postgres_store() if request.param == "postgres" else tmp_path_factory.mktemp("store")) as backend:
        yield backend


@pytest.fixture
def inbox(unserved):
    with (inbox := inbox_of(unserved))._transaction() as (execute, _):
        execute("DELETE FROM inbox", {})
    return inbox


def piece(trace, data=b"spans", has_root=False, size=5):
    return Piece(trace, has_root, size, data)


def age(inbox, seconds):
    with inbox._transaction() as (execute, _):
        execute("UPDATE inbox SET arrived = arrived - :by", {"by": seconds})


def test_a_trace_is_closed_when_it_is_quiet_and_later_without_its_root(inbox):
    def closed():
        return [batch.trace for batch in inbox.borrow(quiet=HOUR, lease=100 * HOUR)]

    inbox.add("shop", [piece("whole", has_root=True), piece("at work"), piece("huge", size=MAX_TRACE + 1)])
    assert closed() == ["huge"]
    age(inbox, HOUR)
    assert closed() == ["whole"]
    age(inbox, (PATIENCE - 1) * HOUR)
    assert closed() == ["at work"]


def test_a_new_piece_keeps_its_trace_open(inbox):
    inbox.add("shop", [piece("a", has_root=True)])
    age(inbox, HOUR)
    inbox.add("shop", [piece("a")])
    assert inbox.borrow(quiet=HOUR, lease=HOUR) == []


def test_a_batch_comes_up_again_unchanged_until_it_is_removed(inbox):
    inbox.add("shop", [piece("a", b"\0one")])
    inbox.add("shop", [piece("a", b"two")])
    [batch] = inbox.borrow(quiet=0, lease=0)
    inbox.add("shop", [piece("a", b"late")])
    inbox.add("other", [piece("a", b"apart")])
    late, apart, again = inbox.borrow(quiet=0, lease=HOUR)
    assert (again, inbox.read(again)) == (batch, [b"\0one", b"two"])
    inbox.remove(batch)
    assert [inbox.read(each) for each in (batch, late, apart)] == [[], [b"late"], [b"apart"]]
    assert inbox.borrow(quiet=0, lease=HOUR) == []


def test_copies_that_ask_at_once_get_whole_and_different_batches(inbox):
    inbox.add("shop", [piece(str(number % 50)) for number in range(100)])
    with ThreadPoolExecutor(4) as pool:
        lent = [batch for some in pool.map(lambda _: inbox.borrow(quiet=0, lease=HOUR), range(4)) for batch in some]
    assert sorted(int(batch.trace) for batch in lent) == list(range(50))


def test_spans_that_two_copies_took_become_one_run(unserved, inbox, tmp_path):
    one, other = (Receiver(unserved, tmp_path, 0, Meters()) for _ in range(2))
    spans, _ = spans_in(json.dumps(otlp(*tool_loop())).encode(), JSON)
    for _ in range(2):
        one.take("shop", spans[2:], 0)
        other.take("shop", spans[:2], 0)
        assert (one.make_runs(), other.make_runs()) == (True, False)
    assert [run["step_count"] for run in unserved.archive("shop", OPERATOR).runs(Query())] == [3]


def test_a_project_whose_inbox_is_full_is_told_to_wait(unserved, inbox, tmp_path, monkeypatch):
    monkeypatch.setattr(receiving, "MAX_WAITING", 100)
    spans, _ = spans_in(json.dumps(otlp(*tool_loop())).encode(), JSON)
    one, other = (Receiver(unserved, tmp_path, 0, Meters()) for _ in range(2))
    one.take("full", spans, 0)
    for copy in (one, other):
        with pytest.raises(RefusedError) as refused:
            copy.take("full", spans, 0)
        assert refused.value.status == 429
    one.take("another", spans, 0)
    inbox.remove(*inbox.borrow(0, HOUR))
    monkeypatch.setattr(receiving, "_MEASURED_EVERY", 0)
    one.take("full", spans, 0)
    assert inbox.waiting("full") > 100
