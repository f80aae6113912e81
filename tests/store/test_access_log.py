import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from unspool.store import access_log
from unspool.store.access_log import current_user, log_access, log_path, read_log
from unspool.store.folder import Store


@pytest.fixture
def store(tmp_path):
    for run_id in "abcd":
        assert log_access(Store(tmp_path), "export", [run_id])
    return Store(tmp_path)


def rehashed(line):
    entry = json.loads(line) | {"user": "somebody else"}
    return json.dumps(entry | {"hash": access_log._hash(entry)}).encode()


@pytest.mark.parametrize(
    ("edit", "problem"),
    [
        (lambda a, b, c, d: [a, b.replace(b"export", b"reveal"), c, d], "entry 2 (line 2) was changed"),
        (lambda a, b, c, d: [a, rehashed(b), c, d], "entry 3 (line 3) does not follow from the one before it"),
        (lambda a, b, c, d: [b, c, d], "entry 1 is missing before line 1"),
        (lambda a, b, c, d: [a, d], "entries 2 to 3 are missing before line 2"),
        (lambda a, b, c, d: [a, b[:40], c, d], "entry 2 is missing before line 3"),
        (lambda a, b, c, d: [a, c, b, d], "entry 2 (line 3) is out of order"),
        (lambda a, b, c, d: [a, b, c, d, b"[]"], "line 5 is not an entry"),
    ],
)
def test_an_edit_is_named(edit, problem, store):
    assert read_log(store).problems == []
    log_path(store).write_bytes(b"\n".join(edit(*log_path(store).read_bytes().splitlines())))
    assert problem in read_log(store).problems


def test_the_chain_goes_on_after_a_crash_and_a_long_entry(store):
    log_access(store, "delete", [str(number) for number in range(2000)])
    with log_path(store).open("ab") as file:
        file.write(b'{"number":6,"ti')
    log_access(store, "hold", ["e"])
    log = read_log(store)
    assert (log.problems, log.torn, log.entries[-1]["number"]) == ([], 1, 6)


def test_writers_take_turns(store):
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda number: log_access(store, "reveal", [str(number)]), range(40)))
    log = read_log(store)
    assert (log.problems, len(log.entries)) == ([], 44)


def test_the_user_is_not_taken_from_the_environment(monkeypatch):
    for name in ("USER", "LOGNAME"):
        monkeypatch.setenv(name, "somebody else")
    assert current_user() != "somebody else"


def test_a_log_that_cannot_be_written_stops_nothing(tmp_path, capsys):
    assert not log_access(Store(tmp_path / "absent"), "export", ["a"])
    assert not (tmp_path / "absent").exists()
    (tmp_path / "access").touch()
    assert [log_access(Store(tmp_path), "export", ["a"]) for _ in range(2)] == [False, False]
    assert capsys.readouterr().err.count("is not in the access log") == 1
