from builders import fork_of, run_command
from support.ageing import aged
from unspool.store.access_log import read_log
from unspool.store.folder import Store


def test_a_hold_stops_delete_until_it_is_released(tmp_path):
    run, free = aged(tmp_path, 1), aged(tmp_path, 1)
    fork = aged(tmp_path, 0, fork=fork_of(run, 1))
    assert "covers 2 runs" in run_command(tmp_path, "hold", run.id, "--reason", "case \x1b[2J7").err
    run_command(tmp_path, "delete", free.id, fork.id).assert_refused("legal hold h1")
    assert free.path.exists()
    assert "h1  case \\x1b[2J7  (placed " in run_command(tmp_path, "hold", "--on", fork.id).out
    assert run_command(tmp_path, "hold", "--on", free.id, "--json").json == []

    assert run_command(tmp_path, "hold", "--release", "h1", "--json").json["released"]
    assert run_command(tmp_path, "hold", "--json").json == []
    assert ", released " in run_command(tmp_path, "hold", "--all").out
    assert run_command(tmp_path, "delete", fork.id).status == 0
    logged = [(entry["action"], entry["runs"]) for entry in read_log(Store(tmp_path)).entries]
    assert logged == [("hold", [run.id]), ("release", [run.id]), ("delete", [fork.id])]


def test_a_run_whose_tags_cannot_be_read_may_be_held_by_tag(tmp_path):
    run = aged(tmp_path, 1, tags={"user": "u_81"})
    run_command(tmp_path, "hold", "--tag", "user=u_81", "--reason", "case 7")
    run.path.write_bytes(b"junk")
    run_command(tmp_path, "delete", run.id).assert_refused("h1", "cannot be read")
    assert "u_81" not in (tmp_path / "access" / "log.jsonl").read_text()


def test_bad_use(tmp_path):
    store, outside = tmp_path / "store", aged(tmp_path / "other", 1)
    run = aged(store, 1)
    for arguments, words in [
        ([run.id], "needs a reason"),
        (["--reason", "x"], "something to cover"),
        (["nightly", "--reason", "x"], "no run"),
        ([outside.path, "--reason", "x"], "not in the store"),
        (["--tag", "=x", "--reason", "x"], "not a tag"),
        (["--tag", "user=a", "--tag", "user=b", "--reason", "x"], "a hold for each"),
        ([run.id, "--release", "h1"], "one at a time"),
        (["--release", "h1"], "no hold"),
    ]:
        run_command(store, "hold", *arguments).assert_refused(words)
    assert run_command(store, "hold", "--all", "--json").json == []
    run_command(store, "hold", run.id, "--reason", "x")
    run_command(store, "hold", "--release", "h1")
    run_command(store, "hold", "--release", "h1").assert_refused("released already")
