"""What the server keeps of notes and results, and what it gives back of them."""

import itertools
import json

import pytest

from builders import recording, support_run
from support.team import team_on
from unspool.model.errors import UnspoolError
from unspool.store.archive import Query
from unspool.store.holds import ORIGINAL_TAGS

CREATED = {"created": "2026-03-01T00:00:00+00:00"}
DEEP = json.loads("[" * 500 + "]" * 500)
_numbers = itertools.count()


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    with team_on(tmp_path_factory.mktemp("team") / "store") as team:
        yield team


@pytest.fixture
def project():
    return f"project-{next(_numbers)}"


def test_a_note_of_a_strange_shape_is_refused_by_both_routes(team, project, tmp_path):
    archive, run = team.archive("engineer", project), support_run(tmp_path)
    archive.upload(run.path)
    strange = [{"type": "tags", "tags": tags} for tags in ("abc", [[1]], {"a": {"b": 1}})]
    strange += [{"type": "incident"} | more for more in ({"encrypted": "abc"}, {"at": "noon"}, {"evidence": DEEP})]
    for note in strange:
        with pytest.raises(UnspoolError, match="note 1 is"):
            archive.add_notes(run.id, [note])
        with pytest.raises(UnspoolError, match="note 1 is"):
            archive.upload(run.path, [note])
    archive.upload(run.path, [newer := {"type": "from_a_newer_version", "at": 1, "list": [{}]}])
    assert archive.download(run.id, tmp_path / "back") == [newer]


def test_a_second_upload_cannot_change_what_holds_and_erasure_go_by(team, project, tmp_path):
    with recording(tmp_path, tags={"scope": "clinic"}) as run:
        pass
    recorder, first = team.archive("recorder", project), {"type": ORIGINAL_TAGS, "tags": {"user": "f1"}}
    recorder.upload(run.path, [first])
    recorder.upload(run.path, [{"type": ORIGINAL_TAGS, "tags": {}}, {"type": "redacted", "original": "00"}])
    assert [note["tags"] for note in team.archive("admin", project).download(run.id, tmp_path / "back")] == [
        first["tags"]
    ]


def test_a_run_can_be_fetched_however_many_notes_it_gathers(team, project, tmp_path):
    archive, run = team.archive("engineer", project), support_run(tmp_path)
    archive.upload(run.path)
    archive.add_notes(run.id, notes := [{"type": "incident", "at": 1.0, "cause": "long " * 300_000}])
    assert archive.download(run.id, tmp_path / "back") == notes


def test_a_result_of_a_strange_shape_is_refused(team, project):
    archive = team.archive("engineer", project)
    for strange in ({"more": DEEP}, {"warnings": "abc"}, {"divergences": [{}]}, {"replayed": "3"}, {"created": 5}):
        with pytest.raises(UnspoolError, match="that is no result"):
            archive.keep_result("metrics", CREATED | strange)
    assert archive.results("metrics") == []


@pytest.mark.parametrize("role", ["viewer", "engineer"])
def test_a_result_names_no_run_in_another_scope(team, project, tmp_path, role):
    with recording(tmp_path, tags={"scope": "clinic"}) as scoped:
        pass
    admin = team.archive("admin", project)
    for run in (scoped, support_run(tmp_path)):
        admin.upload(run.path)
    ids = [line["id"] for line in admin.runs(Query())]
    named = {"divergences": [{"run": each, "summary": ""} for each in ids], "scores": dict.fromkeys(ids, (1, 0))}
    admin.keep_result("canary", CREATED | named | dict.fromkeys(("unreplayable", "branches"), dict.fromkeys(ids, "x")))
    admin.keep_result("metrics", CREATED | {"nondeterministic": dict.fromkeys(ids, ("1",))})
    for scopes, count in (([], 0), (["clinic"], 5)):
        reader = team.archive(role, project, scopes)
        said = json.dumps(reader.results("canary") + reader.results("metrics"))
        assert {each: said.count(each) for each in ids} == dict.fromkeys(ids, 5) | {scoped.id: count}
