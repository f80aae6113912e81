"""What `verify` gathers as it goes."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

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
    ends: list[str] = []  # of the best rising sequence of each length
    before: dict[str, str | None] = {}
    for name in shared:
        length = bisect_left(ends, rank[name], key=rank.__getitem__)
        before[name] = ends[length - 1] if length else None
        ends[length : length + 1] = [name]
    kept, last = set(), ends[-1] if ends else None
    while last is not None:
        kept.add(last)
        last = before[last]
    return [name for name in shared if name not in kept]
