"""Where to look first when nothing is broken: the model's decisions that had consequences, the least supported first.

Good runs make such decisions too, so these are never more than hints.
"""

from __future__ import annotations

from collections.abc import Iterator

from unspool.analysis.why import atoms, wording
from unspool.analysis.why.findings import FAINT, WEAK, Finding, fact, outcome
from unspool.analysis.why.flow import Flow
from unspool.analysis.why.story import Act, Story
from unspool.analysis.why.views import Evidence

_DOUBT = 0.05  # what each doubt adds to the score


def hints(story: Story, flow: Flow) -> Iterator[Finding]:
    looked_up: set[str] = set()
    changed: set[str] = set()
    for act in story.calls:
        is_hand_off = bool(wording.HAND_OFF.search(act.name))
        if act.chooser and not act.is_memory and (act.writes or is_hand_off):
            doubts = [fact(act, "the call failed", act.error)] if act.error else []
            if unknown := _without_source(act, act.chooser, flow):
                doubts.append(fact(act.chooser, "nothing earlier holds", ", ".join(unknown)))
            if act.subjects - looked_up:
                doubts.append(Evidence(step=act.index, text="no earlier read covers all that it names"))
            if act.subjects & changed:
                doubts.append(Evidence(step=act.index, text="an earlier change named the same thing"))
            what = "hand the task on" if is_hand_off else "change something"
            yield _hint(act.chooser, f"it chose to {what}, with {act.name}", outcome(act), doubts)
            changed |= act.subjects if act.is_sound else set()
        elif act.is_sound:
            looked_up.update(act.subjects, atoms.atoms_in(atoms.text_of(act.got)))
    for act, following in zip(story.models, [*story.models[1:], None], strict=False):
        if not act.said or not act.said.text or act.said.tool_calls:
            continue
        heard = following.heard if following and following.step.lane == act.step.lane else None
        if following and heard and wording.OBJECTION.search(heard.words[:300]):
            objection = fact(following, "the reply was", heard.words)
            yield _hint(act, "the reply to this answer disputes it", outcome(act), [objection])
        elif wording.GIVING_UP.search(act.said.text):
            yield _hint(act, "it said that something could not be done", outcome(act), [])


def _without_source(act: Act, chooser: Act, flow: Flow) -> list[str]:
    answer = flow.of(chooser, "answer")
    if answer is None or (chooser.heard and chooser.heard.partial):
        return []
    values = filter(atoms.is_telling, atoms.atoms_in(atoms.text_of(act.asked)))
    return [value for value in values if flow.first(value) is answer]


def _hint(act: Act, reason: str, what: Evidence, doubts: list[Evidence]) -> Finding:
    score = round(min(FAINT + _DOUBT * (1 + len(doubts)), WEAK), 2)
    return Finding(act, "decision", score, f"worth a look: {reason}", [what, *doubts])
