"""What a detector reports."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from unspool.analysis.why.atoms import quoted
from unspool.analysis.why.story import Act
from unspool.analysis.why.views import Evidence

# A score says how seldom the sign turns up in a good run. The levels are judgement, and no fitted probabilities.
PLAIN = 0.9  # the record itself shows that this is wrong
STRONG = 0.75  # wrong, unless the program is unusual
LIKELY = 0.6  # odd, and at odds with the rest of the run
BLAME = 0.5
WEAK = 0.4  # good runs have this too
FAINT = 0.2


@dataclass(eq=False)
class Finding:
    """`values` are those to follow through the run; with none, whatever the step brought in is followed."""

    act: Act
    kind: str
    score: float
    reason: str
    evidence: list[Evidence] = field(default_factory=list)
    values: list[str] = field(default_factory=list)


def fact(act: Act, text: str, value: Any) -> Evidence:
    return Evidence(step=act.index, text=text, quote=quoted(value))


def outcome(act: Act) -> Evidence:
    if act.error:
        return fact(act, f"{act.label} failed", act.error)
    if act.said and act.said.tool_calls and not act.said.text:
        return fact(act, "the model called", ", ".join(str(call.name) for call in act.said.tool_calls))
    if act.said:
        return fact(act, "the model answered", act.said.text)
    return fact(act, f"its prompt says that {act.label} gave" if act.unrecorded else f"{act.label} gave", act.got)
