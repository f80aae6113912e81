"""From findings to suspects in order, each with where its values went next."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice

from unspool.analysis import content
from unspool.analysis.why import atoms
from unspool.analysis.why.findings import BLAME, Finding
from unspool.analysis.why.flow import USES, Flow, Passage
from unspool.analysis.why.hints import hints
from unspool.analysis.why.story import Story
from unspool.analysis.why.views import Evidence, Suspect

# A fault spoils what follows it, so the earliest comes first unless a later one is this much surer.
_MARGIN = 0.31
_MAX_SUSPECTS = 50
_FOLLOWED = 20  # values of one step
_WHERE = {"arguments": "into the arguments of {}", "answer": "into the model's answer", "output": "into its output"}


def in_order(findings: Iterable[Finding]) -> list[list[Finding]]:
    """Those of each top-level step, the strongest first."""
    groups: dict[int, list[Finding]] = {}
    for finding in sorted(findings, key=lambda each: (-each.score, each.act.at)):
        groups.setdefault(finding.act.top, []).append(finding)
    best = max((group[0].score for group in groups.values()), default=0)

    def place(group: list[Finding]) -> tuple[float, int]:
        score = group[0].score
        return -(2 if score > max(best - _MARGIN, BLAME - 0.001) else 1 if score >= BLAME else score), group[0].act.top

    return sorted(groups.values(), key=place)


def rank(story: Story, flow: Flow, findings: Iterable[Finding], lead: Finding | None = None) -> list[Suspect]:
    """`lead` comes first whatever else was found."""
    findings = list(findings)
    if not lead and all(each.score < BLAME for each in findings):
        findings += hints(story, flow)
    groups = in_order(findings)
    if lead:
        same = [each for group in groups for each in group if each.act.top == lead.act.top and each is not lead]
        groups = [[lead, *same], *(group for group in groups if group[0].act.top != lead.act.top)]
    tops = {int(step.number): step for step in story.run.top_level}
    suspects = []
    for first, *others in groups[:_MAX_SUSPECTS]:
        evidence = list(first.evidence)
        for other in others[:3]:
            if other.score >= BLAME and other.reason != first.reason:
                evidence += [Evidence(step=other.act.index, text=other.reason), *other.evidence]
        step = tops.get(first.act.top, first.act.step)
        reason = first.reason
        if first.act.unrecorded:
            reason = f"of {first.act.name}, whose result is in its prompt: {reason}"
        elif first.act.step is not step:
            reason = f"inside it, at step {first.act.index}, {reason}"
        suspects.append(
            Suspect(
                step=first.act.top,
                kind=content.kind_of(step),
                name=step.name,
                finding=first.kind,
                reason=reason,
                score=first.score,
                blamed=first.score >= BLAME,
                evidence=list(dict.fromkeys([*evidence, *_sequel(first, story, flow)])),
            )
        )
    return suspects


def _sequel(finding: Finding, story: Story, flow: Flow) -> Iterator[Evidence]:
    """The next uses of the values that the step brought in, or else what was done next."""
    act = finding.act
    source = flow.of(act, "answer" if act.said else "result")
    uses: dict[Passage, str] = {}
    if source and not act.error:
        own = (each for each in source.values if atoms.is_telling(each) and flow.first(each) is source)
        for value in islice(finding.values or own, _FOLLOWED):
            for passage in flow.later(value, source):
                is_copy = passage.act and (passage.act.top == act.top or _only_carries(passage))
                if passage.place in USES and not is_copy:
                    uses.setdefault(passage, value)
    ordered = sorted(uses, key=lambda each: each.at)
    for passage in dict.fromkeys(ordered[:2] + ordered[-1:]):
        where = _WHERE[passage.place].format(passage.act.name if passage.act else "")
        yield Evidence(step=passage.index, text=f"the value went {where}", quote=passage.quote(uses[passage]))
    if not uses and not act.said:
        later = (each for each in story.after(act, 50) if each.said and not each.error)
        if (reader := next(later, None)) and (answer := flow.of(reader, "answer")):
            yield Evidence(step=reader.index, text="the model went on with", quote=atoms.quoted(answer.text))


def _only_carries(passage: Passage) -> bool:
    """A model's call is shown where it is made, and a tool's own requests not at all."""
    act = passage.act
    return bool(act and ((act.chosen and act.said and not act.said.text) or (act.parent and not act.chooser)))
