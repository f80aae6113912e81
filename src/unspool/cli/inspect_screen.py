"""The program at a step, on the screen."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from textwrap import dedent
from typing import Any

from rich.text import Text

from unspool.analysis.inspection import Frame, Inspection, Variable
from unspool.analysis.views import Step
from unspool.cli import output
from unspool.cli.screen import KIND_STYLES, Screen, clipped, joined, piece
from unspool.cli.step import print_conversation
from unspool.model.words import counted

_MAX_CHANGES = 40
_WIDEST_LABEL = 40


def literal(text: str, style: str = "") -> Text:
    """A repr on one line, with the spaces in its strings as they are."""
    return Text(output.verbatim(text).replace("\t", "\\t"), style)


class InspectionScreen(Screen):
    def __init__(self, *, full: bool = False) -> None:
        super().__init__()
        self._full = full

    def all(self, inspection: Inspection, steps: int, *, context: bool = True) -> None:
        self.title(inspection.step, inspection.call, steps)
        if inspection.frames:
            is_over = inspection.step == "end"
            self.heading("Stack", "as these functions ended" if is_over else "innermost first")
        for number, frame in enumerate(inspection.frames):
            if number:
                self.line()
            self.frame(frame, around=1 if number else 2)
            self.variables(frame.variables, indent=4)
        self.memory([each for each in inspection.memory if each.scope != "frame"])
        self.changes(inspection)
        if context and inspection.context is not None:
            self.context(inspection.context, inspection.context_step, inspection.step)

    def title(self, place: int | str, call: Step | None, steps: int) -> None:
        if call is None:
            self.line(piece("At the program's end" if place == "end" else "Before the first step", "bold"))
            return
        style = KIND_STYLES.get(call.kind, "")
        what = joined(piece(call.kind, style), piece(call.name, f"bold {style}"), separator=" ")
        pieces = piece(f"Step {place} of {steps}", "bold"), what, piece(f"at {call.started:.2f} s", "dim")
        self.line(clipped(joined(*pieces, piece(call.summary, "dim")), self.width))

    def frame(self, frame: Frame, *, around: int | None, mark: str = "") -> None:
        """With `around` lines of source on each side of the current one; with none if that is None."""
        place = piece(f"{frame.file}:{frame.line}", "cyan"), piece("in", "dim"), piece(frame.function, "bold")
        self.line(Text(mark), *place, piece("(waiting)" if frame.waiting else "", "dim"), indent=0 if mark else 2)
        if around is None:
            return
        shown = {at: text for at, text in enumerate(frame.source, frame.first_line) if abs(at - frame.line) <= around}
        while shown and not shown[min(shown)] and min(shown) != frame.line:
            del shown[min(shown)]
        while shown and not shown[max(shown)] and max(shown) != frame.line:
            del shown[max(shown)]
        for at, text in zip(shown, dedent("\n".join(shown.values()).expandtabs(4)).split("\n"), strict=False):
            is_here = at == frame.line
            gutter = Text(f"{'→' if is_here else ' '} {at:>{len(str(max(shown)))}} │", "yellow" if is_here else "dim")
            self.fitted(joined(gutter, literal(text, "" if is_here else "dim"), separator=" "), indent=4)

    def variables(self, variables: Sequence[Variable], indent: int) -> None:
        width = min(max((len(each.name) for each in variables), default=0), _WIDEST_LABEL)
        for each in variables:
            name = literal(each.name.ljust(width), "green")
            is_cut = each.size is not None and indent + width + 3 + len(each.value) > self.width
            size = piece(f"({counted(each.size or 0, 'item')})" if is_cut else "", "dim")
            self.fitted(joined(name, Text("=", "dim"), size, literal(each.value), separator=" "), indent)

    def memory(self, variables: Sequence[Variable]) -> None:
        for (holder, scope), held in groupby(variables, lambda each: (each.holder, each.scope)):
            self.heading(f"Memory of {holder}", "globals" if scope == "module" else "")
            self.variables(list(held), indent=2)

    def changes(self, inspection: Inspection) -> None:
        if inspection.changed_since is None:
            return
        self.heading(f"Changed since step {inspection.changed_since} began", "" if inspection.changes else "nothing")
        shown = inspection.changes if self._full else inspection.changes[:_MAX_CHANGES]
        for holder, group in groupby(shown, lambda each: each.holder):
            changes = list(group)
            self.line(piece(f"in {holder}", "dim"), indent=2)
            width = min(max(len(each.path) for each in changes), _WIDEST_LABEL)
            for each in changes:
                sign, style = ("+", "green") if each.before is None else ("-", "red")
                sides = [literal(side) for side in (each.before, each.after) if side is not None]
                if len(sides) == 2:
                    sign, style, room = "~", "yellow", self.width - width - 11
                    room = max(room // 2, room - len(sides[1]))
                    sides = [sides[0] if self._full else clipped(sides[0], max(room, 10)), Text("→", "dim"), sides[1]]
                self.fitted(joined(literal(f"{sign} {each.path:{width}} ", style), *sides, separator=" "), indent=4)
        if more := len(inspection.changes) - len(shown):
            self.line(piece(f"and {more:,} more; `inspect --full` shows them", "dim"), indent=2)

    def context(self, context: dict[str, Any], sent_at: int | str | None, place: int | str) -> None:
        source = "as this step sends it" if sent_at == place else f"as step {sent_at} sent it"
        self.heading("Context window", source + (f" to {context['model']}" if context.get("model") else ""))
        if "messages" in context:
            print_conversation(self, context)
        else:
            self.block(str(context.get("body", "")))

    def fitted(self, text: Text, indent: int) -> None:
        self.line(text if self._full else clipped(text, max(self.width - indent, 20)), indent=indent)
