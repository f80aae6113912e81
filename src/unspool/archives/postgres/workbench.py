"""A scratch folder store with some of a project's runs, on which the folder's own rules of retention can be run."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from unspool.archives.postgres import access
from unspool.archives.postgres.database import Session
from unspool.archives.postgres.objects import Version
from unspool.archives.postgres.project import Project
from unspool.experiments.retention.survey import see
from unspool.model.errors import RunFileError, UnspoolError
from unspool.model.ids import RUN_ID
from unspool.store import mirror
from unspool.store.access_log import read_log
from unspool.store.archive import UnavailableError
from unspool.store.folder import Store
from unspool.store.holds import holds_path

_HOLDS = re.compile(r".*/([1-9]\d*)\.jsonl")


class Workbench:
    """`versions` are those of the runs that it has."""

    def __init__(self, session: Session, project: Project, store: Store) -> None:
        self.store, self.versions = store, dict[str, Version]()
        self._session, self._project = session, project
        self._parents: dict[str, list[str]] = {}
        self._holds = f"projects/{project.name}/holds"
        for name in ("trust", "redaction"):
            (store.folder(name) / "key").write_bytes(project.services.secret_for(name, project.name))

    def bring(self, run_ids: Iterable[str], *, ancestors: bool = False, offspring: bool = False) -> None:
        """As they are now. What it has already is fetched again only if it has changed."""
        asked, wanted = set[str](), set(filter(RUN_ID.fullmatch, run_ids))
        while wanted:
            asked |= wanted
            ids = {"project": self._project.name, "ids": list(wanted)}
            rows = self._session.rows(
                "SELECT id, file, notes, size, parents FROM runs WHERE project = :project AND id = ANY(:ids)", **ids
            )
            for run_id in (wanted & self.versions.keys()) - {row.id for row in rows}:
                self._drop(run_id)
            related = set[str]()
            for row in rows:
                if self.versions.get(row.id) != Version.of(row):
                    self._fetch(row.id, Version.of(row))
                related.update([*row.parents, *self._parents[row.id]] if ancestors else ())
            if offspring:
                below = (
                    "SELECT project, id FROM runs WHERE parents && CAST(:ids AS text[]) AND parents <> '{}' OFFSET 0"
                )
                related.update(self._session.column(f"SELECT id FROM ({below}) AS r WHERE project = :project", **ids))
            wanted = related - asked

    def bring_holds(self) -> None:
        """They are read from the bucket each time, so that they bind even where the index is behind."""
        keys = (_HOLDS.fullmatch(key) for key, _ in self._project.bucket.sizes(self._holds))
        if newest := max((int(key[1]) for key in keys if key), default=0):
            if (content := self._project.bucket.read(f"{self._holds}/{newest}.jsonl")) is None:
                raise UnavailableError("the bucket lists holds and does not give them; try again")
            self.store.folder("holds")
            holds_path(self.store).write_bytes(content)

    def keep_holds(self, user: str) -> None:
        """After one was placed or released here, under the maintenance lock."""
        content, entry = holds_path(self.store).read_bytes(), read_log(self.store).entries[-1]
        access.append(self._session, self._project, user, entry["action"], entry["runs"], entry["details"])
        if not self._project.bucket.create(f"{self._holds}/{len(content.splitlines())}.jsonl", content):
            raise UnavailableError("the holds have just been changed; look at them, and try again")
        self._session.commit()

    def worded(self, message: str) -> str:
        """Without the scratch folder's paths."""
        message = message.replace(str(holds_path(self.store)), f"the newest object in {self._holds}/")
        return message.replace(f"{self.store.path}/runs/", "").replace(str(self.store.path), self._project.location)

    def _fetch(self, run_id: str, version: Version) -> None:
        """One that cannot be had is left as an empty file, which every rule takes for a damaged run."""
        path = self.store.path_of(run_id)
        try:
            fetched = self._project.objects(run_id).fetch(path, version)
        except RunFileError:
            fetched = None
        if fetched is None:
            path.write_bytes(b"")
        self.versions[run_id], notes = fetched or (version, [])
        mirror.write_notes(self.store, run_id, notes)
        os.utime(path, (0, 0))  # nobody is still writing to it
        self._parents[run_id] = list(filter(RUN_ID.fullmatch, see(path, run_id).parents))  # an encrypted run's too

    def _drop(self, run_id: str) -> None:
        del self.versions[run_id]
        self.store.path_of(run_id).unlink()
        mirror.write_notes(self.store, run_id, [])


@contextmanager
def workbench(session: Session, project: Project) -> Iterator[Workbench]:
    with project.scratch() as store:
        bench = Workbench(session, project, store)
        try:
            yield bench
        except UnspoolError as error:
            error.args = (bench.worded(str(error)),)
            raise
