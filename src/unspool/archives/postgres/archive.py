"""One project on PostgreSQL and a bucket, as one user may see it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from unspool.analysis.redaction.redactor import Redactor
from unspool.archives.admission import checked_keys
from unspool.archives.backend import ProjectArchive, Viewer
from unspool.archives.postgres import access, pruning, writing
from unspool.archives.postgres.database import Session
from unspool.archives.postgres.erasing import Erasure
from unspool.archives.postgres.objects import Version
from unspool.archives.postgres.project import INCOMPLETE, Project
from unspool.archives.postgres.searching import Search
from unspool.archives.postgres.terms import Terms
from unspool.archives.postgres.workbench import Workbench, workbench
from unspool.experiments.retention import deleting, holding
from unspool.model.errors import UnspoolError
from unspool.model.ids import RUN_ID
from unspool.store import reprotect
from unspool.store.access_log import acting_as, report_of
from unspool.store.archive import Json, LogQuery, Query
from unspool.store.reader import RunFile

_RUNS_A_BATCH = 100
_NAMED_RUN = re.compile(rf"\b{RUN_ID.pattern}\b")


class PostgresArchive(ProjectArchive):
    def __init__(self, project: Project, viewer: Viewer) -> None:
        self.location = project.location
        self._project, self._viewer = project, viewer

    def runs(self, query: Query) -> list[Json]:
        return self._search(self._project.terms, query)

    def redacted_runs(self, query: Query) -> list[Json]:
        return self._search(Terms(self._project.name, self._project.services.redaction_rules()), query)

    def version(self, run_id: str) -> str | None:
        with self._project.session() as session:
            row = self._visible(session, run_id)
        return row and f"{row.digest[:16]}-{row.file}-{row.notes}"

    def download(self, run_id: str, target: Path) -> list[Json]:
        with self._project.session() as session:
            row = self._required(session, run_id)
        return self._fetch(row, target)

    def upload(self, path: Path, notes: Sequence[Json] = ()) -> bool:
        return writing.upload(self._project, path, notes)

    def add_notes(self, run_id: str, notes: Sequence[Json]) -> None:
        with self._changing(run_id) as (session, row):
            writing.add_notes(session, self._project, row, notes)

    def rewrap(self, run_id: str, keys: bytes) -> None:
        with self._changing(run_id) as (session, row), self._project.scratch() as scratch:
            self._fetch(row, path := scratch.path_of(run_id))
            with RunFile(path) as file:
                reprotect.replace_keys(file, checked_keys(file, keys))
            access.append(session, self._project, self._viewer.name, "rotate", [run_id], {})
            writing.replace(session, self._project, run_id, Version.of(row), file=path)

    def results(self, kind: str, limit: int | None = None) -> list[Json]:
        newest = "SELECT result FROM results WHERE project = :project AND kind = :kind ORDER BY number DESC LIMIT :most"
        with self._project.session() as session:
            found = session.column(newest, project=self._project.name, kind=kind, most=limit)
        return [json.loads(result) for result in reversed(found)]

    def keep_result(self, kind: str, result: Json) -> None:
        with self._project.session() as session:
            session.rows(
                "INSERT INTO results (project, kind, runs, result) VALUES (:project, :kind, :runs, :result)",
                project=self._project.name,
                kind=kind,
                result=(text := json.dumps(result)),
                runs=list(set(_NAMED_RUN.findall(text))),
            )

    def log(self, action: str, runs: Sequence[str], details: Json) -> None:
        with self._project.session() as session:
            access.append(session, self._project, self._viewer.name, action, runs, details)

    def access(self, query: LogQuery) -> Json:
        return report_of(access.lines(self._project), query)

    def holds(self, run_id: str | None = None, *, released: bool = False) -> list[Json]:
        with self._project.session() as session, workbench(session, self._project) as bench:
            if run_id:
                self._required(session, run_id)
            bench.bring_holds()
            found = holding.holds(released=released, store=bench.store)
            if run_id and found:
                bench.bring([run_id], ancestors=True)
                found = holding.holds_on(bench.store, run_id)
        return [each.to_json() for each in found]

    def hold(self, reason: str, runs: Sequence[str], tags: Mapping[str, str | None]) -> Json:
        with self._maintaining() as (session, bench):
            paths = [bench.store.path_of(self._required(session, run_id).id) for run_id in runs]
            for path in paths:
                path.touch()  # a hold needs only their ids
            placed = holding.hold(*paths, reason=reason, tags=tags, store=bench.store)
            bench.keep_holds(self._viewer.name)
        return placed.to_json()

    def release_hold(self, hold_id: str) -> Json:
        with self._maintaining() as (session, bench):
            ended = holding.release_hold(hold_id, store=bench.store)
            pruning.judge_kept_again(session, self._project)
            bench.keep_holds(self._viewer.name)
        return ended.to_json()

    def delete(self, run_ids: Sequence[str]) -> None:
        with self._maintaining() as (session, bench):
            self._check_the_index(session)
            writing.settle_all(session, self._project)
            ids = [self._required(session, run_id).id for run_id in dict.fromkeys(run_ids)]
            for start in range(0, len(ids) if holding.holds(store=bench.store) else 0, _RUNS_A_BATCH):
                with workbench(session, self._project) as trial:
                    trial.bring_holds()
                    trial.bring(batch := ids[start : start + _RUNS_A_BATCH], ancestors=True)
                    deleting.delete(*map(trial.store.path_of, batch), store=trial.store)  # raises for a held one
            if ids:
                access.append(session, self._project, self._viewer.name, "delete", ids, {})
                writing.remove(session, self._project, ids)

    def prune(self, *, dry_run: bool) -> Json:
        with self._project.session() as session:
            self._check_the_index(session)
            return pruning.prune(session, self._project, self._viewer.name, dry_run=dry_run).to_json()

    def erase(self, user: str, tag: str, *, dry_run: bool) -> Json:
        with self._project.session() as session:
            self._check_the_index(session)
            return Erasure(session, self._project, user, tag).carry_out(self._viewer.name, dry_run=dry_run).to_json()

    def redactor(self) -> Redactor:
        return self._project.services.redactor(self._project.name)

    def _search(self, terms: Terms, query: Query) -> list[Json]:
        with self._project.session() as session:
            return Search(session, terms, self._viewer.scopes).lines(query)

    def _visible(self, session: Session, run_id: str) -> Any:
        statement = "SELECT id, scope, digest, file, notes, size FROM runs WHERE project = :project AND id = :id"
        row = session.row(statement, project=self._project.name, id=run_id) if RUN_ID.fullmatch(run_id) else None
        return row if row and self._viewer.sees(json.loads(row.scope)) else None

    def _required(self, session: Session, run_id: str) -> Any:
        if (row := self._visible(session, run_id)) is None:
            raise self.not_found(run_id)
        return row

    def _fetch(self, row: Any, target: Path) -> list[Json]:
        if (fetched := self._project.objects(row.id).fetch(target, Version.of(row))) is None:
            raise self.not_found(row.id)
        return fetched[1]

    @contextmanager
    def _changing(self, run_id: str) -> Iterator[tuple[Session, Any]]:
        with self._project.session() as session:
            self._required(session, run_id)
            with writing.changing(session, self._project, run_id):
                yield session, self._required(session, run_id)

    @contextmanager
    def _maintaining(self) -> Iterator[tuple[Session, Workbench]]:
        with (
            self._project.session() as session,
            self._project.maintained(session),
            workbench(session, self._project) as bench,
            acting_as(self._viewer.name),
        ):
            bench.bring_holds()
            yield session, bench

    def _check_the_index(self, session: Session) -> None:
        """With a run missing from it, its relatives could be misjudged, or a user's run be left."""
        if session.fact(INCOMPLETE):
            raise UnspoolError(
                "the index may lack runs that the bucket has, so nothing was removed; let `unspool reindex` finish"
            )
