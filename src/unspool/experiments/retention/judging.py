"""Applying the rules to the runs of a store: gathering the facts about each, and the reasons to leave it alone."""

from __future__ import annotations

import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

from unspool.analysis import content
from unspool.analysis.annotations import annotations_of
from unspool.analysis.incidents import incident_of
from unspool.experiments.retention.rules import Facts, Rules, Tier, raised_by_needs
from unspool.experiments.retention.survey import RUNNING, Seen, Survey, problem_of
from unspool.experiments.retention.views import DueRun
from unspool.model.answers import verdict_in
from unspool.model.errors import RunFileError
from unspool.model.run import Recording, status_of
from unspool.store.catalog import stamp_of
from unspool.store.folder import Store
from unspool.store.holds import Holds, fingerprint, original_tags
from unspool.store.notes import all_notes, notes_path
from unspool.store.reader import RunFile
from unspool.store.tags import current_tags

# A child that outlives its parent writes with no lock, as does every recorder on a file system without locks.
_QUIET_SECONDS = 600
_ACTIONS = {Tier.GONE: "delete", Tier.REDACTED: "redact"}


@dataclass
class Rulings:
    due: dict[str, DueRun] = field(default_factory=dict)
    kept: dict[str, str] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)


class _Contents(NamedTuple):
    is_sealed: bool
    is_escalated: bool


class Judge:
    """It judges by the time at which it was made, so that no run comes due between the plan and the deed."""

    def __init__(self, store: Store, rules: Rules) -> None:
        self._store, self._rules, self._now = store, rules, time.time()
        self._survey = Survey(store)
        self._contents: dict[tuple[str, str], _Contents] = {}

    def of_all(self) -> Rulings:
        return self._rule_on(list(self._survey.runs))

    def again(self, run_ids: list[str]) -> Rulings:
        """These runs and their relatives, as the store stands now."""
        self._survey.refresh(again=run_ids)
        return self._rule_on(self._survey.families(run_ids))

    def _rule_on(self, run_ids: Iterable[str]) -> Rulings:
        found, holds = Rulings(), Holds(self._store)
        runs = {run_id: self._survey.runs[run_id] for run_id in run_ids}
        tiers, rules = {}, {}
        for run_id, run in runs.items():
            tiers[run_id], rules[run_id] = self._alone(run, holds, found)
        raised = raised_by_needs(tiers, {run_id: self._survey.needed_by(run_id) for run_id in runs})
        for run_id, run in runs.items():
            tier, needer = raised.get(run_id, (tiers[run_id], None))
            if tier < _present_tier(run) and run.created:
                found.due[run_id] = self._due(run_id, tier, rules[run_id], run.created)
            elif needer and tiers[run_id] < _present_tier(run):
                relation = "its fork" if runs[needer].forked_from == run_id else "its parent"
                found.kept[run_id] = f"{relation} {needer} stays"
        return found

    def _alone(self, run: Seen, holds: Holds, found: Rulings) -> tuple[Tier, str]:
        """The tier that it would have if no other run needed it, and the rule's name."""
        present = _present_tier(run)
        if run.created and self._now - run.created.timestamp() < self._rules.shortest:
            return present, ""
        if run.problem == RUNNING or self._store.is_running(run.id):
            found.kept[run.id] = RUNNING
        elif run.problem or not run.created:
            if self._store.has(run.id):
                found.problems[run.id] = run.problem or "it does not say when it began"
        else:
            try:
                tier, rule = self._by_the_rules(run, self._now - run.created.timestamp())
                if tier >= present:
                    return present, rule
                if not (reason := self._reason_to_stay(run, holds)):
                    return tier, rule
                found.kept[run.id] = reason
            except (RunFileError, OSError) as error:
                if self._store.has(run.id):
                    found.problems[run.id] = problem_of(error)
        return present, ""

    def _by_the_rules(self, run: Seen, age: float) -> tuple[Tier, str]:
        all_notes(self._store, run.id)  # unlike the look-ups below, it raises if they cannot be read
        tags = self._tags(run)
        with RunFile(self._store.path_of(run.id), logged=False) as file, file.reading():
            summary = file.summary()
            marks = {"failed"} if status_of(summary.finish, summary.exit) != "ok" else set()
        marks |= tags.keys() & {"escalated", "flagged", "incident"}
        marks |= {"incident"} if incident_of(self._store, run.id) else set()
        facts = Facts(age=age, marks=marks, tags=tags)
        tier, rule = self._rules.judge(facts)
        if_escalated = self._rules.judge(replace(facts, marks=marks | {"escalated"}))
        if if_escalated[0] != tier and self._read(run.id).is_escalated:  # only this needs the whole run
            tier, rule = if_escalated
        return tier, rule.name

    def _tags(self, run: Seen) -> dict[str, str]:
        """With those that a rule names as they were before they were redacted."""
        tags, originals = current_tags(self._store, run.id, run.tags), original_tags(self._store, run.id)
        for key, value in (rule.tag for rule in self._rules.special if rule.tag):
            if value and key in tags and key in originals and originals[key] == fingerprint(self._store, key, value):
                tags[key] = value
        return tags

    def _reason_to_stay(self, run: Seen, holds: Holds) -> str | None:
        if reason := held_reason(holds, run.id):
            return reason
        if (incident := incident_of(self._store, run.id)) and incident.status != "closed":
            return "its incident is not closed"
        quiet = time.time() - self._store.path_of(run.id).stat().st_mtime
        if not self._read(run.id).is_sealed and quiet < _QUIET_SECONDS:
            return "it has no seal, and may still be written to"
        return None

    def _read(self, run_id: str) -> _Contents:
        """Raises if any of it is damaged."""
        path = self._store.path_of(run_id)
        if (version := (run_id, stamp_of(path))) not in self._contents:
            with RunFile(path, logged=False) as file, file.reading():
                asks = any(rule.name == "escalated" for rule in self._rules.special)
                self._contents[version] = _Contents(file.verify().sealed, asks and is_escalated(file.load()))
        return self._contents[version]

    def _due(self, run_id: str, tier: Tier, rule: str, created: datetime) -> DueRun:
        return DueRun(id=run_id, action=_ACTIONS[tier], rule=rule, created=created, size=size_of(self._store, run_id))


def held_reason(holds: Holds, run_id: str) -> str | None:
    if covering := holds.on(run_id):
        return f"it is under the legal hold {covering[0].id}"
    if possible := holds.unchecked(run_id):
        return f"the legal hold {possible[0].id} is by tag, and the tags of this run or an ancestor cannot be read"
    return None


def is_escalated(run: Recording) -> bool:
    answers = (content.result(step) for step in run.steps.values() if step.kind == "human" and step.state == "ok")
    return any(each.kind == "escalation" for each in annotations_of(run)) or "escalated" in map(verdict_in, answers)


def size_of(store: Store, run_id: str) -> int:
    size = 0
    for path in (store.path_of(run_id), notes_path(store, run_id)):
        with suppress(OSError):
            size += path.lstat().st_size
    return size


def _present_tier(run: Seen) -> Tier:
    return Tier.REDACTED if run.is_redacted else Tier.FULL
