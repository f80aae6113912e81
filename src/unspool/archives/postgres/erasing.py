"""`erase`: the index names the runs that may be the user's, and the folder's own `erase` decides on them."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from unspool.analysis.content import linked_run
from unspool.archives.postgres import access, writing
from unspool.archives.postgres.database import Session
from unspool.archives.postgres.project import Project
from unspool.archives.postgres.searching import Search
from unspool.archives.postgres.terms import words_in
from unspool.archives.postgres.workbench import Workbench, workbench
from unspool.experiments.retention import erasing
from unspool.experiments.retention.survey import LOCKED, see
from unspool.experiments.retention.views import Erased
from unspool.model.errors import RunFileError
from unspool.store.access_log import log_path
from unspool.store.archive import Query
from unspool.store.keys.keyring import has_private_keys
from unspool.store.reader import RunFile
from unspool.store.settings import current_settings

_RUNS_A_BATCH = 100
_MOST_MENTIONS, _MOST_UNCHECKED = 1000, 10_000
_RAREST_WORDS = 8  # the longest of a user's id


class Erasure:
    def __init__(self, session: Session, project: Project, user: str, tag: str) -> None:
        self._session, self._project, self._user, self._tag = session, project, user, tag
        self._search = Search(session, project.terms)
        self._suspects, self._mentions = set[str](), set[str]()
        self._unchecked: dict[str, str] = {}
        self._children: dict[str, list[str]] = defaultdict(list)  # encrypted ones, of which the index does not know

    def carry_out(self, by: str, *, dry_run: bool) -> Erased:
        session, project = self._session, self._project
        with workbench(session, project) as bench:
            subject = self._plan(bench).subject  # it refuses what is no user or no tag
            self._scan(self._encrypted())
            self._scan(self._perhaps_mentioning(subject))
            self._gather(bench, subject)  # before the lock, which then waits only for changes
            session.commit()
            with project.maintained(session):
                writing.settle_all(session, project)
                self._gather(bench, subject)
                bench.bring_holds()
                plan = self._plan(bench)
                unchecked = self._unchecked | {each: bench.worded(why) for each, why in plan.unchecked.items()}
                unchecked = {each: why for each, why in unchecked.items() if each not in plan.runs | plan.left}
                if not dry_run:
                    left = [run_id for run_id in plan.left if run_id in bench.versions]
                    details = {"subject": subject, "tag": self._tag, "left": left, "unchecked": len(unchecked)}
                    access.append(session, project, by, "erase", list(plan.runs), details)
                    session.be_patient()
                    writing.remove(session, project, list(plan.runs))
        mentions = sorted({*self._mentions, *plan.mentions} - plan.runs.keys() - plan.left.keys(), reverse=True)
        return replace(plan, done=not dry_run, store=project.location, unchecked=unchecked, mentions=mentions)

    def _plan(self, bench: Workbench) -> Erased:
        return erasing.erase(self._user, tag=self._tag, dry_run=True, store=bench.store)

    def _gather(self, bench: Workbench, subject: str) -> None:
        """The runs that may be tagged as the user's or were named before, with their families and whom they called."""
        earlier = access.erasures(self._session, self._project, subject)
        bench.store.folder("access")
        log_path(bench.store).write_text("".join(f"{line}\n" for line in earlier))
        named = [run for each in map(json.loads, earlier) for run in (*each["runs"], *each["details"].get("left", ()))]
        wanted, followed = {*self._suspects, *named, *self._tagged(subject), *bench.versions}, set[str]()
        while wanted:
            bench.bring(wanted, ancestors=True, offspring=True)
            new = (wanted | bench.versions.keys()) - followed
            followed |= new
            wanted = {other for each in new for other in (*self._children[each], *_called_by(bench, each))} - followed

    def _tagged(self, subject: str) -> Iterator[str]:
        terms, redactor = self._project.terms, self._project.services.redactor(self._project.name)
        (tags,) = redactor.value({"tags": {self._tag: self._user}}).values()  # as in a redacted export
        forms = [terms.tag(self._tag, str(value)) for value in (self._user, *tags.values())]
        return self._search.ids(Query(), [[*forms, terms.one("fingerprint", subject)]])

    def _perhaps_mentioning(self, subject: str) -> Iterator[str]:
        words = sorted(words_in([self._user]), key=len)[-_RAREST_WORDS:]
        choices = [[self._project.terms.one(kind, word) for kind in ("word", "tagged")] for word in words] or [[]]
        own = set(self._tagged(subject))
        return islice((each for each in self._search.ids(Query(), choices) if each not in own), _MOST_MENTIONS)

    def _encrypted(self) -> Iterator[str]:
        """With no key at all, fetching them would tell nothing."""
        scopes = current_settings().encryption.get("scopes", {}).values()
        has_keys = has_private_keys() or any({"key_file", "key_command"} & scope.keys() for scope in scopes)
        page = "SELECT id FROM runs WHERE project = :project AND is_encrypted AND id > :after ORDER BY id LIMIT :most"
        after, most = "", _RUNS_A_BATCH if has_keys else _MOST_UNCHECKED
        while ids := self._session.column(page, project=self._project.name, after=after, most=most):
            if not has_keys:
                self._unchecked = dict.fromkeys(ids, LOCKED)
                return
            yield from ids
            after = ids[-1]

    def _scan(self, run_ids: Iterator[str]) -> None:
        while batch := list(islice(run_ids, _RUNS_A_BATCH)):
            with workbench(self._session, self._project) as bench:
                bench.bring(batch)
                self._session.commit()
                plan = self._plan(bench)
                self._suspects.update(plan.runs)
                self._mentions.update(plan.mentions[: _MOST_MENTIONS - len(self._mentions)])
                if len(self._unchecked) < _MOST_UNCHECKED:
                    self._unchecked |= {each: bench.worded(why) for each, why in plan.unchecked.items()}
                for run_id in bench.versions:
                    if parent := see(bench.store.path_of(run_id), run_id).started_by:
                        self._children[parent].append(run_id)


def _called_by(bench: Workbench, run_id: str) -> Iterable[str]:
    with suppress(RunFileError):
        if run_id in bench.versions:
            with RunFile(bench.store.path_of(run_id), logged=False) as file, file.reading():
                return list(filter(None, map(linked_run, file.skim().steps.values())))
    return ()
