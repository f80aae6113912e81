"""Finding what belongs to one user, in the store and among the project's cases."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from unspool.analysis.content import linked_run
from unspool.analysis.redaction.redactor import project_redactor
from unspool.analysis.search import holds_text
from unspool.experiments.cases.folder import cases_folder
from unspool.experiments.retention.survey import Seen, Survey, problem_of, see
from unspool.model.errors import RunFileError
from unspool.store.access_log import read_log
from unspool.store.folder import SUFFIX, Store
from unspool.store.holds import fingerprint, original_tags
from unspool.store.notes import all_notes, noted_runs
from unspool.store.reader import RunFile
from unspool.store.settings import find_root
from unspool.store.tags import current_tags


class Belongings:
    """`runs` says how each belongs to the user, and `unchecked` why that cannot be told of others."""

    def __init__(self, store: Store, tag: str, user: str) -> None:
        self.subject = fingerprint(store, tag, user)
        self.runs: dict[str, str] = {}
        self.unchecked: dict[str, str] = {}
        self._store, self._tag, self._user = store, tag, user
        self._survey = Survey(store)
        self._known: list[str] = []
        self.find()

    def find(self) -> None:
        """Look again, as the store stands now."""
        self._survey.refresh()
        found, unchecked = {}, {}
        for run in self._survey.runs.values():
            problem = run.problem
            try:
                if not problem and self._is_tagged(run):
                    found[run.id] = f"its {self._tag} tag"
            except (RunFileError, OSError) as error:
                problem = problem_of(error)
            if problem and self._store.has(run.id):
                unchecked[run.id] = problem
        found |= {run_id: "an earlier erase named it" for run_id in self._named_before() if run_id not in found}
        self._known = list(found)
        for run_id in self._known:
            for other, relation in self._following(run_id):
                if other not in found:
                    found[other] = relation
                    self._known.append(other)
        self.runs = {run_id: relation for run_id, relation in found.items() if run_id in self._survey.runs}
        self.unchecked = {run_id: problem for run_id, problem in unchecked.items() if run_id not in found}

    def cases(self) -> dict[str, str]:
        """Copies in the repository, which are not Unspool's to remove."""
        found, known = {}, set(self._known)
        for path in sorted(cases_folder(find_root(os.getcwd())).rglob(f"*{SUFFIX}")):
            run = see(path)
            if not known.isdisjoint([run.id, *run.parents]) or run.tags.get(self._tag) == self._user:
                found[os.path.relpath(path)] = "it is a case; remove it from the repository and its history"
        return found

    def mentions(self) -> list[str]:
        return [run.id for run in self._survey.runs.values() if run.id not in self.runs and self._is_mentioned_in(run)]

    def stray_notes(self) -> list[str]:
        """The user's runs whose files somebody removed by hand."""
        strays = (run_id for run_id in noted_runs(self._store) if not self._store.has(run_id))
        return [run_id for run_id in strays if current_tags(self._store, run_id, {}).get(self._tag) == self._user]

    def _is_tagged(self, run: Seen) -> bool:
        all_notes(self._store, run.id)  # unlike the look-ups below, it raises if they cannot be read
        value = current_tags(self._store, run.id, run.tags).get(self._tag)
        if value == self._user:
            return True
        if originals := original_tags(self._store, run.id):
            return originals.get(self._tag) == self.subject
        return run.is_redacted and value is not None and value == self._pseudonym

    @cached_property
    def _pseudonym(self) -> str:
        """For a redacted export that was imported, and so has no fingerprints."""
        (tags,) = project_redactor(self._store).value({"tags": {self._tag: self._user}}).values()
        return str(*tags.values())

    def _named_before(self) -> Iterator[str]:
        for entry in read_log(self._store).entries:
            if entry["action"] == "erase" and entry["details"].get("subject") == self.subject:
                yield from (*entry["runs"], *map(str, entry["details"].get("left", ())))

    def _following(self, run_id: str) -> Iterator[tuple[str, str]]:
        for run in self._survey.offspring(run_id):
            yield run.id, f"{'a fork' if run.forked_from == run_id else 'a child run'} of {run_id}"
        if run_id in self._survey.runs:
            with suppress(RunFileError), RunFile(self._store.path_of(run_id), logged=False) as file, file.reading():
                called = filter(None, map(linked_run, file.skim().steps.values()))
                yield from ((each, f"it answered a request of {run_id}") for each in called if self._is_unclaimed(each))

    def _is_unclaimed(self, run_id: str) -> bool:
        """A link is a header that any server can send, so it does not outweigh another user's tag."""
        run = self._survey.runs.get(run_id)
        return run is not None and self._tag not in current_tags(self._store, run_id, run.tags)

    def _is_mentioned_in(self, run: Seen) -> bool:
        if self._user in (*run.tags.values(), *current_tags(self._store, run.id, {}).values()):
            return True
        with suppress(RunFileError), RunFile(self._store.path_of(run.id), logged=False) as file, file.reading():
            return holds_text(file.load(), self._user)
        return False
