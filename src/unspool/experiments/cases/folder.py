"""A case's folder, and where a project keeps its cases."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from unspool.analysis.expectations.reading import FILE_NAME
from unspool.model.errors import UnspoolError
from unspool.store.settings import find_root, load_settings, suggest

RUN_NAME = "run.spool"
FAULTY_NAME = "faulty.spool"
OUR_PYTHON = "{python}"  # in a case's command: the interpreter that runs Unspool


@dataclass(frozen=True)
class Case:
    name: str
    folder: Path
    project: Path

    @property
    def run(self) -> Path:
        return self.folder / RUN_NAME

    @property
    def expectations(self) -> Path:
        return self.folder / FILE_NAME

    @property
    def faulty(self) -> Path:
        """The run that went wrong, in the case for a fix."""
        return self.folder / FAULTY_NAME


def cases_folder(project: Path) -> Path:
    return Path(os.path.abspath(project / os.path.expanduser(load_settings(project).cases)))


def case_at(folder: Path, start: Path) -> Case:
    """Its project is that of `start`, unless it lies in another."""
    folder = Path(os.path.abspath(folder))
    project, current = find_root(folder), find_root(start)
    project = current if project == folder or cases_folder(current) in folder.parents else project
    base = next((each for each in (cases_folder(project), project) if each in folder.parents), folder.parent)
    return Case(folder.relative_to(base).as_posix(), folder, project)


def find_cases(references: Iterable[str | os.PathLike[str]] = ()) -> list[Case]:
    """By name, or by the path of a case or of a folder of them. With none, all of the project's."""
    here = Path.cwd()
    home = cases_folder(find_root(here))
    folders = [folder for reference in references for folder in _named(reference, home)] or _under(home)
    if not folders:
        raise UnspoolError(f"there are no cases in {home}; make one with `unspool promote RUN`")
    return list(dict.fromkeys(case_at(folder, here) for folder in folders))


def _named(reference: str | os.PathLike[str], home: Path) -> list[Path]:
    for path in (home / reference, Path(reference)):
        if found := _under(path.parent if path.name in (FILE_NAME, RUN_NAME) else path):
            return found
    names = [folder.relative_to(home).as_posix() for folder in _under(home)]
    way_out = suggest(os.fspath(reference), names) if names else "make one with `unspool promote RUN`"
    raise UnspoolError(f"there is no case {os.fspath(reference)!r}; {way_out}")


def _under(top: Path) -> list[Path]:
    """Half a case counts too, so that a file that was not committed fails rather than goes unnoticed."""
    found = []
    for folder, inner, files in os.walk(top):
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        if FILE_NAME in files or RUN_NAME in files:
            found.append(Path(folder))
    return found


def replace_file(path: Path, data: bytes) -> None:
    """At once, and with the rights that it had."""
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        draft = Path(folder, "draft")
        draft.write_bytes(data)
        shutil.copymode(path, draft)
        draft.replace(path)
