"""Adding, changing and removing runs, so that a kill at any point loses nothing and brings nothing back.

A new run's objects come first and its row last. Before any other change a row in `unsettled` is committed, from which
whoever next locks the run finishes the work.
"""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from unspool.archives.admission import Admitted, admit, not_redacted_yet, unnamed
from unspool.archives.postgres.database import Session
from unspool.archives.postgres.lines import Line, line_of, write_line
from unspool.archives.postgres.objects import Version
from unspool.archives.postgres.project import Project
from unspool.model.errors import RunFileError
from unspool.model.ids import RUN_ID
from unspool.store import mirror
from unspool.store.archive import ConflictError, Json, UnavailableError
from unspool.store.folder import Store
from unspool.store.notes import stored_notes
from unspool.store.results import unquoted

_EXAMINED_AT_ONCE = 50  # steps; a longer run is searched for an anomaly after its upload
_UNDATED = datetime.fromtimestamp(0, UTC)


def upload(project: Project, path: Path, notes: Sequence[Json]) -> bool:
    run, notes = admit(path), _merged([], notes)
    with project.scratch() as scratch:
        os.symlink(os.path.abspath(path), scratch.path_of(run.id))
        if notes:
            mirror.write_notes(scratch, run.id, notes)
        line = _line_of(scratch, run.id, _EXAMINED_AT_ONCE)
    objects, version = project.objects(run.id), Version(1, int(bool(notes)), path.stat().st_size)
    with project.session() as session:
        session.lock_until_commit("run", project.name, run.id)
        is_known = session.value(
            "SELECT true FROM runs WHERE project = :project AND id = :id"
            " UNION SELECT true FROM unsettled WHERE project = :project AND id = :id",
            project=project.name,
            id=run.id,
        )
        if not is_known and objects.add_file(1, path) and (not notes or objects.add_notes(1, notes)):
            _write(session, project, run, version, line, notes)
            return True
        session.commit()
        with changing(session, project, run.id) as row:
            if row is None:  # it was being removed
                _create(objects.add_file(1, path), run.id)
                row, is_known = settle(session, project, run.id), False
            if run.digest not in (row.digest, *row.original_digests):
                raise ConflictError(f"{project.location} has another run with the id {run.id}")
            add_notes(session, project, row, notes, is_of_the_original=run.digest != row.digest)
    return not is_known


@contextmanager
def changing(session: Session, project: Project, run_id: str, *, anew: bool = False) -> Iterator[Any]:
    """Gives the run's row as the bucket has it, or None, and keeps all others from changing the run."""
    with project.maintained(session, shared=True), session.locked("run", project.name, run_id):
        yield settle(session, project, run_id, anew=anew)


def add_notes(
    session: Session, project: Project, row: Any, notes: Sequence[Json], *, is_of_the_original: bool = False
) -> None:
    known = (project.objects(row.id).notes(row.notes) or []) if notes else []
    if is_of_the_original:
        notes = not_redacted_yet(notes, known)
    if len(merged := _merged(known, notes)) > len(known):
        replace(session, project, row.id, Version.of(row), notes=merged)


def replace(
    session: Session,
    project: Project,
    run_id: str,
    old: Version,
    *,
    notes: Sequence[Json] | None = None,
    file: Path | None = None,
) -> None:
    """Call it inside `changing`, or under the maintenance lock. It commits."""
    objects = project.objects(run_id)
    _unsettle(session, project, [run_id], is_removed=False)
    session.commit()
    if notes is not None:  # first, since a run that is still whole gets redacted again
        _create(objects.add_notes(old.notes + 1, notes), run_id)
    if file:
        _create(objects.add_file(old.file + 1, file), run_id)
    settle(session, project, run_id)
    session.commit()


def remove(session: Session, project: Project, run_ids: Sequence[str]) -> None:
    """Call it under the maintenance lock. Its first commit takes them out, and keeps what the caller has logged."""
    ids = {"project": project.name, "ids": list(run_ids)}
    parents = session.column("DELETE FROM runs WHERE project = :project AND id = ANY(:ids) RETURNING parents", **ids)
    session.rows(  # what these runs needed may go now
        """
        UPDATE runs SET judged_as_of = created WHERE project = :project AND kept IS NOT NULL
        AND (id = ANY(:parents) OR parents && CAST(:ids AS text[]) AND parents <> '{}')
        """,
        parents=[parent for each in parents for parent in each],
        **ids,
    )
    forget_quotes(session, project, run_ids)
    _unsettle(session, project, run_ids, is_removed=True)
    session.commit()
    project.bucket.delete([key for run_id in run_ids for key in project.objects(run_id).all_keys()])
    session.rows("DELETE FROM unsettled WHERE project = :project AND id = ANY(:ids)", **ids)
    session.commit()


def settle(session: Session, project: Project, run_id: str, *, anew: bool = False) -> Any:
    """Make the run's row say what the bucket holds, and return it. With `anew`, its file is read in any case."""
    key, objects = {"project": project.name, "id": run_id}, project.objects(run_id)
    if session.value("DELETE FROM unsettled WHERE project = :project AND id = :id RETURNING is_removed", **key):
        project.bucket.delete(objects.all_keys())
    row = session.row("SELECT * FROM runs WHERE project = :project AND id = :id", **key)
    version = objects.tidy(Version.of(row) if row else Version())
    if row and Version.of(row) == version and not anew:
        return row
    with project.scratch() as scratch:
        if not (fetched := objects.fetch(scratch.path_of(run_id), version)):
            session.rows("DELETE FROM runs WHERE project = :project AND id = :id", **key)
            return None
        mirror.write_notes(scratch, run_id, fetched[1])
        if (run := admit(scratch.path_of(run_id))).id != run_id:
            raise RunFileError(f"the bucket has run {run.id} in the place of {run_id}; move it to its own")
        line = _line_of(scratch, run_id, math.inf if anew else _EXAMINED_AT_ONCE)
        _write(session, project, run, fetched[0], line, stored_notes(scratch, run_id))
    return session.row("SELECT * FROM runs WHERE project = :project AND id = :id", **key)


def settle_all(session: Session, project: Project) -> None:
    """What killed processes have left. Call it under the maintenance lock."""
    for run_id in session.column("SELECT id FROM unsettled WHERE project = :project", project=project.name):
        with suppress(RunFileError):  # its row stays as it is, and `reindex` names it
            settle(session, project, run_id)
        session.commit()


def forget_quotes(session: Session, project: Project, run_ids: Sequence[str]) -> None:
    """What results say of these runs in words."""
    named = re.compile("|".join(run_ids))
    quoting = "SELECT number FROM results WHERE project = :project AND runs && CAST(:ids AS text[]) ORDER BY number"
    for number in session.column(quoting, project=project.name, ids=list(run_ids)):
        result = json.loads(session.value("SELECT result FROM results WHERE number = :number", number=number))
        changed = json.dumps(unquoted(result, named))
        session.rows("UPDATE results SET result = :result WHERE number = :number", number=number, result=changed)


def _write(
    session: Session, project: Project, run: Admitted, version: Version, line: Line, notes: Sequence[Json]
) -> None:
    originals = (note.get("original") for note in notes if note["type"] == "redacted")
    session.rows(
        """
        INSERT INTO runs (
            project, id, scope, digest, original_digests, file, notes, size,
            created, is_encrypted, parents, judged_as_of
        ) VALUES (
            :project, :id, :scope, :digest, :originals, :file, :notes, :size,
            :created, :is_encrypted, :parents, :created
        ) ON CONFLICT (project, id) DO UPDATE SET
            scope = :scope, digest = :digest, original_digests = :originals, file = :file, notes = :notes, size = :size,
            created = :created, is_encrypted = :is_encrypted, parents = :parents, judged_as_of = :created,
            copied_by = '', copying_until = NULL
        """,
        project=project.name,
        id=run.id,
        scope=json.dumps(run.scope),
        digest=run.digest,
        originals=[each for each in originals if isinstance(each, str) and each.isascii() and each.isalnum()],
        created=line.info.created or _UNDATED,
        is_encrypted=line.info.status == "locked",
        parents=list(filter(RUN_ID.fullmatch, line.parents)),
        **vars(version),
    )
    write_line(session, project.terms, line, json.dumps(run.scope))


def _line_of(scratch: Store, run_id: str, examined_steps: float) -> Line:
    with unnamed(scratch.path_of(run_id)):
        return line_of(scratch, run_id, examined_steps)


def _unsettle(session: Session, project: Project, run_ids: Sequence[str], *, is_removed: bool) -> None:
    session.rows(
        "INSERT INTO unsettled SELECT :project, unnest(CAST(:ids AS text[])), :is_removed"
        " ON CONFLICT (project, id) DO UPDATE SET is_removed = :is_removed",
        project=project.name,
        ids=list(run_ids),
        is_removed=is_removed,
    )


def _create(is_created: bool, run_id: str) -> None:
    if not is_created:
        raise UnavailableError(f"run {run_id} has just been changed by somebody else; try again")


def _merged(known: Sequence[Json], given: Sequence[Json]) -> list[Json]:
    merged = list(known)
    for note in given:
        merged += [] if note in merged else [note]
    return merged
