from types import SimpleNamespace

import pytest

from builders import RunBuilder, chat_answer, flip, fork_of, recording, run_command, support_run
from unspool import api, delete
from unspool.analysis.branches import children_of
from unspool.store.folder import Store
from unspool.store.reader import RunFile


@pytest.fixture
def family(tmp_path):
    root = support_run(tmp_path, name="incident")
    with recording(tmp_path, name="fix", fork=fork_of(root, 2, "system prompt", "model large")) as fix:
        fix.next_steps(origin="recorded", source=1).model(chat_answer("One."))
        fix.next_steps().model(chat_answer("Two."))
        fix.print("Refunded once.")
    stranger = support_run(tmp_path)
    with recording(tmp_path, None, fork=fork_of(root, "2.1", "result")) as stopped:
        stopped.add("exit", at=1, status=1, fault="refund needs --tool refund=live")
    with recording(tmp_path, 1, {"type": "KeyError", "message": "7"}, fork=fork_of(fix, 3, kind="resume")) as resumed:
        pass
    return SimpleNamespace(root=root.id, fix=fix.id, stopped=stopped.id, resumed=resumed.id, stranger=stranger.id)


def outline(branch):
    keys = "id", "status", "forked_at", "changes", "ending"
    return *(branch[key] for key in keys), [outline(child) for child in branch["branches"]]


def test_every_member_gives_the_whole_tree(tmp_path, family):
    resumed = family.resumed, "failed", 3, ["resumed"], "KeyError: 7", []
    fix = family.fix, "ok", 2, ["system prompt", "model large"], "Refunded once.", [resumed]
    stopped = family.stopped, "incomplete", "2.1", ["result"], "refund needs --tool refund=live", []
    for member in ("incident", family.resumed, family.stopped):
        tree = outline(run_command(tmp_path, "branches", member, "--json").json)
        assert tree == (family.root, "ok", None, [], "It has shipped.", [fix, stopped])
    assert children_of(Store(tmp_path), family.root) == [family.fix, family.stopped]


def test_the_drawing(tmp_path, family):
    lines = run_command(tmp_path, "branches", "fix").out.splitlines()[1:]
    starts = f"{family.root} incident", f"├─ {family.fix} fix *", f"│  └─ {family.resumed}", f"└─ {family.stopped}"
    assert [line[: len(start)] for line, start in zip(lines, starts, strict=True)] == list(starts)
    assert "has no branches" in run_command(tmp_path, "branches", family.stranger).err


def test_a_deleted_parent_still_joins_its_branches(tmp_path, family):
    delete("incident", store=tmp_path)
    tree = api.branches(family.resumed, store=tmp_path)
    assert (tree.id, tree.status, len(tree.branches)) == (family.root, "deleted", 2)


def test_a_damaged_member_is_shown_as_such(tmp_path, family):
    path = Store(tmp_path).path_of(family.root)
    flip(path, 30)
    assert api.branches("fix", store=tmp_path).status == "damaged"


def test_runs_outside_the_family_are_not_loaded(tmp_path, family, monkeypatch):
    loaded, load = [], RunFile.load
    monkeypatch.setattr(RunFile, "load", lambda file: loaded.append(file.header()["id"]) or load(file))
    api.branches(family.stranger, store=tmp_path)
    assert loaded == [family.stranger]


def test_parents_that_go_round_in_a_circle(tmp_path):
    for name, parent in ("ab", "ba"):
        run = RunBuilder(Store(tmp_path).folder("runs") / f"{name}.spool", name, fork={"parent": parent, "at": "1"})
        run.finish()
        run.writer.close()
    tree = api.branches("a", store=tmp_path)
    assert (tree.id, [(each.id, each.branches) for each in tree.branches]) == ("b", [("a", [])])


def test_show_and_runs_say_what_a_branch_is(tmp_path, family):
    lineage = f"of {family.root} at step 2: system prompt, model large"
    shown = run_command(tmp_path, "show", "fix").out
    for words in (lineage, "recorded  model small One.", "live      model small Two."):
        assert words in shown
    assert f"branch of {family.root} at step 2" in run_command(tmp_path, "runs").out
    listed = {each["id"]: (each["parent"], each["forked_at"]) for each in run_command(tmp_path, "runs", "--json").json}
    assert (listed[family.fix], listed[family.root]) == ((family.root, 2), (None, None))
