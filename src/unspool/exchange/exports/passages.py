"""What a person reads of each step: only what it added to the conversation."""

from __future__ import annotations

import json
import shlex
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from unspool.analysis import content
from unspool.analysis.history import Requests
from unspool.formats import loose
from unspool.formats.call import Part
from unspool.model.run import Step

_Key = tuple[str, str, str]
_ROLES = ("user", "assistant", "system", "developer", "tool")
_KINDS = ("refusal", "reasoning", "image", "audio", "file")


class Passage(NamedTuple):
    """`label` is in our own words. `text` is recorded."""

    label: str
    text: str


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


class Conversation:
    """Give it the steps in order."""

    def __init__(self) -> None:
        self._requests = Requests()
        self._keys: list[_Key] = []  # of the last request's parts
        self._ends = [0]  # where each of its messages ends among them
        self._met = Counter[_Key]()
        self._told = Counter[_Key]()
        self._successions: set[tuple[_Key, _Key]] = set()
        self._results = Counter[str]()  # shown with their steps, and not yet met in a request
        self._settings: set[Passage] = set()

    def passages(self, step: Step) -> list[Passage]:
        found = self._model(step) if step.kind == "model" else self._other(step)
        return [each for each in found if each.text.strip()]

    def _model(self, step: Step) -> Iterator[Passage]:
        asked, kept = self._requests.read(step)
        offered = ", ".join(tool.name for tool in asked.tools)
        for setting in (Passage("System prompt", asked.system), Passage("Tools offered", offered)):
            if setting not in self._settings:
                self._settings.add(setting)
                yield setting
        keys, met, start = self._keys, self._met, self._ends[kept]
        met.subtract(keys[start:])
        del keys[start:], self._ends[kept + 1 :]
        for message in asked.messages[kept:]:
            keys += [_key(message.role, part) for part in message.parts]
            self._ends.append(len(keys))
        parts = [(message.role, part) for message in asked.messages[kept:] for part in message.parts]
        for position, ((role, part), key) in enumerate(zip(parts, keys[start:], strict=True), start):
            met[key] += 1
            # In a sliding window a second "yes" may come once the first is gone. What it follows gives it away.
            is_reply = 0 < position == len(keys) - 1 and (keys[-2], key) not in self._successions
            if met[key] > self._told[key] or (is_reply and part.kind == "text" and self._told[keys[-2]]):
                self._told[key] = max(self._told[key], met[key])
                if not (part.kind == "tool_result" and self._was_shown(part.text)):
                    yield _passage(role, part)
        self._successions.update(pairwise(keys[max(start - 1, 0) :]))
        said = Counter[_Key]()
        for part in content.answer(step).parts:
            said[key := _key("assistant", part)] += 1
            self._told[key] = max(self._told[key], met[key] + said[key])
            yield _passage("assistant", part)

    def _was_shown(self, text: str) -> bool:
        for form in (text, as_text(loose.parse_json(text, otherwise=text))):
            if self._results[form] > 0:
                self._results[form] -= 1
                return True
        return False

    def _other(self, step: Step) -> Iterator[Passage]:
        asked, got = content.request_view(step), content.response_view(step)
        if step.kind == "http":
            yield Passage("Request", f"{asked.get('method', '')} {asked.get('url', '')}\n{asked.get('body', '')}")
            yield Passage("Response", f"{got.get('status', '')} {got.get('reason') or ''}\n{got['body']}")
            return
        if step.kind == "command":
            argv = asked.get("argv")
            line = shlex.join(map(str, argv)) if isinstance(argv, list) else loose.as_text(asked.get("shell"))
            yield from (Passage("Command", line), Passage("Output", got["stdout"]), Passage("Errors", got["stderr"]))
            return
        for field in ("prompt", "statement", "key", "parameters", "arguments"):
            if asked.get(field) not in (None, {}, []):
                yield Passage(field.capitalize(), as_text(asked[field]))
        if "result" in got:
            self._results.update({as_text(got["result"]), str(got["result"])})  # as agents hand a result to a model
            yield Passage("Result", as_text(got["result"]) or '""')


def _key(role: str, part: Part) -> _Key:
    if part.kind == "tool_call":
        return part.kind, part.name or "", json.dumps(part.arguments, sort_keys=True)
    side = "assistant" if role == "model" else role
    return part.kind, (part.call_id or "") if part.kind == "tool_result" else side, part.text.strip()


def _passage(role: str, part: Part) -> Passage:
    if part.kind == "tool_call":
        return Passage("Tool call", f"{part.name} {as_text(part.arguments)}")
    if part.kind == "tool_result":
        return Passage("Tool result" + ", marked as an error" * part.failed, part.text)
    speaker = role.capitalize() if role in _ROLES else "Message"
    text = part.text if role in _ROLES else f"{role}: {part.text}"
    return Passage(speaker + (f" ({part.kind})" if part.kind in _KINDS else ""), text)
