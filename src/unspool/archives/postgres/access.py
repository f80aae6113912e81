"""The access log: one hash chain for each project, with a row for each line that a folder's log would have."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from unspool.archives.postgres.database import Session
from unspool.archives.postgres.project import Project
from unspool.store.access_log import line_after
from unspool.store.archive import Json

_PAGE = 500


def append(session: Session, project: Project, user: str, action: str, runs: Sequence[str], details: Json) -> None:
    """Other writers wait for the caller's commit, so let that come soon."""
    session.lock_until_commit("access", project.name)
    last = session.row(
        "SELECT number, hash FROM access WHERE project = :project ORDER BY number DESC LIMIT 1", project=project.name
    )
    what = {"action": action, "runs": list(runs), "details": json.loads(json.dumps(details, default=str))}
    entry = json.loads(line := line_after(last and last._mapping, user, what))
    session.rows(
        "INSERT INTO access VALUES (:project, :number, :action, :hash, :line)",
        project=project.name,
        line=line,
        **{name: entry[name] for name in ("number", "action", "hash")},
    )


def lines(project: Project) -> Iterator[bytes]:
    """Oldest first, a page at a time."""
    page = "SELECT number, line FROM access WHERE project = :project AND number > :after ORDER BY number LIMIT :most"
    with project.session() as session:
        after = -1
        while rows := session.rows(page, project=project.name, after=after, most=_PAGE):
            yield from (row.line.encode() for row in rows)
            after = rows[-1].number


def erasures(session: Session, project: Project, subject: str) -> list[str]:
    """The lines about earlier erasures of one user."""
    return session.column(
        "SELECT line FROM access WHERE project = :project AND action = 'erase' AND strpos(line, :subject) > 0"
        " ORDER BY number",
        project=project.name,
        subject=subject,
    )
