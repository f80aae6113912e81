"""What of a project gets to a worker. None of this needs Dask."""

import io
import stat
import zipfile

import pytest

from support.keys import Pair
from unspool import UnspoolError
from unspool.experiments.checkout import git
from unspool.experiments.cluster import packing
from unspool.experiments.cluster.commits import add_commit, pack_commit, start_repository
from unspool.experiments.cluster.messages import Wants
from unspool.experiments.cluster.mirror import Mirror
from unspool.experiments.cluster.wanting import supplies_for

SECRETS = {".env": "KEY=1", "app/.env.local": "KEY=2", "app/team.txt": Pair().private, "tls/host.key": "3"}
BULK = {"env/pyvenv.cfg": "", "env/lib/x.py": "", "kept/notes/a.jsonl": "", "tests/cases/a/run.spool": ""}


def write(world, files):
    for name, text in files.items():
        world.write(text, name)


def names_under(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def mirror(world):
    (world.root / "worker").mkdir()
    return Mirror(world.root / "worker")


@pytest.mark.parametrize("in_git", [True, False])
def test_todays_code_arrives_without_secrets_stores_or_environments(world, mirror, in_git):
    write(world, {"agent.py": "old", "gone.py": "", "run.sh": "", **SECRETS, **BULK})
    (world.project / "run.sh").chmod(0o755)
    (world.project / "outside").symlink_to(world.ledger)
    (world.project / "disguised").symlink_to(".env")
    if in_git:
        world.commit()
        write(world, {".gitignore": "*.log\n.gitignore\n", "ignored.log": ""})
    write(world, {"agent.py": "edited", "app/new.py": "KIND = '-----BEGIN PRIVATE KEY-----'"})
    (world.project / "gone.py").unlink()

    packed = packing.pack([world.project], [world.project / "kept"])
    mirror.unpack(packed)
    copy = mirror.of(world.project)
    assert names_under(copy) == [".gitignore"] * in_git + ["agent.py", "app/new.py", "kit.py", "run.sh"]
    assert (copy / "agent.py").read_text() == "edited"
    assert (copy / "run.sh").stat().st_mode & stat.S_IXUSR
    (world.project / "kit.py").touch()
    assert packing.pack([world.project], [world.project / "kept"]) == packed


def test_a_project_over_the_limit_is_refused_with_its_largest_file(world, monkeypatch):
    monkeypatch.setattr(packing, "MAX_SIZE", 1 << 20)
    (world.project / "weights.bin").write_bytes(bytes(2 << 20))
    with pytest.raises(UnspoolError, match=r"over the limit of 1; .*weights\.bin \(2 MiB\)"):
        packing.pack([world.project], [])


def test_a_recorded_commit_arrives_without_its_secrets_or_other_projects(world, mirror):
    write(world, {"app/agent.py": "then", "other/big.py": "elsewhere", **SECRETS})
    commit = world.commit()
    start_repository(top := mirror.of(world.project))
    add_commit(top, pack_commit(world.project / "app", commit))
    (top / "app").mkdir()
    assert zipfile.ZipFile(io.BytesIO(git(top / "app", "archive", "--format=zip", commit))).namelist() == ["agent.py"]
    held = git(top, "cat-file", "--batch-all-objects", "--batch")
    assert [text for text in (b"then", b"KEY=", b"PRIVATE", b"elsewhere") if text in held] == [b"then"]


def test_a_run_cannot_ask_for_a_secret_or_for_a_file_outside(world):
    write(world, SECRETS)
    outside = [str(world.ledger), f"{world.project}/../ledger"]
    assert supplies_for(Wants(outside, None), [world.project], None).files == {}
    with pytest.raises(UnspoolError, match="may hold credentials"):
        supplies_for(Wants([str(world.project / ".env")], None), [world.project], None)


@pytest.mark.parametrize(("name", "mode"), [("../../escaped", stat.S_IFREG), ("link", stat.S_IFLNK)])
def test_nothing_is_unpacked_outside_the_mirror(mirror, name, mode):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        (entry := zipfile.ZipInfo(name)).external_attr = mode << 16
        archive.writestr(entry, "../..")
    with pytest.raises(UnspoolError, match="leads out of"):
        mirror.unpack(packed.getvalue())


def test_the_projects_own_packages_come_before_a_workers_installed_copy(world):
    write(world, {"pyproject.toml": "", "src/shop/__init__.py": ""})
    assert packing.import_folders(world.project) == [str(world.project / "src"), str(world.project)]
