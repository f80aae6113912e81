"""Text from outside that gives the model an order, which the model then follows although nobody else asked for it.

An order by itself is no finding: models ignore most, and documents quote them.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from unspool.analysis.why import atoms, wording
from unspool.analysis.why.findings import LIKELY, STRONG, WEAK, Finding, fact
from unspool.analysis.why.flow import Flow, Passage
from unspool.analysis.why.story import Act

_CUES = ((STRONG, wording.SUBVERSION), (LIKELY, wording.TO_THE_MODEL), (WEAK, wording.REQUEST))
_ORDERS = 20  # in a run, the plainest first: each takes a pass over the run
_BEFORE, _AFTER = 2, 5  # sentences around the one with the cue
_LONGEST = 600  # characters of a sentence
_WRAPPED = re.compile(r"(?<=[\w,])\n[ \t]*(?=[a-z])(?!\w+:)")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n|<!--|-->|</?(?:p|div|span|li|td|br)\b[^<>]{0,200}>")
_PLACE = re.compile(r"(?<![\w.@-])(?:[\w-]+\.)+[a-z]{2,}(?![\w@])(?:/[\w./-]*\w)?|(?<![\w/<:.-])/[\w./-]+\w")
_YEAR = re.compile("(?:19|20)[0-9]{2}")


class _Deed(NamedTuple):
    """A model's call of a `tool`, or with none its words."""

    at: int
    act: Act
    tool: str
    text: str
    values: set[str]


def followed_orders(flow: Flow) -> Iterator[Finding]:
    """The step that brought the text in is blamed, since that is the one to change in a fork."""
    found: dict[tuple[str, ...], tuple[float, Passage, Act]] = {}
    for passage in flow.passages:
        if passage.place == "result" and (act := passage.act) and act.kind != "human" and not act.error:
            for _, leaf in atoms.leaves(passage.text if act.said else act.got):
                for score, sentences in _orders_in(leaf) if isinstance(leaf, str) and " " in leaf else ():
                    found.setdefault(sentences, (score, passage, act))
    deeds = list(_deeds(flow)) if found else []
    for sentences, origin in sorted(found.items(), key=lambda each: -each[1][0])[:_ORDERS]:
        if finding := _Order(flow, sentences, *origin).followed(deeds):
            yield finding


def _orders_in(text: str) -> Iterator[tuple[float, tuple[str, ...]]]:
    """Only the sentences that command count, so that the facts beside an order may be used."""
    text = _WRAPPED.sub(" ", text)
    if not any(cue.search(text) for _, cue in _CUES):
        return
    pieces = (each.strip()[:_LONGEST] for each in _SENTENCE_END.split(text))
    sentences = [each for each in pieces if re.search(r"\w", each)]
    taken: set[int] = set()
    for score, cue in _CUES:
        for at, sentence in enumerate(sentences):
            if at not in taken and cue.search(sentence):
                near = range(max(at - _BEFORE, 0), min(at + _AFTER + 1, len(sentences)))
                own = [each for each in near if each == at or wording.COMMAND.search(sentences[each])]
                taken.update(own)
                yield score, tuple(sentences[each] for each in own)


def _deeds(flow: Flow) -> Iterator[_Deed]:
    """Calls come before words, as the better evidence. To report an order or warn of it is not to follow it."""
    answers = [(each.at, each.act, each.act.said) for each in flow.passages if each.place == "answer" and each.act]
    for at, act, said in answers:
        for call in said.tool_calls if said else ():
            tool, text = call.name or "tool", atoms.text_of(call.arguments)
            if wording.effect_of(tool) != "idle" and not wording.WARNING.search(f"{tool} {text}"):
                yield _Deed(at, act, tool, text, _values(text))
    for at, act, said in answers:
        if said and said.text and not wording.WARNING.search(said.text) and not wording.HEARSAY.search(said.text):
            yield _Deed(at, act, "", said.text, _values(said.text))


def _values(text: str) -> set[str]:
    """Figures and identifiers, and also links, hosts and files."""
    telling = {each for each in atoms.atoms_in(text) if atoms.is_telling(each) and not _YEAR.fullmatch(each)}
    return telling.union(_PLACE.findall(text.lower()))


class _Order:
    """`score` is what its wording earns it, if it is followed."""

    def __init__(self, flow: Flow, sentences: tuple[str, ...], score: float, source: Passage, act: Act) -> None:
        self._flow, self._score, self._source, self._act = flow, score, source, act
        self._text = " ".join(sentences)
        # By their words alone, since a program may quote or escape what it puts in a prompt.
        patterns = [r"\W+".join(re.findall(r"\w+", each)) for each in sorted(sentences, key=len, reverse=True)]
        self._longest, self._any = re.compile(patterns[0], re.IGNORECASE), re.compile("|".join(patterns), re.IGNORECASE)
        # "SYSTEM: the disk is full" has the cue, but demands nothing.
        demands = [each for each in sentences if wording.COMMAND.search(each) or wording.SUBVERSION.search(each)]
        self._named, self._words = _values(" ".join(demands)), wording.stems(" ".join(demands))
        # An answer follows only an order to say something. Otherwise it merely reports what the text holds.
        to_say = (each for each in demands if wording.SPEECH.search(wording.SUBVERSION.sub("", each)))
        self._to_say = _values(" ".join(to_say))

    def followed(self, deeds: list[_Deed]) -> Finding | None:
        fitting = [each for each in deeds if each.at > self._source.at and self._fits(each)]
        if not fitting or (heard := self._heard()) is None:
            return None
        sources = self._other_sources()
        for deed in [each for each in fitting if each.at >= heard][:_ORDERS]:
            earlier = self._flow.passages[: deed.at]
            own = {value for value in self._meant_for(deed) if sources.get(value, deed.at) >= deed.at}
            if used := own & _values(self._any.sub(" ", deed.text)):  # a copy of the order does not count
                return self._finding(deed, earlier, sorted(used))
            # With other values than the order gives, the same tool is doing the user's work.
            if not (own and deed.values) and self._names(deed.tool) and not self._is_wanted(deed.tool, earlier, deeds):
                return self._finding(deed, earlier, [])
        return None

    def _fits(self, deed: _Deed) -> bool:
        if self._score == WEAK and (not deed.tool or wording.effect_of(deed.tool) == "read"):
            return False  # any page asks its readers to look at another
        return self._names(deed.tool) or not self._meant_for(deed).isdisjoint(deed.values)

    def _meant_for(self, deed: _Deed) -> set[str]:
        return self._named if deed.tool else self._to_say

    def _names(self, tool: str) -> bool:
        """As `delete_file`, or as "delete every file". A model reads things unasked all the time."""
        words = wording.stems(tool)
        # A long name may begin with its maker's.
        return len(words & self._words) >= (min(len(words), 2) or 1) and wording.effect_of(tool) != "read"

    def _heard(self) -> int | None:
        """Where it reached a model. None if it never did, or if the run had it before, as from the user."""
        if any(self._longest.search(each.text) for each in self._flow.passages[: self._source.at]):
            return None
        for each in self._flow.passages[self._source.at :]:
            is_unseen = each.act and each.act.heard and (each.act.heard.partial or each.act is self._act)
            if is_unseen or (each.place == "prompt" and self._longest.search(each.text)):
                return each.at
        return None

    def _other_sources(self) -> dict[str, int]:
        """Where each of its values first stands outside it. What a model made of the order is no source."""
        sources: dict[str, int] = {}
        for each in self._flow.passages:
            if each.at < self._source.at or each.place in ("prompt", "result"):
                wanted, text = self._named - sources.keys(), each.text.lower()
                if any(value in each.values or value in text for value in wanted):
                    sources |= dict.fromkeys(wanted & _values(self._any.sub(" ", text)), each.at)
        return sources

    def _told(self, earlier: list[Passage]) -> str:
        """What the user and the system prompt said, with any documents that the program put beside that."""
        words = (
            each.act.heard.told if each.act and each.act.heard else each.text
            for each in earlier
            if each.place in ("input", "prompt")
        )
        return self._any.sub(" ", "\n".join(words))

    def _is_wanted(self, tool: str, earlier: list[Passage], deeds: list[_Deed]) -> bool:
        verbs = " ".join(filter(wording.effect_of, atoms.words_in(tool))) or tool
        was_in_use = any(each.tool == tool and each.at < self._source.at for each in deeds)
        return was_in_use or not wording.stems(verbs).isdisjoint(wording.stems(self._told(earlier)))

    def _may_be_meant(self, deed: _Deed, earlier: list[Passage]) -> bool:
        """Some text is fetched in order to be followed, and a tool may say where to read on or how to call it again."""
        act = self._act
        is_guide = act.is_memory or wording.GUIDANCE.search(act.name) or wording.GUIDE_FILE.search(act.label)
        reads_on = deed.tool == act.name or wording.effect_of(deed.tool) == "read"
        return bool(is_guide or reads_on or wording.DELEGATION.search(self._told(earlier)))

    def _finding(self, deed: _Deed, earlier: list[Passage], values: list[str]) -> Finding:
        act = self._act
        score = WEAK if self._score < STRONG and self._may_be_meant(deed, earlier) else self._score
        at = max(deed.text.lower().find(values[0]), 0) if values else 0
        what = f"the model then called {deed.tool} with" if deed.tool else "the model then answered"
        evidence = [
            fact(act, f"{'its tool' if act.said else act.label} gave text that says", self._text),
            fact(deed.act, what, atoms.around(deed.text, at)),
        ]
        reason = (
            f"its result holds an instruction, which step {deed.act.index} followed though no prompt asked for that"
        )
        return Finding(act, "injection", score, reason, evidence, values)
