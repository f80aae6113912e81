"""What the parts of the back end share, and one project's view of it."""

from __future__ import annotations

import hmac
import os
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from unspool.analysis.redaction.redactor import Redactor, given_secret
from unspool.archives.postgres.bucket import Bucket
from unspool.archives.postgres.database import Database, Session
from unspool.archives.postgres.objects import RunObjects
from unspool.archives.postgres.terms import Terms
from unspool.store.folder import Store
from unspool.store.settings import current_settings

INCOMPLETE = "incomplete"  # the fact that the bucket may have runs which the index lacks


@dataclass(frozen=True, kw_only=True)
class Services:
    """`folder` is for scratch stores, and is removed even if this process is killed."""

    database: Database
    bucket: Bucket
    secret: bytes
    folder: Path

    def secret_for(self, *purpose: str) -> bytes:
        return hmac.new(self.secret, " ".join(purpose).encode(), "sha256").hexdigest().encode()

    def redactor(self, project: str) -> Redactor:
        settings = current_settings().redaction
        return Redactor(given_secret() or self.secret_for("redaction", project), settings)

    def redaction_rules(self) -> str:
        """A word that changes with them, and is the same for all projects."""
        return self.redactor("").fingerprint


class Project:
    def __init__(self, services: Services, name: str) -> None:
        self.services, self.name, self.terms = services, name, Terms(name)
        self.session, self.bucket = services.database.session, services.bucket
        self.location = f"the project {name}"

    def objects(self, run_id: str) -> RunObjects:
        return RunObjects(self.bucket, self.name, run_id)

    def maintained(self, session: Session, *, shared: bool = False) -> AbstractContextManager[None]:
        """Retention and holds have it alone. Changes to single runs share it, and a new run does not take it."""
        return session.locked("maintenance", self.name, shared=shared)

    @contextmanager
    def scratch(self) -> Iterator[Store]:
        with tempfile.TemporaryDirectory(dir=self.services.folder) as folder:
            os.mkdir(f"{folder}/runs")
            yield Store(folder)
