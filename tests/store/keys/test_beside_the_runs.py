"""What an encrypted run must not give away to the files and listings around it."""

import json

import pytest

from builders import fork_of, recording, run_command
from support.keys import Pair
from unspool.model.errors import UnspoolError
from unspool.store import reprotect
from unspool.store.folder import Store
from unspool.store.keys.keyring import holding
from unspool.store.keys.policy import project_policy
from unspool.store.reader import RunFile
from unspool.store.results import keep_result, kept_results


@pytest.fixture
def family(tmp_path, monkeypatch):
    """A run in the clear, and a locked branch of it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    with recording(tmp_path / "store") as parent:
        parent.print("one")
    with recording(tmp_path / "store", fork=fork_of(parent, 1)) as branch:
        branch.print("two")
    with RunFile(branch.path) as file, holding(Pair().protection) as envelope:
        reprotect.encrypt(file, envelope)
    return parent, branch


def test_a_locked_branch_is_listed_with_its_parent_and_no_step(family, tmp_path):
    assert f"branch of {family[0].id}\n" in run_command(tmp_path / "store", "runs").out


@pytest.mark.parametrize("is_by_path", [False, True])
def test_a_kept_result_has_no_words_about_an_encrypted_run(family, tmp_path, is_by_path):
    clear, locked = family[0].id, str(family[1].path) if is_by_path else family[1].id
    result = {"created": "today", "unreplayable": {locked: "private error"}, "warnings": [f"{locked} is private"]}
    result["divergences"] = [{"run": clear, "summary": "GET /open"}, {"run": locked, "summary": "GET /private"}]
    result["gaps"] = {"private.test": f"not captured in {locked}", "open.test": f"not captured in {clear}"}
    keep_result(store := Store(tmp_path / "store"), "metrics", result)
    (kept,) = kept_results(store, "metrics")
    assert [json.dumps(each).count("private") for each in (result, kept)] == [4, 0]
    assert (kept["divergences"][0]["summary"], list(kept["gaps"])) == ("GET /open", ["open.test"])


@pytest.mark.parametrize(
    ("heading", "own_file", "way_out"),
    [("[encryption]", None, r"head them \[tool.unspool"), ("[tool.unspool.encryption]", "[signing]", "move them")],
)
def test_keys_where_no_setting_is_read_are_refused(tmp_path, heading, own_file, way_out):
    if own_file:
        (tmp_path / "unspool.toml").write_text(own_file)
    (tmp_path / "pyproject.toml").write_text(f'{heading}\npublic_keys = ["{Pair().public}"]')
    with pytest.raises(UnspoolError, match=way_out):
        project_policy(tmp_path)
    (tmp_path / "pyproject.toml").write_text(f'{heading}\n# public_keys = ["{Pair().public}"]')
    assert project_policy(tmp_path).for_run({}) is None
