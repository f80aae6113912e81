import pytest

import unspool
from builders import recording
from support.personal import found_in
from unspool.analysis.redaction.statements import by_column


@pytest.mark.parametrize(
    ("statement", "parameters", "records"),
    [
        ('INSERT INTO p (id, "dob", n) VALUES (now(), ?, lower(?))', [1, 2], [{"dob": 1}, {"n": 2}]),
        ("insert into p (a, b) values (%s, 'O''Hara'), (%s, 3)", [1, 2], [{"b": "O'Hara"}, {"a": 1}, {"a": 2}]),
        ("insert into p (a) values ($2::text) on conflict (id) do update set b = $1", [1, 2], [{"a": 2}, {"b": 1}]),
        ("select * from p where p.a like :x and b in (%(y)s) -- c = :x", {"x": 1, "y": 2}, [{"a": 1}, {"b": 2}]),
        ("insert into p values (?, ?)", [1, 2], []),
        ("update p set a = ? where b = ?", [1], [{"a": 1}]),
    ],
)
def test_each_value_is_given_its_column(statement, parameters, records):
    assert list(by_column(statement, parameters, many=False)) == records


def test_a_name_that_is_only_written_to_a_database_is_replaced(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    request = {"statement": "insert into people (surname, plan) values (?, ?)", "many": True}
    with recording(tmp_path / "store") as run:
        run.access("query", "sqlite", request, [["Quenneville", "goldplan"], ["Vexmoor", "goldplan"]], None)
    unspool.export("latest", out := tmp_path / "out.spool", redact=True, store=tmp_path / "store")
    assert found_in(out.read_bytes(), ["Quenneville", "Vexmoor", "goldplan"]) == ["goldplan"]
