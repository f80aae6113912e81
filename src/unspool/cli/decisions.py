"""The decision log on the screen."""

from __future__ import annotations

import textwrap
from itertools import groupby

from rich.text import Text

from unspool.analysis.views import Decision
from unspool.cli import output
from unspool.cli.screen import Screen, clipped, joined, piece
from unspool.model.words import counted

_STYLES = {"reasoning": "magenta", "plan": "blue", "tool": "cyan", "guardrail": "yellow", "human": "green"}
_STYLES |= dict.fromkeys(("policy", "validation"), "yellow") | dict.fromkeys(("handoff", "escalation"), "green")
_MOST_LINES = 12


def print_decisions(decisions: list[Decision]) -> None:
    if not decisions:
        output.say("the run holds no decisions: no model answered, and nobody was asked")
        return
    screen = Screen()
    width = max(len("step"), *(len(output.one_line(each.step)) for each in decisions))
    kind_width = max(len("reasoning"), *(len(each.kind) for each in decisions))
    indent = width + kind_width + 4
    room = max(screen.width - indent, 24)
    screen.line(Text(f"{'step':{width}}  {'decision':{kind_width}}  and → what followed", "dim"))
    for step, group in groupby(decisions, key=lambda each: each.step):
        label, same_step = output.one_line(step), list(group)
        for decision, following in zip(same_step, [*same_step[1:], None], strict=True):
            first, *rest = _lines(decision, room)
            kind = f"{decision.kind:{kind_width}}", _STYLES.get(decision.kind, "")
            screen.line(Text.assemble((f"{label:{width}}", "bold"), "  ", kind, "  ", first))
            # Thoughts share their action with the choice that comes after them.
            if following is None or decision.kind == "tool" or following.action != decision.action:
                rest.append(clipped(_sequel(decision), room))
            for line in rest:
                screen.line(line, indent=indent)
            label = ""


def _lines(decision: Decision, room: int) -> list[Text]:
    paragraphs = filter(None, map(output.one_line, decision.text.splitlines()))
    wrapped = [line for paragraph in paragraphs for line in textwrap.wrap(paragraph, room)]
    lines = [piece(line, "italic" if decision.kind == "reasoning" else "") for line in wrapped[:_MOST_LINES]]
    if len(wrapped) > _MOST_LINES:
        lines.append(piece(f"… {counted(len(wrapped) - _MOST_LINES, 'more line')}; see --step {decision.step}", "dim"))
    return [piece(decision.verdict, "bold"), *lines] if decision.verdict else lines or [Text()]


def _sequel(decision: Decision) -> Text:
    action = decision.action
    if action == f"tool {decision.text}":
        action = ""
    where = "" if decision.action_step is None else f"step {decision.action_step}"
    outcome = piece(f"✗ {decision.outcome}", "red") if decision.failed else piece(decision.outcome)
    lead = joined(piece(f"→ {where}", "bold"), clipped(piece(action), 70), separator=" ")
    return joined(lead, outcome)
