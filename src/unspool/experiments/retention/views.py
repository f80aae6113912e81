"""What `unspool.prune` and `unspool.erase` return."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from unspool.analysis.views import Printable


@dataclass(frozen=True, kw_only=True)
class DueRun(Printable):
    """`action` is `redact` or `delete`, `rule` is the one that fits, and `size` is in bytes, with the run's notes."""

    id: str
    action: str
    rule: str
    created: datetime
    size: int


@dataclass(frozen=True, kw_only=True)
class Pruned(Printable):
    """A plan, or once it is `done`, what came of it. A plan's `freed` counts only the deletions.

    `kept` says why runs that are due stay all the same, and `problems` why runs could not be judged or changed.
    """

    done: bool
    store: str
    runs: list[DueRun]
    freed: int
    kept: dict[str, str]
    problems: dict[str, str]

    @property
    def ok(self) -> bool:
        return not self.problems


@dataclass(frozen=True, kw_only=True)
class Erased(Printable):
    """A plan, or once it is `done`, what came of it. `subject` is the keyed hash that the access log has for the user.

    `runs` says how each belongs to the user. `left` has what is theirs and stays, and `unchecked` what could not be
    read, each with the reason. `mentions` are other runs that hold the user's id in their text, and stay.
    """

    done: bool
    store: str
    subject: str
    runs: dict[str, str]
    left: dict[str, str]
    unchecked: dict[str, str]
    mentions: list[str]

    @property
    def ok(self) -> bool:
        """Whether no run of the user remains, as far as tags can tell."""
        return (self.done or not self.runs) and not self.left and not self.unchecked
