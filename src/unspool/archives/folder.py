"""The embedded back end: the folder store itself, which is the project `default`, and `projects/<name>/` in it."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

from unspool.analysis.listing import list_runs
from unspool.analysis.redaction.redactor import Redactor, project_redactor
from unspool.archives.admission import admit, checked_keys, not_redacted_yet, scope_of
from unspool.archives.backend import Backend, ProjectArchive, Viewer
from unspool.archives.grants import DEFAULT_PROJECT, Grant, check_project
from unspool.experiments.retention import deleting, erasing, holding, pruning
from unspool.experiments.retention.removal import UPLOADING
from unspool.model.errors import RunFileError
from unspool.store import catalog, reprotect
from unspool.store.access_log import access_report, acting_as, log_access, log_path
from unspool.store.archive import ConflictError, Json, LogQuery, Query, UnavailableError, is_plain_id
from unspool.store.catalog import stamp_of
from unspool.store.files import locked, rewrite, sync, try_lock
from unspool.store.folder import Store
from unspool.store.maintenance import maintaining
from unspool.store.notes import merge_notes, notes_path, stored_notes
from unspool.store.reader import RunFile
from unspool.store.records import add_record, frozen, records
from unspool.store.results import keep_result, kept_results


class FolderArchive(ProjectArchive):
    def __init__(self, store: Store, viewer: Viewer, location: str | None = None) -> None:
        self.location = location or str(store.path)
        self._store, self._viewer = store, viewer

    def runs(self, query: Query) -> list[Json]:
        return [info.to_json() for info in list_runs(self._store, query, self._is_visible)]

    def version(self, run_id: str) -> str | None:
        with suppress(FileNotFoundError):
            if is_plain_id(run_id) and self._is_visible(run_id):
                paths = [self._store.path_of(run_id), *filter(Path.exists, [notes_path(self._store, run_id)])]
                return sha256(" ".join(map(stamp_of, paths)).encode()).hexdigest()[:24]
        return None

    def download(self, run_id: str, target: Path) -> list[Json]:
        try:
            shutil.copy(self._path_of(run_id), target)
        except FileNotFoundError:
            raise self.not_found(run_id) from None
        return stored_notes(self._store, run_id)

    def upload(self, path: Path, notes: Sequence[Json] = ()) -> bool:
        run = admit(path)
        with tempfile.NamedTemporaryFile(dir=self._store.folder("runs"), prefix=UPLOADING) as draft:
            try_lock(draft.fileno())  # which tells it from the draft of a killed upload
            shutil.copyfile(path, draft.name)
            os.fsync(draft.fileno())
            if not self._store.has(run.id):  # first, so that no kill leaves the run without them
                merge_notes(self._store, run.id, notes)
            try:
                os.link(draft.name, self._store.path_of(run.id))  # unlike a renaming, it never replaces a file
                is_new = True
            except FileExistsError:
                is_new = False
        if not is_new:
            if run.digest not in (digests := self._digests_of(run.id)):
                raise ConflictError(f"{self.location} has another run with the id {run.id}")
            if run.digest != digests[0]:
                notes = not_redacted_yet(notes, stored_notes(self._store, run.id))
        sync(self._store.path / "runs")
        merge_notes(self._store, run.id, notes)
        return is_new

    def add_notes(self, run_id: str, notes: Sequence[Json]) -> None:
        self._path_of(run_id)
        merge_notes(self._store, run_id, notes)

    def rewrap(self, run_id: str, keys: bytes) -> None:
        with maintaining(self._store), RunFile(self._path_of(run_id)) as file:
            reprotect.replace_keys(file, checked_keys(file, keys))
        self.log("rotate", [run_id], {})

    def results(self, kind: str, limit: int | None = None) -> list[Json]:
        return list(kept_results(self._store, kind, limit))

    def keep_result(self, kind: str, result: Json) -> None:
        keep_result(self._store, kind, result)

    def log(self, action: str, runs: Sequence[str], details: Json) -> None:
        with acting_as(self._viewer.name):
            self._store.folder("access")
            if not log_access(self._store, action, runs, **details):
                raise UnavailableError(f"the access log cannot be written; make {log_path(self._store)} writable")

    def access(self, query: LogQuery) -> Json:
        return access_report(self._store, query)

    def holds(self, run_id: str | None = None, *, released: bool = False) -> list[Json]:
        run = self._path_of(run_id) if run_id else None
        return [each.to_json() for each in holding.holds(run, released=released, store=self._store)]

    def hold(self, reason: str, runs: Sequence[str], tags: Mapping[str, str | None]) -> Json:
        with acting_as(self._viewer.name):
            return holding.hold(*map(self._path_of, runs), reason=reason, tags=tags, store=self._store).to_json()

    def release_hold(self, hold_id: str) -> Json:
        with acting_as(self._viewer.name):
            return holding.release_hold(hold_id, store=self._store).to_json()

    def delete(self, run_ids: Sequence[str]) -> None:
        with acting_as(self._viewer.name):
            deleting.delete(*map(self._path_of, run_ids), store=self._store)

    def prune(self, *, dry_run: bool) -> Json:
        with acting_as(self._viewer.name):
            return pruning.prune(dry_run=dry_run, store=self._store).to_json() | {"store": self.location}

    def erase(self, user: str, tag: str, *, dry_run: bool) -> Json:
        with acting_as(self._viewer.name):
            self._store.folder("runs")
            return erasing.erase(user, tag=tag, dry_run=dry_run, store=self._store).to_json() | {"store": self.location}

    def redactor(self) -> Redactor:
        return project_redactor(self._store)

    def _path_of(self, run_id: str) -> Path:
        if self.version(run_id) is None:
            raise self.not_found(run_id)
        return self._store.path_of(run_id)

    def _is_visible(self, run_id: str) -> bool:
        """A run whose scope cannot be read is only for those who see all."""
        if self._viewer.scopes is None:
            return True
        with suppress(RunFileError), RunFile(self._store.path_of(run_id)) as file:
            return self._viewer.sees(scope_of(file))
        return False

    def _digests_of(self, run_id: str) -> list[object]:
        """Its own, and then those that it had before it was redacted."""
        with suppress(RunFileError), RunFile(self._store.path_of(run_id)) as file:
            redactions = records(notes_path(self._store, run_id), "redacted")
            return [file.verify().digest, *(note.get("original") for note in redactions)]
        return []


class FolderBackend(Backend):
    def __init__(self, store: Store) -> None:
        self.location, self._store = str(store.path), store
        self._tokens = store.path / "team" / "tokens.jsonl"
        self._known: tuple[str, dict[str, Grant]] = "", {}

    def archive(self, project: str, viewer: Viewer) -> FolderArchive:
        return FolderArchive(self._store_of(project), viewer, f"the project {project}")

    def projects(self) -> list[str]:
        return [DEFAULT_PROJECT, *sorted(path.parent.name for path in self._store.path.glob("projects/*/runs"))]

    def add_grant(self, grant: Grant, digest: str) -> None:
        with frozen(self._store.folder("team")):
            add_record(self._tokens, "grant", {"digest": digest, "grant": grant.to_json()})
            sync(self._tokens)

    def grant_of(self, digest: str) -> Grant | None:
        return self._by_digest().get(digest)

    def grants(self) -> list[Grant]:
        return list(self._by_digest().values())

    def revoke(self, grant_id: str) -> Grant | None:
        for digest, grant in self._by_digest().items():
            if grant.id == grant_id:
                self.add_grant(grant := replace(grant, revoked=grant.revoked or datetime.now(UTC)), digest)
                return grant
        return None

    def remove_grants(self, ids: Collection[str]) -> None:
        with frozen(self._store.folder("team")):
            kept = [each for each in records(self._tokens, "grant") if each["grant"]["id"] not in ids]
            rewrite(self._tokens, "".join(f"{json.dumps(each)}\n" for each in kept).encode())

    def check(self) -> None:
        if not os.access(self._store.folder("runs"), os.W_OK):
            raise UnavailableError(f"the store {self.location} cannot be written to; check its rights")

    def reindex(self, progress: Callable[[int], object] = lambda done: None) -> Json:
        count, problems = 0, dict[str, str | None]()
        for store in map(self._store_of, self.projects()):
            (store.path / catalog.FILE).unlink(missing_ok=True)
            for info in list_runs(store, Query(limit=None)):
                problems |= {str(info.path): info.problem} if info.status in ("damaged", "unreadable") else {}
                progress(count := count + 1)
        return {"runs": count - len(problems), "problems": problems}

    def is_due(self, chore: str, every: float) -> bool:
        with locked(self._store.folder("team") / f"{chore}.done", os.O_RDWR | os.O_CREAT) as done:
            with suppress(ValueError):
                if 0 <= time.time() - float(os.read(done, 64)) < every:
                    return False
            os.ftruncate(done, 0)
            os.pwrite(done, json.dumps(time.time()).encode(), 0)
        return True

    def close(self) -> None:
        """It holds nothing open."""

    def _store_of(self, project: str) -> Store:
        check_project(project)
        return self._store if project == DEFAULT_PROJECT else Store(self._store.path / "projects" / project)

    def _by_digest(self) -> dict[str, Grant]:
        """A later record takes the place of an earlier one."""
        with suppress(FileNotFoundError):
            if (stamp := stamp_of(self._tokens)) != self._known[0]:
                found = records(self._tokens, "grant")
                self._known = stamp, {record["digest"]: Grant.from_json(record["grant"]) for record in found}
            return self._known[1]
        return {}
