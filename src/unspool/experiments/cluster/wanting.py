"""What a run needs beyond the packed code: files that git ignores, and its commit.

The worker finds that out and asks, so the client need not read thousands of runs.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from unspool.analysis.expectations.reading import load_expectations
from unspool.experiments import whereabouts
from unspool.experiments.cases.folder import RUN_NAME
from unspool.experiments.cases.prompt_files import files_read, is_inside, prompt_files
from unspool.experiments.cluster.commits import Commit, add_commit
from unspool.experiments.cluster.messages import Order, Supplies, Wants
from unspool.experiments.cluster.mirror import Mirror
from unspool.experiments.cluster.packing import sendable
from unspool.experiments.parallel import Lost
from unspool.model.errors import UnspoolError
from unspool.model.run import Recording
from unspool.store.reader import RunFile


def lacking(order: Order, mirror: Mirror, runs: Sequence[Path]) -> Wants | Lost | None:
    """On the worker. A run that cannot be read wants nothing, and its job will say what is wrong with it."""

    def missing(name: str) -> list[str]:
        paths = (os.path.join(project, name) for project in order.site.projects if is_inside(name))
        return [path for path in paths if not (mirror.of(path).exists() or mirror.was_asked_for(path))]

    if not (runs or order.case):
        return None
    with suppress(UnspoolError, OSError), RunFile(mirror.of(order.case) / RUN_NAME if order.case else runs[0]) as file:
        with file.reading():
            run = file.load()
            files = {path for name in _names(order, mirror, run, missing) for path in missing(name)}
        commit = run.conditions.get("git", {}).get("commit") if order.recorded_code else None
        commit = str(commit) if commit and not mirror.was_asked_for(str(commit)) else None
        if (files or commit) and not order.supplies:
            return Wants(sorted(files), commit)
        # The worker may have the folder in which the run was recorded, with other code than the client's.
        if not (order.case or whereabouts.find_project(run, needed=False).is_relative_to(mirror.top)):
            return Lost(f"{whereabouts.own_sources(run)[0]} is not in this project; go to the project's folder")
    return None


def _names(order: Order, mirror: Mirror, run: Recording, missing: Callable[[str], list[str]]) -> Iterator[str]:
    yield from whereabouts.own_sources(run)
    if order.case:
        yield from load_expectations(mirror.of(order.case)).case.get("files", ())
    elif any(map(missing, read := files_read(run))):
        yield from (*prompt_files(run), *read.keys() & set(order.files))


def supplies_for(wants: Wants, projects: Sequence[Path], commit: Commit | None) -> Supplies:
    """On the client. A needed file that is withheld is an error, since a replay would take it as unchanged."""
    files = {}
    for path in map(Path, wants.files):
        root = next((each for each in projects if path.is_relative_to(each) and ".." not in path.parts), None)
        if root and path.is_file():
            if (content := sendable(path, root)) is None:
                raise UnspoolError(f"it needs {path}, which may hold credentials and is not sent; leave out --cluster")
            files[str(path)] = content
    return Supplies(wants=wants, files=files, commit=commit)


def take(order: Order, mirror: Mirror) -> None:
    """On the worker, for this job and those after it."""
    if (supplies := order.supplies) is None:
        return
    for name, content in supplies.files.items():
        mirror.write(name, content)
    if supplies.commit:
        add_commit(mirror.of(supplies.commit.repository), supplies.commit)
    for name in filter(None, (*supplies.wants.files, supplies.wants.commit)):
        mirror.note_asked_for(name)
