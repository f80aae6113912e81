"""What a canary compares, and how it judges an outcome."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from unspool.analysis.expectations.checks import Failure
from unspool.analysis.expectations.reading import Expectations
from unspool.experiments.cases.verdicts import failures_of
from unspool.experiments.checks import Check, Checked, GivenCheck, load_check
from unspool.experiments.cohorts.variants import Setup, Variant, program_of
from unspool.experiments.parallel import Needs, map_jobs
from unspool.model.errors import UnspoolError

if TYPE_CHECKING:
    from unspool.experiments.cluster.client import Cluster

ROLES = ("control", "candidate")


class SendableCheck:
    """It travels as it was given, and a worker loads it from its own copy of the project."""

    def __init__(self, given: GivenCheck) -> None:
        self._given, self._check = given, load_check(given)

    def __call__(self, path: Path) -> Checked:
        return self._check(path)

    def __reduce__(self) -> tuple[type[SendableCheck], tuple[GivenCheck]]:
        return SendableCheck, (self._given,)


@dataclass(frozen=True, kw_only=True)
class Arms:
    control: Variant
    candidate: Variant
    setup: Setup
    live: bool
    samples: int
    check: Check | None
    expected: Expectations | None

    @property
    def both(self) -> tuple[Variant, Variant]:
        return self.control, self.candidate

    @property
    def is_judged(self) -> bool:
        return self.check is not None or self.expected is not None

    def needs(self, path: Path) -> Needs:
        return self.setup.needs(path, *self.both)

    def with_real_folders(self) -> Arms:
        """A link on the way to an arm's folder would not be there on a worker."""
        control, candidate = (replace(each, folder=each.folder and Path(each.folder).resolve()) for each in self.both)
        return replace(self, control=control, candidate=candidate)

    def check_judged_alike(self, path: Path, fault: str | None, cluster: Cluster) -> None:
        """A check that lacks something on the workers may fail both arms, and so let any candidate pass."""
        (theirs,) = map_jobs(
            self.fault_in, [path], needs=self.needs, if_lost=lambda _, lost: lost.reason, cluster=cluster
        )
        if theirs != fault:
            raise UnspoolError(
                f"of {path.stem}, a worker says that {theirs or 'it is good'}, and this machine that"
                f" {fault or 'it is good'}; keep what the check needs in the project, and not ignored by git"
            )

    def fault_in(self, path: Path, made_by: Variant | None = None) -> str | None:
        """What the expectations or the check have against the run in this file. It quotes nothing of the run.

        `state` is checked only with `made_by`, whose code replays the run.
        """
        if self.expected and (failures := self._failures(path, self.expected, made_by)):
            return f"the expectation `{failures[0].expectation}` does not hold"
        return "the check fails" if self.check and not self.check(path).is_good else None

    def _failures(self, path: Path, expected: Expectations, made_by: Variant | None) -> list[Failure]:
        if not (expected.state and made_by):
            return failures_of(path, replace(expected, state=[]))
        with program_of(path, made_by, self.setup) as program:
            return failures_of(path, expected, program)
