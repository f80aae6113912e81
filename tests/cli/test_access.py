import pytest

from builders import run_command, support_run
from unspool.store.access_log import log_access, log_path
from unspool.store.folder import Store


@pytest.fixture
def run(tmp_path):
    run = support_run(tmp_path, name="refund")
    log_access(Store(tmp_path), "export", [run.id], format="\x1b[2Jjson")
    log_access(Store(tmp_path), "delete", ["zgone12345"])
    log_access(Store(tmp_path), "hold", [run.id])
    return run


@pytest.mark.parametrize(
    ("filters", "numbers"),
    [
        ([], [1, 2, 3]),
        (["refund"], [1, 3]),
        (["zgone"], [2]),
        (["--action", "hold", "--action", "delete"], [2, 3]),
        (["--since", "1h"], [1, 2, 3]),
        (["--since", "2999-01-01"], []),
        (["--until", "1h"], []),
    ],
)
def test_filters(filters, numbers, run, tmp_path):
    result = run_command(tmp_path, "access", *filters, "--json")
    assert (result.status, [entry["number"] for entry in result.json["entries"]]) == (0, numbers)


def test_the_table(run, tmp_path):
    line = run_command(tmp_path, "access").out.splitlines()[1]
    assert line.split()[-3:] == ["export", run.id, "format=\\x1b[2Jjson"]
    assert "is empty" in run_command(tmp_path / "absent", "access").err


def test_a_broken_chain_exits_1_whatever_is_listed(run, tmp_path):
    path = log_path(Store(tmp_path))
    path.write_text(path.read_text().replace("zgone12345", "another"))
    result = run_command(tmp_path, "access", "--action", "hold")
    assert (result.status, "entry 2 (line 2) was changed" in result.err) == (1, True)


def test_only_an_earlier_head_shows_a_log_that_was_cut_back(run, tmp_path):
    path, head = log_path(Store(tmp_path)), run_command(tmp_path, "access", "--json").json["head"]
    log_access(Store(tmp_path), "release", [run.id])
    assert run_command(tmp_path, "access", "--head", head).status == 0
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:2]))
    assert [run_command(tmp_path, "access", *options).status for options in ([], ["--head", head])] == [0, 1]


def test_refusals(run, tmp_path):
    run_command(tmp_path, "access", "--action", "exports").assert_refused("did you mean 'export'")
    run_command(tmp_path, "access", "--since", "soon").assert_refused("not a time")
    run_command(tmp_path, "access", "nightly").assert_refused("no run")
