from builders import flip, run_command, support_run


def test_it_counts_the_runs_and_names_the_damaged(tmp_path, monkeypatch):
    monkeypatch.setattr("unspool.cli.progress._BETWEEN_LOG_LINES", 0)
    runs = [support_run(tmp_path) for _ in range(3)]
    done = run_command(tmp_path, "reindex")
    assert (done.status, "read 2 runs so far" in done.err, "indexed 3 runs" in done.err) == (0, True, True)
    flip(runs[0].path, 700)
    done = run_command(tmp_path, "reindex", "--json")
    assert (done.status, done.json["runs"], list(done.json["problems"])) == (1, 2, [str(runs[0].path)])
