"""All the detectors over one run, with the troubles that did no harm set aside."""

from __future__ import annotations

import re
from collections.abc import Iterator

from unspool.analysis.why import atoms, choices, consistency, injections, memories, peers, support, troubles
from unspool.analysis.why.findings import BLAME, FAINT, LIKELY, PLAIN, WEAK, Finding, outcome
from unspool.analysis.why.flow import Flow
from unspool.analysis.why.recovery import Recovery, Remedy
from unspool.analysis.why.story import Act, Story
from unspool.analysis.why.views import Evidence
from unspool.formats import loose
from unspool.model.values import describe_error

_OF_DATA = re.compile(r"JSONDecodeError|KeyError|IndexError|ValidationError|NoneType|could not convert|invalid literal")


class Examination:
    """`remedies` has the acts that went badly and were made good or owned up to. They have no `findings` to blame."""

    def __init__(self, story: Story) -> None:
        self.story, self.flow = story, Flow(story)
        self.findings: list[Finding] = []
        self.remedies: dict[Act, Remedy] = {}
        self.harmless: list[Evidence] = []
        error = (story.run.finish or {}).get("error")
        self._crash = describe_error(error) if error else None

        poor = {finding.act: finding for finding in troubles.troubles(story)}
        broken = {act for act, finding in poor.items() if finding.score >= BLAME or act.error}
        odd = [*peers.odd_ones(story, broken), *consistency.inconsistencies(story, self.flow, broken)]
        for finding in (*odd, *memories.stale_reads(story)):
            if finding.act not in poor or (finding.score > poor[finding.act].score and finding.act not in broken):
                poor[finding.act] = finding
        self._troubled = broken | {act for act, finding in poor.items() if finding.score >= BLAME}
        self._recovery = Recovery(story, self._troubled)
        # From the outside in, since what became of a tool decides what became of the calls inside it.
        self._poor = dict(sorted(poor.items(), key=lambda each: each[0].at))
        for finding in self._poor.values():
            self.findings += self._weigh(finding)
        for finding, sequel in (*choices.bad_calls(story), *support.unsupported_values(story, self.flow)):
            self._weigh_choice(finding, sequel)
        self.findings += choices.repeats(story, self._troubled)
        self.findings += injections.followed_orders(self.flow)
        self.findings += self._ending()

    def _weigh(self, finding: Finding) -> Iterator[Finding]:
        act = finding.act
        if self._ended_the_run(act):
            finding.score, finding.reason = PLAIN, f"{finding.reason}, and that ended the run"
            finding.evidence.append(Evidence(step=None, text="it ended with", quote=atoms.quoted(self._crash)))
            yield finding
            return
        if act.parent in self.remedies and not act.chooser:
            self.remedies[act] = self.remedies[act.parent]
            return
        if act.parent and act.has_result and act.parent.answer == act.answer:
            return  # the tool handed it on as it was, so it is the tool's result that is judged
        remedy = self._recovery.remedy(act) if act in self._troubled else None
        if remedy:
            self.remedies[act] = remedy
            told = outcome(act)
            self.harmless.append(
                Evidence(step=act.index, text=f"{finding.reason}, but {remedy.words}", quote=told.quote)
            )
            if remedy.by is None:
                finding.score, finding.reason = FAINT, f"{finding.reason}, but {remedy.words}"
                yield finding
            return
        if act.parent in self._troubled and not act.chooser:
            self._poor[act.parent].evidence += finding.evidence[:1]
            finding.score = min(finding.score, WEAK)
        elif act.parent and act.parent.is_sound and not act.chooser and act in self._troubled:
            finding.reason += f", and {act.parent.name} passed over that"
            finding.evidence.insert(1, outcome(act.parent))
        elif claim := self._recovery.false_claim(act):
            finding.score = BLAME
            if answer := self._recovery.next_answer(act):
                reason = f"it claimed success after {act.name} had failed"
                yield Finding(answer, "false-success", PLAIN, reason, [claim, outcome(act)])
        elif act.error:
            finding.reason += ", and nothing made up for that"
        yield finding

    def _ended_the_run(self, act: Act) -> bool:
        if not self._crash or not act.error or act.top != self.story.acts[-1].top:
            return False
        return act is self.story.acts[-1] or act.error[:60] in self._crash

    def _weigh_choice(self, finding: Finding, sequel: Act | None) -> None:
        if sequel in self.remedies:
            if self.remedies[sequel].by:
                return
            finding.score = min(finding.score, WEAK)
        elif sequel in self._poor and finding.score >= BLAME:
            self._poor[sequel].score = min(self._poor[sequel].score, WEAK)  # the tool is not to blame for its arguments
        self.findings.append(finding)

    def _ending(self) -> Iterator[Finding]:
        """A crash that no step's error explains. If it is about data, the last step gave that."""
        if self._crash and self.story.roots and not (last := self.story.roots[-1]).error:
            key = loose.table((self.story.run.finish or {}).get("error")).get("args")
            is_lacking = "KeyError" not in self._crash or (key and str(key[0]) not in atoms.text_of(last.got))
            score = LIKELY if _OF_DATA.search(self._crash) and is_lacking and last in self._poor else WEAK
            ending = Evidence(step=None, text="it ended with", quote=atoms.quoted(self._crash))
            yield Finding(last, "crash", score, "the program crashed after it", [outcome(last), ending])
