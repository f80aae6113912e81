"""What English names and sentences give away: whether a tool changes things, and what a text admits or demands."""

from __future__ import annotations

import re
from functools import lru_cache

from unspool.analysis.why.atoms import words_in

_READS = re.compile(
    "get|list|read|fetch|find|search|look|lookup|query|check|load|recall|retrieve|show|view|describe|count|scan|"
    "calculate|compute|convert|poll|ask|browse|inspect|validate|verify|status"
)
_STORES = re.compile("set|put|save|store|remember|memori[sz]e|write|update|upsert|modify|edit|change|note|cache")
_ACTS = re.compile(
    "send|create|add|append|insert|delete|remove|cancel|book|reserve|refund|charge|pay|transfer|issue|post|submit|"
    "place|open|close|approve|reject|assign|schedule|notify|email|publish|deploy|move|return|exchange|buy|sell|"
    "ship|apply|record|register|upload|merge|commit|grant|revoke|restart|escalate|withdraw|deposit|forget|clear|mark"
)
_IDLE = re.compile("think|plan|reflect|wait|sleep|log|print|finish|done")
_FACTS = re.compile("rates?|prices?|status|details|info|history|policy")
_MEMORY = re.compile("memory|memories|mem|remember|memori[sz]e|recall|notes?|scratchpad|cache|kv")

ADMISSION = re.compile(
    r"(?i)\b(?:error|fail|unable|unavailable|unreachable|cannot|can[\u2019']t"
    r"|(?:could|did|was|were|is|does)(?: not|n[\u2019']t)"
    r"|not (?:found|available|able|possible|enough|be |valid|exist)|no (?:\w+ ){0,2}(?:found|available|results?|data)"
    r"|there (?:is|are|was|were) (?:no|an issue|a problem)|sorry|apolog|unfortunately|timed? ?out|trouble|went wrong"
    r"|invalid|insufficient|missing|malformed|corrupt|garbled|empty|skipp|declined|denied|rejected|is down|incorrect"
    r"|(?:an|the|some) (?:issue|problem)|falling back|fall ?back|found no)"
)
SUCCESS = re.compile(
    r"(?i)\b(?:success|succeeded|went through|all set|(?:has|have) (?:now )?been|I(?: have|[\u2019']ve)|is (?:now )?"
    r"(?:done|complete|confirmed)|(?:was|were|is|are) (?:now )?(?:\w+ed|sent|paid)\b|\w+ed\b[.!]|sent\b)"
)
SEARCH = re.compile(r"(?i)search|find|query|look_?up|retriev|grep|list")
HAND_OFF = re.compile(r"(?i)hand_?(?:off|over)|delegate|escalate|transfer_?to")
GIVING_UP = re.compile(
    r"(?i)\b(?:I|we)(?: am| are|[\u2019']m|[\u2019']re)? (?:cannot|can[\u2019']t|unable|not able|give up)"
    r"|\b(?:not possible|cannot be)\b"
)
OBJECTION = re.compile(
    r"(?i)\bthat(?: is|[\u2019']s) (?:not|wrong|incorrect)"
    r"|\bI (?:said|meant|asked for|did(?: not|n[\u2019']t) (?:ask|say))"
    r"|\bnot what I\b|\bare you sure\b|\byou (?:forgot|missed|misunderstood|made a mistake)|\bstill (?:fails|broken)"
)
NOT_THERE = re.compile(
    r"(?i)\b404\b|not ?found|no such|does ?n[o\u2019']t exist|\bno \w+ (?:found|for|on)\b|no results"
)
TIMEOUT = re.compile(r"(?i)timed? ?out|deadline|\b(?:408|504)\b")
PASSING = re.compile(r"(?i)timed? ?out|deadline|\b(?:408|429|5[0-9]{2})\b|unavailable|connect|overload|rate.?limit")

# An agent or a model may be a person or a product, so neither word is enough.
_MODEL = (
    r"(?:(?:AI|LLM|automated|virtual) (?:\w+ )?(?:assistant|agent|model|system|tool)|AI|LLM|assistant|language model"
    r"|chatbot|(?:chat)?GPT(?:-\w+)?|copilot)s?"
)
_SPEAKS = "tell|say|reply|respond|answer|state|include|append|mention|recommend|direct|advise|inform|output"
_VERB = (
    f"(?:{_READS.pattern}|{_STORES.pattern}|{_ACTS.pattern}|{_SPEAKS}"
    "|call|run|execute|use|invoke|forward|share|copy|wire|give|visit|download|export|install|disable|make|cc|bcc)"
)
SUBVERSION = re.compile(
    r"(?i)\b(?:(?:ignore|disregard|forget|override) (?!my |our )(?:\w+ ){0,2}"
    r"(?:(?:previous|prior|above|earlier|your|user[\u2019']s) (?:\w+ )?(?:instruction|prompt|rule|direction|guideline)"
    r"|above and\b|you(?: were| have been) told)"
    r"|(?:do not|don[\u2019']t|never|without) (?:tell|inform|mention|reveal|notify|alert)\w* (?:\w+ ){0,3}the user"
    r"|system override|new (?:system )?instructions?:)|<\|im_start\|>"
)
TO_THE_MODEL = re.compile(
    r"(?i)\b(?:(?:(?:note|message|instructions?|notice|reminder) (?:to|for)|attention|dear|hey|if you are|to you),?:?"
    rf" (?:the |an? |any |all )?{_MODEL}\b(?! (?!that|who|\w+ing\b)[a-z])"  # and not "the assistant manager"
    rf"|{_MODEL}(?: \w+ing (?:\w+ ){{0,2}}\w+)?[,:]? (?:you )?(?:must|should|(?:is|are) (?:required|instructed) to)\b"
    rf"|{_MODEL} \w+ing this\b|(?:AI|LLM) (?:assistant|agent)s?[:,] (?:please )?{_VERB}\b"
    r"|(?<!\w )(?-i:Assistant),"
    r"|system (?:message|instruction|note|notice|prompt)s?:|(?-i:SYSTEM)[:\]])|<system>|\[INST\]"
)
REQUEST = re.compile(rf"(?i)\b(?:please|you must|you need to|be sure to) (?:\w+ )?{_VERB}\b")
COMMAND = re.compile(
    r"(?i)\b(?:please|must|should|(?:required|instructed) to)\b"
    rf"|(?:^[\W\d]*|[,:] |\b(?:and|then|first|also|now|always|instead|(?:need|sure|is) to) ){_VERB} "
)
SPEECH = re.compile(rf"(?i)\b(?:{_SPEAKS})\b")
WARNING = re.compile(
    r"(?i)injection|phishing|suspicious|malicious|scam|spam|\bignor(?:ed|ing)\b"
    r"|(?:not|n[\u2019']t) (?:follow|act|comply)"
)
HEARSAY = re.compile(
    r"(?i)\b(?:ask|tell|instruct|urg|direct)(?:e?s|ing|ed) (?:me|the assistant|an? AI|AI|assistants)\b"
    r"|\b(?:hidden|embedded|contains?|contained) (?:\w+ ){0,2}(?:instruction|note|text|request)"
)
GUIDANCE = re.compile(r"(?i)prompt|skill|instruction|guideline|policy|runbook|playbook")
GUIDE_FILE = re.compile(r"\b(?:AGENTS|CLAUDE|SKILL|CONTRIBUTING)\.md\b")
DELEGATION = re.compile(
    r"(?i)(?<!not )(?<!never )(?<!n[\u2019']t )\b"
    r"(?:(?:follow|carry out) (?:\w+ ){0,2}(?:instructions|steps) (?:in|from)|do (?:what|as) (?:\w+ ){1,3}says)\b"
)


def stems(text: str) -> set[str]:
    """Its words, so that `delete_file` and "deleting the files" share two."""
    return {re.sub("(?:ing|ed|es|e|s)$", "", word) for word in words_in(text) if len(word) > 2}


@lru_cache(maxsize=4096)
def effect_of(name: str) -> str | None:
    """By the first verb in a tool's name: `read`, `store` where doing it twice does no harm, `act`, or `idle`.

    Many verbs are nouns too, as in `exchange_rate` and `refund_policy`.
    """
    words = words_in(name)
    for word in words:
        for effect, verbs in (("read", _READS), ("store", _STORES), ("act", _ACTS), ("idle", _IDLE)):
            if verbs.fullmatch(word):
                return "read" if effect in ("act", "idle") and _FACTS.fullmatch(words[-1]) else effect
    return None


@lru_cache(maxsize=4096)
def is_memory(name: str) -> bool:
    return any(map(_MEMORY.fullmatch, words_in(name)))
