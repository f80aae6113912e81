"""The suspects of a run, for a terminal."""

from __future__ import annotations

from collections.abc import Sequence

from unspool.analysis.why.views import Evidence, Opinion, Sighting, Suspect, Why
from unspool.cli.screen import KIND_STYLES, Screen, joined, piece
from unspool.cli.why_measured import print_dependence, print_outcome, print_search
from unspool.model.words import counted

_OTHERS = 4
_HARMLESS = 3
_SIGHTINGS = 20


def print_why(found: Why, *, full: bool) -> None:
    screen = Screen()
    others = found.suspects
    if found.context:
        print_dependence(screen, found.context, full=full)
    elif found.search and found.step is None:
        print_outcome(screen, found.search)
    elif found.step is None:
        screen.line(piece("Not found:", "bold"), piece(f"the evidence points to no step of run {found.id}."))
        screen.line(piece("Give it a lead: --against a good run, --value the wrong value, or --check a command."))
    else:
        first, *others = found.suspects
        _suspect(screen, first, "bold red", indent=0)
        _evidence(screen, first.evidence, indent=2)
    if found.search:
        print_search(screen, found.id, found.search)
    if found.trail:
        _trail(screen, found.trail, full)
    shown = others if full else others[:_OTHERS]
    for title, blamed in (("Other suspects", True), ("Hints", False)):
        if group := [each for each in shown if each.blamed == blamed]:
            screen.heading(title, "" if blamed else "too weak to blame, or explained by an earlier step")
            for suspect in group:
                _suspect(screen, suspect, "yellow" if blamed else "", indent=2)
                _evidence(screen, suspect.evidence if full else suspect.evidence[:1], indent=4)
    _more(screen, len(others) - len(shown), "step")
    if found.harmless:
        screen.heading("Passed over as harmless")
        _evidence(screen, found.harmless if full else found.harmless[:_HARMLESS], indent=2)
        _more(screen, 0 if full else len(found.harmless) - _HARMLESS, "error")
    if found.opinion:
        _opinion(screen, found.opinion)
    if found.notes:
        screen.line()
    for note in found.notes:
        screen.line(piece(note[:1].upper() + note[1:] + ".", "dim"))


def _suspect(screen: Screen, suspect: Suspect, style: str, indent: int) -> None:
    what = piece(f"{suspect.kind} {suspect.name}", KIND_STYLES.get(suspect.kind, ""))
    screen.line(joined(piece(f"Step {suspect.step}", style), what, piece(suspect.reason)), indent=indent)


def _evidence(screen: Screen, facts: Sequence[Evidence], indent: int) -> None:
    places = ["run" if each.step is None else f"step {each.step}" for each in facts]
    width = max(map(len, places), default=0)
    for place, each in zip(places, facts, strict=True):
        words = piece(each.text + (":" if each.quote else ""))
        label = piece(place, "dim").append(" " * (width - len(place) + 1))
        screen.line(label, words, piece(each.quote or "", "cyan"), indent=indent)


def _trail(screen: Screen, trail: Sequence[Sighting], full: bool) -> None:
    screen.heading("The value's way")
    shown = trail if full or len(trail) <= _SIGHTINGS else [*trail[: _SIGHTINGS - 1], trail[-1]]
    rows = [
        [
            piece(each.step or ""),
            piece(f"{each.kind} {each.name}" if each.kind else "the run", KIND_STYLES.get(each.kind or "", "")),
            piece(each.place),
            piece("" if each.source is None else trail[each.source].step or trail[each.source].place),
            piece(each.quote),
        ]
        for each in shown
    ]
    screen.table(("STEP", "WHAT", "IN ITS", "FROM", "TEXT"), rows, right=("STEP", "FROM"))
    _more(screen, len(trail) - len(shown), "place")


def _opinion(screen: Screen, opinion: Opinion) -> None:
    screen.heading("A model's opinion", f"by {opinion.model}; it is not evidence")
    screen.line(piece("No step:" if opinion.step is None else f"Step {opinion.step}:"), piece(opinion.reason), indent=2)
    if opinion.steps_left_out:
        screen.line(piece(f"It was not shown {counted(opinion.steps_left_out, 'step')}.", "dim"), indent=2)


def _more(screen: Screen, count: int, noun: str) -> None:
    if count > 0:
        screen.line(piece(f"and {counted(count, f'more {noun}')}; see --full", "dim"), indent=2)
