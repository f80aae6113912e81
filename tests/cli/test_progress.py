"""What a log gets. test_terminal.py has the line on a terminal."""

from unspool.cli.progress import progress
from unspool.model.progress import counting


def test_quick_work_says_nothing(capsys):
    with progress("pruning"):
        assert list(counting("ab", "redacting run")) == ["a", "b"]
    assert capsys.readouterr() == ("", "")


def test_counts_reach_the_log_only_during_the_block(capsys, monkeypatch):
    monkeypatch.setattr("unspool.cli.progress._BETWEEN_LOG_LINES", 0)
    with progress("pruning") as show:
        list(counting("ab", "redacting run"))
        show("reading \x1b[2J")
    list(counting("ab", "afterwards"))
    first, second, third = capsys.readouterr().err.splitlines()
    assert (first, second) == ("unspool: redacting run 1 of 2", "unspool: redacting run 2 of 2")
    assert "\x1b" not in third
