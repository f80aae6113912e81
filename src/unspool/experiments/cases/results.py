"""What `promote` and `test` return."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from unspool.analysis.expectations.checks import Failure
from unspool.analysis.views import Printable, as_json
from unspool.model.verdict import Verdict


@dataclass(frozen=True, kw_only=True)
class PersonalData(Printable):
    """One value, of which `sample` shows a little, and the first place in a `file` where it stands."""

    kind: str
    sample: str
    file: str
    where: str


@dataclass(frozen=True, kw_only=True)
class Promoted(Printable):
    """A new case. For a fix, `faulty` has the expectations that the faulty run does not meet.

    A redacted one has the number of values `replaced` and of things `dropped` unread, by kind.
    """

    name: str
    path: Path
    run: str
    fixed_by: str | None
    faulty: list[Failure]
    personal_data: list[PersonalData]
    notes: list[str]
    warnings: list[str]
    replaced: dict[str, int] | None = None
    dropped: dict[str, int] | None = None


@dataclass(frozen=True, kw_only=True)
class CaseResult(Printable):
    """`error` means that the case could not be run. Of its `trials`, `passes` met every expectation.

    `verdict` is that of a replay which was not faithful, and `stderr` the end of a failing program's.
    `model_calls` and `tokens` count what was live.
    """

    name: str
    path: Path
    result: Literal["passed", "updated", "failed", "error"]
    summary: str
    failures: list[Failure] = field(default_factory=list)
    verdict: Verdict | None = None
    stderr: str = ""
    trials: int = 0
    passes: int = 0
    pass_rate: float = 0.0
    model_calls: int = 0
    tokens: int = 0
    duration: float = 0.0
    personal_data: list[PersonalData] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return self.result in ("passed", "updated")


@dataclass(frozen=True, kw_only=True)
class CaseResults:
    """It is true if every case passed, so `assert unspool.test()` means what it says."""

    cases: list[CaseResult]

    @property
    def ok(self) -> bool:
        return all(case.ok for case in self.cases)

    def __bool__(self) -> bool:
        return self.ok

    def to_json(self) -> dict[str, Any]:
        """What `test --json` prints."""
        passed = sum(case.ok for case in self.cases)
        return {"ok": self.ok, "passed": passed, "failed": len(self.cases) - passed, "cases": as_json(self.cases)}
