"""Opening the database and the bucket, and what belongs to no project: tokens and the schedule."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from hashlib import sha256

from unspool.archives.backend import Backend, Viewer
from unspool.archives.grants import DEFAULT_PROJECT, Grant, check_project
from unspool.archives.postgres import catching_up, reindexing
from unspool.archives.postgres.archive import PostgresArchive
from unspool.archives.postgres.bucket import VARIABLE, Bucket
from unspool.archives.postgres.database import Database
from unspool.archives.postgres.objects import SECRET
from unspool.archives.postgres.project import INCOMPLETE, Project, Services
from unspool.experiments.supervisor import job_folder
from unspool.model.errors import UnspoolError
from unspool.store.archive import Json, UnavailableError, is_plain_id

_COPIES_A_TURN = 10


class PostgresBackend(Backend):
    def __init__(self, address: str) -> None:
        with ExitStack() as stack:
            self._database = database = Database(address)
            stack.callback(database.close)
            bucket = Bucket()
            database.migrate()
            secret, folder = _pair(database, bucket), stack.enter_context(job_folder(private=True))
            self._services = Services(database=database, bucket=bucket, secret=secret, folder=folder)
            self._opened = stack.pop_all()
        self.location = f"{database.location} and {bucket.location}"
        self._catching_up = threading.Lock()  # so that False means that this process has nothing under way

    def archive(self, project: str, viewer: Viewer) -> PostgresArchive:
        check_project(project)
        return PostgresArchive(Project(self._services, project), viewer)

    def projects(self) -> list[str]:
        found, after = [""], "SELECT min(project) FROM runs WHERE project > :after"
        with self._database.session() as session:
            while project := session.value(after, after=found[-1]):
                found.append(project)
        return list(dict.fromkeys([DEFAULT_PROJECT, *found[1:]]))

    def add_grant(self, grant: Grant, digest: str) -> None:
        with self._database.session() as session:
            session.rows(
                "INSERT INTO tokens (digest, id, granted) VALUES (:digest, :id, :granted)"
                " ON CONFLICT (digest) DO UPDATE SET id = :id, granted = :granted",
                digest=digest,
                id=grant.id,
                granted=json.dumps(grant.to_json()),
            )

    def grant_of(self, digest: str) -> Grant | None:
        with self._database.session() as session:
            granted = session.value("SELECT granted FROM tokens WHERE digest = :digest", digest=digest)
        return _grant(granted) if granted else None

    def grants(self) -> list[Grant]:
        with self._database.session() as session:
            return list(map(_grant, session.column("SELECT granted FROM tokens ORDER BY number")))

    def revoke(self, grant_id: str) -> Grant | None:
        with self._database.session() as session:
            chosen = "SELECT granted FROM tokens WHERE id = :id FOR UPDATE"
            if not is_plain_id(grant_id) or not (granted := session.value(chosen, id=grant_id)):
                return None
            grant = replace(old := _grant(granted), revoked=old.revoked or datetime.now(UTC))
            session.rows(
                "UPDATE tokens SET granted = :new WHERE id = :id", id=grant_id, new=json.dumps(grant.to_json())
            )
        return grant

    def remove_grants(self, ids: Collection[str]) -> None:
        with self._database.session() as session:
            session.rows("DELETE FROM tokens WHERE id = ANY(:ids)", ids=list(ids))

    def check(self) -> None:
        with self._database.session() as session:
            session.fact(INCOMPLETE)
        if (bucket := self._services.bucket).read(SECRET) != self._services.secret:
            raise UnavailableError(f"the bucket {bucket.location} has lost its object `{SECRET}`; restore it")

    def reindex(self, progress: Callable[[int], object] = lambda done: None) -> Json:
        return reindexing.reindex(self._services, progress)

    def is_due(self, chore: str, every: float) -> bool:
        with self._database.session() as session:
            return bool(
                session.value(
                    "INSERT INTO chores VALUES (:name, now()) ON CONFLICT (name) DO UPDATE SET done = now()"
                    " WHERE extract(epoch FROM now() - chores.done) >= :every RETURNING true",
                    name=chore,
                    every=every,
                )
            )

    def catch_up(self) -> bool:
        with self._catching_up:
            catching_up.settle_some(self._services)
            done = 0
            while done < _COPIES_A_TURN and catching_up.copy_one(self._services):
                done += 1
        return done > 0

    def close(self) -> None:
        self._opened.close()


def _pair(database: Database, bucket: Bucket) -> bytes:
    """The bucket's secret. A database stays with its first bucket, or `reindex` on a wrong one would empty it."""
    with database.session() as session:
        session.lock_until_commit("schema")
        paired, secret = session.fact("bucket"), bucket.read(SECRET)
        if paired is None:
            if secret == b"":  # its write was cut off
                bucket.delete([SECRET])
            if not secret:
                bucket.create(SECRET, os.urandom(32).hex().encode())
                secret = bucket.read(SECRET)
            if secret is None or bucket.create(SECRET, secret):
                raise UnspoolError(
                    f"the bucket {bucket.location} lets an object be written twice; use a store that honours"
                    " If-None-Match on a PUT"
                )
            session.set_fact("bucket", sha256(secret).hexdigest())
            session.set_fact(INCOMPLETE, "yes" if any(bucket.sizes("projects")) else "")
        elif secret is None or paired != sha256(secret).hexdigest():
            raise UnspoolError(
                f"the database {database.location} belongs with another bucket than {bucket.location}; correct"
                f" {VARIABLE}, or run `unspool reindex` with an empty database"
            )
    return secret


def _grant(granted: str) -> Grant:
    return Grant.from_json(json.loads(granted))
