import shutil

from builders import recording, run_command, support_run


def everything_in(folder):
    return b"".join(path.name.encode() + path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_nothing_of_a_deleted_run_is_left(tmp_path):
    gone, kept = support_run(tmp_path, name="customer-zebra"), support_run(tmp_path)
    run_command(tmp_path, "tag", gone.id, "who=zebra")
    run_command(tmp_path, "runs")
    gone.path.with_name(gone.path.name + ".rewriting").write_bytes(b"zebra")
    (tmp_path / "running" / gone.id).touch()
    assert b"zebra" in (tmp_path / "catalog.sqlite").read_bytes()

    assert run_command(tmp_path, "delete", "customer-zebra", gone.id, "--json").json == {"deleted": [gone.id]}
    assert b"zebra" not in everything_in(tmp_path)
    assert gone.id in (tmp_path / "access" / "log.jsonl").read_text()
    shutil.rmtree(tmp_path / "access")
    assert gone.id.encode() not in everything_in(tmp_path)
    assert run_command(tmp_path, "runs", "--ids").out.split() == [kept.id]


def test_a_thousand_at_once(tmp_path):
    with recording(tmp_path) as run:
        pass
    for number in range(999):
        shutil.copy(run.path, run.path.with_stem(f"copy{number}"))
    ids = run_command(tmp_path, "runs", "--all", "--ids").out.split()
    assert "deleted 1,000 runs" in run_command(tmp_path, "delete", *ids).err
    assert run_command(tmp_path, "runs", "--json").json == []


def test_a_damaged_run_can_be_deleted(tmp_path):
    run = support_run(tmp_path)
    run.path.write_bytes(b"junk")
    assert run_command(tmp_path, "delete", run.id).status == 0
    assert not run.path.exists()


def test_one_refusal_keeps_them_all(tmp_path):
    store, outside = tmp_path / "store", support_run(tmp_path / "other")
    done = support_run(store)
    with recording(store) as running:
        run_command(store, "delete", done.id, running.id).assert_refused("still being recorded")
    run_command(store, "delete", done.id, "nightly").assert_refused("no run")
    run_command(store, "delete", done.id, outside.path).assert_refused("not in the store")
    assert [run.path.exists() for run in (done, running, outside)] == [True] * 3


def test_a_link_in_the_store_goes_and_its_target_stays(tmp_path):
    outside, link = support_run(tmp_path / "other"), support_run(tmp_path / "store").path.with_stem("link")
    link.symlink_to(outside.path)
    assert run_command(tmp_path / "store", "delete", "link").status == 0
    assert (link.is_symlink(), outside.path.exists()) == (False, True)
