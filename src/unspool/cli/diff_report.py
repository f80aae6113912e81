"""A diff on the screen: the verdict and a summary, then the steps, then how the runs ended."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from rich.text import Text

from unspool.analysis.branches import parentage
from unspool.analysis.diff.views import Change, Diff, Span, StepDiff
from unspool.analysis.views import RunInfo
from unspool.cli import output
from unspool.cli.diff_changes import marked, print_change
from unspool.cli.screen import Screen, clipped, joined, piece, status_piece
from unspool.cli.timeline import describe_step
from unspool.model.words import counted

_SIGNS = {
    "same": ("=", "dim"),
    "tolerated": ("≈", "yellow"),
    "carried": ("·", "dim"),
    "changed": ("~", "bold yellow"),
    "moved": (">", "bold yellow"),
    "removed": ("-", "bold red"),
    "added": ("+", "bold green"),
}
_STATUS_WORDS = {"removed": "only in A", "added": "only in B", "carried": "carrying an earlier change"}
_QUIET = {"same": "the same", "carried": "the same, but for changes to the prompt that are shown above"}
_MOST_STEPS = 40
_MOST_CHANGES = 12
_MOST_TOOLS = 40


def print_diff(diff: Diff, *, full: bool) -> None:
    screen = Screen()
    screen.line(clipped(_verdict(diff), screen.width))
    screen.fields(
        [
            ("A", _title(diff.a)),
            ("B", _title(diff.b)),
            ("steps", piece(_tally(diff.steps))),
            ("plan", _plan(diff.plan)),
            ("tokens", _tokens(diff.a, diff.b)),
            ("took", _took(diff)),
            ("tolerances", piece("; ".join(diff.tolerances), "yellow")),
            ("noise", _noise(diff.noise)),
            *(("note", piece(note, "yellow")) for note in diff.notes),
        ]
    )
    if any(row.status != "same" for row in diff.steps) or (full and diff.steps):
        _StepTable(screen, diff.steps, full).print()
    for title, remark, changes in (
        ("Ending", "", diff.ending),
        ("Conditions", "these may explain a difference, but are none themselves", diff.conditions),
    ):
        if changes:
            screen.heading(title, remark)
            _print_changes(screen, changes, 2, full)


def _verdict(diff: Diff) -> Text:
    if diff.same:
        return piece("The runs are the same" + (", within the tolerances" if diff.tolerances else ""), "bold green")
    row = next((row for row in diff.steps if row.differs), None)
    if row is None:
        subjects = dict.fromkeys(change.subject for change in diff.ending if not change.tolerance)
        return joined(piece("The runs take the same steps, but differ", "bold red"), piece(", ".join(subjects)))
    lead = piece(f"The runs first differ at step {diff.first_difference}", "bold red")
    return joined(lead, piece(f"{row.step.kind} {row.step.name}"), piece(_cause(row)))


def _cause(row: StepDiff) -> str:
    if row.status != "changed":
        return _STATUS_WORDS.get(row.status, row.status)
    subjects = list(dict.fromkeys(change.subject.partition(",")[0] for change in row.changes if not change.tolerance))
    inner = [f"step {child.step.index} inside it" for child in row.children if child.differs]
    return ", ".join(subjects + inner[:1])


def _title(run: RunInfo) -> Text:
    branch = f"branch {parentage(run)}" if run.parent else ""
    steps = counted(run.step_count, "step")
    return joined(piece(run.id, "bold"), piece(run.name or ""), status_piece(run.status), piece(steps), piece(branch))


def _tally(rows: list[StepDiff]) -> str:
    counts = Counter(row.status for row in rows)
    return ", ".join(f"{counts[status]:,} {_STATUS_WORDS.get(status, status)}" for status in _SIGNS if counts[status])


def _plan(plan: list[Span]) -> Text:
    if all(span.kind == "same" for span in plan):
        return piece(f"the same {counted(len(plan), 'tool call')}" if plan else "")
    pieces: list[Text] = []
    for kind, group in groupby(plan, key=lambda span: span.kind):
        names = [output.one_line(span.text) for span in group]
        if len(names) > 5:
            names[2:-2] = [f"… {len(names) - 4:,} more …"]
        pieces.append(marked(kind, " → ".join(names)))
    return joined(*pieces[:_MOST_TOOLS], piece("…" * (len(pieces) > _MOST_TOOLS)), separator=" → ")


def _tokens(a: RunInfo, b: RunInfo) -> Text:
    ways = ("in", a.input_tokens or 0, b.input_tokens or 0), ("out", a.output_tokens or 0, b.output_tokens or 0)
    return joined(
        *(
            piece(f"{one:,} {way}" if one == other else f"{one:,} → {other:,} {way} ({other - one:+,})")
            for way, one, other in ways
            if one or other
        )
    )


def _took(diff: Diff) -> Text:
    both = " → ".join(output.duration(run.duration) or "?" for run in (diff.a, diff.b))
    remark = "steps from the record take no time" if diff.a.parent or diff.b.parent else ""
    return joined(piece(both), piece(remark, "dim"))


def _noise(counts: dict[str, int]) -> Text:
    sorts = ", ".join(f"{sort} ({count:,})" for sort, count in counts.items())
    return piece(sorts and f"folded away: {sorts}; --noise shows it", "dim")


def _print_changes(screen: Screen, changes: list[Change], indent: int, full: bool) -> None:
    shown = changes if full else sorted(changes, key=lambda change: bool(change.tolerance))[:_MOST_CHANGES]
    for change in shown:
        print_change(screen, change, indent, full=full)
    if rest := len(changes) - len(shown):
        screen.line(piece(f"… {counted(rest, 'more change')}; --full shows all", "dim"), indent=indent)


class _StepTable:
    def __init__(self, screen: Screen, rows: list[StepDiff], full: bool) -> None:
        self._screen, self._full = screen, full
        self._groups = list(self._grouped(rows))
        self._widths = [max(len(_numbers(group, side)) for group in self._groups) for side in "ab"]

    def print(self) -> None:
        screen = self._screen
        screen.line()
        screen.line(Text(f"  {'A':{self._widths[0]}}  B", "dim"))
        shown = self._groups if self._full else self._groups[:_MOST_STEPS]
        for group in shown:
            self._print_group(group)
        if len(shown) < len(self._groups):
            rest = sum(map(len, self._groups[len(shown) :]))
            screen.line(piece(f"… {counted(rest, 'more step')}; --full shows all", "dim"))

    def _grouped(self, rows: list[StepDiff]) -> Iterator[list[StepDiff]]:
        """Steps with nothing new to show share a line."""
        for quiet, group in groupby(rows, key=lambda row: _is_quiet(row) and not self._full):
            if quiet:
                yield list(group)
                continue
            for row in group:
                yield [row]
                yield from self._grouped(row.children)

    def _print_group(self, group: list[StepDiff]) -> None:
        row = group[0]
        status = "carried" if any(each.status == "carried" for each in group) else row.status
        numbers = "".join(f"{_numbers(group, side):{width}}  " for side, width in zip("ab", self._widths, strict=True))
        lead = Text.assemble(_SIGNS[status], " ", (numbers, "dim" if status in _QUIET else "bold"))
        if len(group) > 1:
            what = piece(f"{len(group):,} steps, {_QUIET[status]}", "dim")
        else:
            what = describe_step(row.step) if status != "changed" else _changed_step(row)
            if status in ("moved", "carried"):
                what = joined(piece("moved" if status == "moved" else "carries the change", "dim"), what)
        depth = "  " * str(row.step.index).count(".")
        self._screen.line(clipped(Text.assemble(lead, depth, what), self._screen.width))
        _print_changes(self._screen, row.changes, lead.cell_len + len(depth) + 2, self._full)


def _is_quiet(row: StepDiff) -> bool:
    return row.status in _QUIET and not row.changes and all(map(_is_quiet, row.children))


def _numbers(group: list[StepDiff], side: str) -> str:
    steps = sorted(filter(None, (getattr(row, side) for row in group)), key=lambda step: step.started)
    ends = dict.fromkeys(output.one_line(step.index) for step in steps[:1] + steps[-1:])
    return "-".join(ends)


def _changed_step(row: StepDiff) -> Text:
    """Its name and costs. What it asked and got follows as changes."""
    a, b = row.a, row.b
    assert a
    assert b
    costs = []
    if (a.input_tokens, a.output_tokens) != (b.input_tokens, b.output_tokens):
        one, other = (f"{(step.input_tokens or 0) + (step.output_tokens or 0):,}" for step in (a, b))
        costs.append(f"{one} → {other} tokens")
    if a.origin == b.origin == "live" and None not in (a.duration, b.duration):
        costs.append(" → ".join(dict.fromkeys(output.duration(step.duration) for step in (a, b))))
    return joined(describe_step(replace(b, summary="", error=None, state="ok")), piece(", ".join(costs), "dim"))
