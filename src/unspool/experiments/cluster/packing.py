"""The client's code as it is now, in one archive. Its names are the client's absolute paths."""

from __future__ import annotations

import io
import os
import stat
import sys
import zipfile
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from unspool.experiments.checkout import git
from unspool.experiments.cluster.withheld import has_secret_name, holds_a_private_key
from unspool.model.errors import UnspoolError
from unspool.store.folder import SUFFIX

MAX_SIZE = 200 << 20  # the scheduler holds the archive in memory

_SETTINGS = ("unspool.toml", "pyproject.toml")
_NO_CODE = {"__pycache__", "node_modules", ".git", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".tox"}


def pack(projects: Sequence[Path], stores: Sequence[Path]) -> bytes:
    """The same files give the same bytes. Run files are left out, since each travels with its job."""
    files = {path: root for root in projects for path in _files(root, stores) if path.suffix != SUFFIX}
    files |= {root / name: root for root in projects for name in _SETTINGS if (root / name).is_file()}
    sizes = {path: path.lstat().st_size for path in files}
    if (total := sum(sizes.values())) > MAX_SIZE:
        largest = max(sizes, key=sizes.__getitem__)
        raise UnspoolError(
            f"the code for the cluster has {total >> 20} MiB, over the limit of {MAX_SIZE >> 20};"
            f" have git ignore what no replay needs, such as {largest} ({sizes[largest] >> 20} MiB)"
        )
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for path, root in sorted(files.items()):
            if path.is_symlink() and path.is_dir():
                if (target := path.resolve()).is_relative_to(root.resolve()):
                    _add(archive, path, stat.S_IFLNK, os.fsencode(os.path.relpath(target, path.parent.resolve())))
            elif path.resolve().is_relative_to(root.resolve()) and (content := sendable(path, root)) is not None:
                _add(archive, path, stat.S_IFREG | path.stat().st_mode & 0o777, content)
    return packed.getvalue()


def sendable(path: Path, root: Path) -> bytes | None:
    """The content of a file under `root`. None if it is no file, or may hold credentials."""
    if not path.is_file() or has_secret_name(path.relative_to(root)) or has_secret_name(Path(path.resolve().name)):
        return None
    if path.stat().st_size > MAX_SIZE:
        raise UnspoolError(f"{path} is over the limit of {MAX_SIZE >> 20} MiB for a cluster; leave out --cluster")
    return None if holds_a_private_key(content := path.read_bytes()) else content


def repository_of(project: Path) -> Path | None:
    return next((folder for folder in (project, *project.parents) if (folder / ".git").exists()), None)


def import_folders(project: Path) -> list[str]:
    """Where the project's own packages lie. Else a copy that is installed on a worker would be tested for them."""
    installed = [project / "src", project] * any((project / name).exists() for name in ("pyproject.toml", "setup.py"))
    given = [Path(os.path.abspath(each)) for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each]
    folders = [*given, *(Path(each) for each in sys.path[1:] if "-packages" not in each), *installed]
    return list(dict.fromkeys(str(each) for each in folders if each.is_relative_to(project) and each.is_dir()))


def _add(archive: zipfile.ZipFile, path: Path, mode: int, content: bytes) -> None:
    entry = zipfile.ZipInfo(os.fsencode(path).decode("latin-1").lstrip("/"))  # a name need not be UTF-8
    entry.external_attr = mode << 16
    archive.writestr(entry, content, zipfile.ZIP_DEFLATED)


def _files(root: Path, stores: Sequence[Path]) -> Iterator[Path]:
    @cache
    def is_left_out(folder: Path) -> bool:
        if folder == root:
            return False
        is_environment = (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()
        is_store = folder in stores or (folder / "trust" / "key").exists()
        return is_environment or is_store or folder.name in _NO_CODE or is_left_out(folder.parent)

    if repository_of(root) is None or git(root, "check-ignore", "-q", ".") is not None:
        for folder, inner, names in os.walk(root):
            inner[:] = [name for name in inner if not is_left_out(Path(folder, name))]
            links = [name for name in inner if os.path.islink(Path(folder, name))]
            yield from (Path(folder, name) for name in (*names, *links))
        return
    if (listing := git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")) is None:
        raise UnspoolError(f"git cannot list the files in {root} for the cluster; try `git status` there")
    for path in (root / os.fsdecode(name) for name in listing.split(b"\0") if name):
        if not os.path.lexists(path) or is_left_out(path.parent):
            continue
        if path.is_symlink() or not path.is_dir():
            yield path
        elif (path / ".git").exists() and not is_left_out(path):  # a submodule
            yield from _files(path, stores)
