"""What `verify` gathers as it goes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from unspool.analysis.diff.sequences import rising
from unspool.analysis.views import Verification

Change = Literal["changed", "removed", "added", "reordered", "cut off", "unsigned"]


class Finding(NamedTuple):
    """`part` is a file in a packet, and `step` a step's number."""

    change: Change
    text: str
    part: str | None = None
    step: str | None = None


@dataclass
class Tally:
    """`is_vouched_for` means that a signature by a given key holds; `signer` and `signed_at` are then its own."""

    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_vouched_for: bool = False
    is_as_recorded: bool = False
    signer: str | None = None
    signed_at: str | None = None

    def find(self, change: Change, text: str, part: str | None = None) -> None:
        self.findings.append(Finding(change, text, part))

    def result(
        self, run_id: str, path: Path, *, sealed: bool, status: str, digest: str | None, packet: bool = False
    ) -> Verification:
        return Verification(
            id=run_id,
            path=path,
            intact=not self.findings,
            sealed=sealed,
            status=status,
            digest=digest,
            problem=self.findings[0].text if self.findings else None,
            packet=packet,
            signed=self.is_vouched_for and not self.findings,
            signed_as_recorded=self.is_as_recorded and not self.findings,
            signer=self.signer,
            signed_at=self.signed_at,
            findings=[each._asdict() for each in self.findings],
            notes=self.notes,
        )


def out_of_place(found: Sequence[str], expected: Sequence[str]) -> list[str]:
    """Of the names that both hold, the fewest that must have moved."""
    rank = {name: place for place, name in enumerate(expected)}
    shared = [name for name in dict.fromkeys(found) if name in rank]
    kept = {at for at, _ in rising(enumerate(rank[name] for name in shared))}
    return [name for at, name in enumerate(shared) if at not in kept]
