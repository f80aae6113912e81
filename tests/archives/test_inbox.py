from concurrent.futures import ThreadPoolExecutor

import pytest

from unspool.archives.backend import open_backend
from unspool.archives.inbox import MAX_TRACE, PATIENCE, Piece, inbox_of

HOUR = 3600


@pytest.fixture
def inbox(tmp_path):
    with open_backend(tmp_path / "store") as backend:
        yield inbox_of(backend)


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
