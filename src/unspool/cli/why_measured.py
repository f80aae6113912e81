"""What the experiments of `why` measured, for a terminal."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from unspool.analysis.why.measured import Dependence, Piece, Search
from unspool.cli.screen import Screen, clipped, joined, piece
from unspool.cli.why_experiments import budget_in_words, cost_in_words
from unspool.model.words import counted

_FLAGS_SHOWN = 6
_PIECES_SHOWN = 4
_HEADLINES = {"undecided": "Undecided:", "passes": "Nothing to find:", "planned": "Planned:"}


def print_outcome(screen: Screen, search: Search) -> None:
    """The first line, where no step was found."""
    screen.line(piece(_HEADLINES.get(search.result, "Not found:"), "bold"), piece(f"{search.summary}."))


def print_search(screen: Screen, run_id: str, search: Search) -> None:
    if search.result == "planned" and search.budget:
        for line in budget_in_words(search.budget):
            screen.line(piece(line), indent=2)
    if search.trials:
        screen.heading("Forks", f"{cost_in_words(search.spent)} spent")
        rows = [
            [
                piece(each.step),
                piece(f"{each.good} of {each.good + each.bad}", "green" if each.good else ""),
                piece(f"{each.low:.0%} to {each.high:.0%}"),
                piece(each.broken or ""),
                piece(f"repaired from {each.repair}" if each.repair else "redone"),
            ]
            for each in search.trials
        ]
        screen.table(("STEP", "GOOD", "95% INTERVAL", "BROKEN", "HOW"), rows, right=("STEP", "GOOD", "BROKEN"))
    if search.branch:
        screen.line(piece(f"Kept as {search.branch_name}; see `unspool diff {run_id} {search.branch}`."))
    if search.allow:
        screen.heading(
            "To see further", "add these where doing it again is safe, or with `sandbox` in the place of `live`"
        )
        for flag in search.allow[:_FLAGS_SHOWN]:
            screen.line(piece(shlex.join(flag.split(" ", 1)), "cyan"), indent=2)
        if (more := len(search.allow) - _FLAGS_SHOWN) > 0:
            screen.line(piece(f"and {more} more; --json has all", "dim"), indent=2)


def print_dependence(screen: Screen, found: Dependence, *, full: bool) -> None:
    room = 1 << 20 if full else screen.width - 20
    screen.line(piece(f"Step {found.step} answered:", "bold"), clipped(piece(found.answer), room))
    if found.result == "planned":
        for line in (f"{counted(len(found.untested), 'piece')} to test", *budget_in_words(found.budget)):
            screen.line(piece(line), indent=2)
        return
    again = f"Sent again unchanged, it gave that answer {found.reproduced} of {counted(found.resent, 'time')}"
    screen.line(piece(f"{again} (noise {found.noise:.2f}). Spent {cost_in_words(found.spent)}.", "dim"))
    if found.influences:
        screen.heading("It depends on", "by the change in the answer, from 0 to 1, beyond the noise")
    elif found.result == "measured":
        screen.heading("Nothing that was left out moved the answer beyond the noise.")
    for each in found.influences:
        together = " (all left out together)" * (len(each.pieces) > 1)
        screen.line(piece(f"{each.change:.2f}", "bold"), piece(f"p = {each.chance:.3f}{together}", "dim"), indent=2)
        _pieces(screen, each.pieces, full, indent=4)
        screen.line(piece("without it:", "dim"), clipped(piece(each.answer), room), indent=4)
    for title, pieces in (("No effect found", found.without_effect), ("Not tested", found.untested)):
        if pieces:
            screen.heading(title)
            _pieces(screen, pieces, full, indent=2)


def _pieces(screen: Screen, pieces: Sequence[Piece], full: bool, indent: int) -> None:
    shown = pieces if full else pieces[:_PIECES_SHOWN]
    for each in shown:
        place = "system prompt" if each.message is None else f"message {each.message}"
        what = each.name if each.kind in ("message", "system") else f"{each.kind} {each.name or ''}"
        words = (place, what, each.step and f"from step {each.step}", each.passage and f"passage {each.passage}")
        line = joined(*(piece(word) for word in words if word), piece(each.quote, "cyan"))
        screen.line(line if full else clipped(line, screen.width - indent), indent=indent)
    if len(pieces) > len(shown):
        screen.line(piece(f"and {len(pieces) - len(shown)} more; see --full", "dim"), indent=indent)
