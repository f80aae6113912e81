"""What a repeated copy transfers."""

from unittest import mock

from builders import recording, support_run
from support.team import OPERATOR
from unspool.archives.copying import copy_runs
from unspool.archives.folder import FolderArchive
from unspool.store.archive import LogQuery, Query
from unspool.store.folder import Store


def test_only_what_has_changed_on_either_side_is_sent_again(archive, tmp_path, monkeypatch):
    monkeypatch.setenv("UNSPOOL_SPOOL", str(tmp_path / "state"))
    source = FolderArchive(Store(tmp_path / "made"), OPERATOR)
    _, tagged, deleted = (support_run(tmp_path / "made").id for _ in range(3))
    assert copy_runs(source, archive, Query()).copied == 3
    source.add_notes(tagged, [{"type": "tags", "at": 1.0, "tags": {"later": "yes"}}])
    archive.delete([deleted])
    with mock.patch.object(source, "download", wraps=source.download) as download:
        again = copy_runs(source, archive, Query())
    assert sorted(call.args[0] for call in download.call_args_list) == sorted([tagged, deleted])
    assert (again.copied, again.already_there, len(archive.runs(Query(tags={"later": "yes"})))) == (1, 2, 1)
    assert archive.access(LogQuery(actions=["reveal"]))["entries"] == []


def test_sending_the_original_again_brings_no_redacted_note_back(team, backend, project, tmp_path):
    (tmp_path / "unspool.toml").write_text('retention = { full = "0d", redacted = "forever" }')
    archive, notes = backend.archive(project, OPERATOR), [{"type": "tags", "at": 1.0, "tags": {"by": "zoe@mail.org"}}]
    with recording(tmp_path / "made") as run:
        pass
    archive.upload(run.path, notes)
    assert len(archive.prune(dry_run=False)["runs"]) == 1
    assert not archive.upload(run.path, notes)
    assert "zoe@" not in str(kept := archive.download(run.id, tmp_path / "back"))
    assert team.archive("recorder", f"{project}-copy").upload(tmp_path / "back", kept)
