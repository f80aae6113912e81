"""The work that uploads leave behind: the line of each run's redacted copy, and the anomalies of long runs."""

from __future__ import annotations

import json
import logging
import math
from typing import Any

from unspool.analysis.restoring import restored
from unspool.analysis.views import RunInfo
from unspool.archives.backend import Viewer
from unspool.archives.postgres import writing
from unspool.archives.postgres.archive import PostgresArchive
from unspool.archives.postgres.lines import Line, line_of, write_line
from unspool.archives.postgres.project import Project, Services
from unspool.archives.postgres.terms import Terms
from unspool.archives.redacted import write_copy
from unspool.model.errors import RunNotFoundError
from unspool.store import mirror
from unspool.store.archive import UnavailableError

_log = logging.getLogger("unspool")

# A run is leased and not kept locked, so one that kills its process goes to the back of the queue.
_CLAIM = """
    UPDATE runs SET copying_until = now() + interval '2 minutes' WHERE (project, id) = (
        SELECT project, id FROM runs WHERE copied_by {} :rules AND (copying_until IS NULL OR copying_until < now())
        ORDER BY copied_by, id DESC LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED
    ) RETURNING project, id, scope, file, notes, is_encrypted, (
        SELECT line FROM lines WHERE (lines.project, lines.id, is_copy) = (runs.project, runs.id, false)
    )
"""
_AS_CLAIMED = "project = :project AND id = :id AND file = :file AND notes = :notes"
_NO_WAIT_FOR_THE_DISK = "SET LOCAL synchronous_commit = off"  # what a crash loses of this is done again


def settle_some(services: Services) -> None:
    """What a killed process has left. A run that is being changed is in the same table, so a busy project is let be."""
    with services.database.session() as session:
        for name in session.column("SELECT DISTINCT project FROM unsettled"):
            if session.try_lock_until_commit("maintenance", name):
                with (project := Project(services, name)).maintained(session):
                    writing.settle_all(session, project)


def copy_one(services: Services) -> bool:
    """New runs go first, and then the newest of those that were redacted under other rules."""
    rules = services.redaction_rules()
    with services.database.session() as session:
        session.rows(_NO_WAIT_FOR_THE_DISK)
        row = session.row(_CLAIM.format("<"), rules=rules) or session.row(_CLAIM.format(">"), rules=rules)
    if row is None:
        return False
    project = Project(services, row.project)
    claimed = {name: getattr(row, name) for name in ("project", "id", "file", "notes")}
    try:
        whole, copy = _lines_of(project, row)
    except UnavailableError:  # perhaps only for this run, so the others go first
        with project.session() as session:
            session.rows(f"UPDATE runs SET copying_until = now() + interval '10 s' WHERE {_AS_CLAIMED}", **claimed)
        raise
    with project.session() as session:
        session.rows(_NO_WAIT_FOR_THE_DISK)
        done = f"UPDATE runs SET copied_by = :rules, copying_until = NULL WHERE {_AS_CLAIMED} RETURNING true"
        if session.value(done, rules=rules, **claimed):
            write_line(session, Terms(project.name, rules), copy, row.scope)
            if whole:
                write_line(session, project.terms, whole, row.scope)
    return True


def _lines_of(project: Project, row: Any) -> tuple[Line | None, Line]:
    """The run's own line if there is more to say in it, and that of its copy."""
    known = Line(info=restored(RunInfo, json.loads(row.line)))
    archive, whole = PostgresArchive(project, Viewer(name="the index")), None
    try:
        with project.scratch() as original, project.scratch() as copied:
            if row.is_encrypted:
                notes = project.objects(row.id).notes(row.notes) or []
                return None, Line(info=known.info, noted=[note["type"] for note in notes if note["type"] == "incident"])
            notes = write_copy(archive, row.id, original, copied.path_of(row.id), archive.redactor(), encrypted=False)
            mirror.write_notes(copied, row.id, notes)
            whole = None if known.info.examined else line_of(original, row.id, math.inf)
            return whole, line_of(copied, row.id, math.inf)
    except (UnavailableError, OSError) as error:
        raise UnavailableError(str(error)) from None
    except RunNotFoundError:
        return None, known.bare()
    except Exception as error:  # its message could quote the run
        _log.warning("run %s is listed without its content for viewers: %s", row.id, type(error).__name__)
        return whole, known.bare()
