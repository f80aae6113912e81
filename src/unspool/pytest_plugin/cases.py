"""A regression case as a test."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from contextvars import Context
from pathlib import Path

import pytest

from unspool.experiments.cases.folder import Case, case_at, cases_folder
from unspool.experiments.cases.report import details
from unspool.experiments.cases.running import Job, run_case
from unspool.experiments.warm.pool import keeping_warm
from unspool.model.inert import inert

_WARM = pytest.StashKey[Context]()


def collect(path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """Elsewhere than among the project's cases, one of a case's files alone may be anything."""
    case = case_at(path.parent, parent.config.rootpath)
    is_whole = case.expectations.exists() and case.run.exists()
    is_wanted = path == case.expectations if is_whole else cases_folder(case.project) in path.parents
    return CaseFile.from_parent(parent, path=path) if is_wanted else None


class CaseFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        case = case_at(self.path.parent, self.config.rootpath)
        item = CaseItem.from_parent(self, name=case.folder.name)
        item.case = case
        yield item


class CaseItem(pytest.Item):
    case: Case

    def runtest(self) -> None:
        result = _warm_context(self.session).run(run_case, Job(case=self.case))
        if not result.ok:
            pytest.fail("\n".join(details(result)), pytrace=False)
        if result.warnings:  # not as Python's warnings, which many projects turn into errors
            self.add_report_section("call", "unspool", "\n  ".join([f"case {inert(self.case.name)}", *details(result)]))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"case {self.case.name}"


def _warm_context(session: pytest.Session) -> Context:
    """The cases share warm processes, which the other tests know nothing of."""
    if _WARM not in session.stash:
        session.stash[_WARM], stack = (context := Context()), ExitStack()
        context.run(stack.enter_context, keeping_warm(sum(isinstance(item, CaseItem) for item in session.items), 1))
        session.config.add_cleanup(lambda: context.run(stack.close))
    return session.stash[_WARM]
