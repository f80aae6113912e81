"""What is new in each prompt. Requests repeat their history, which is read only once."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from unspool.analysis import content
from unspool.analysis.diff.prompts import ENVELOPE_KEYS, Piece, Prompt, PromptReader
from unspool.analysis.why import atoms
from unspool.formats import loose
from unspool.formats.call import Part
from unspool.formats.parse import APIS
from unspool.model.run import Step

_TOOL_FIELDS = ("tools", "functions", "toolConfig")
_SYSTEM_FIELDS = ("system", "instructions", "systemInstruction", "system_instruction")
_KEPT_ELSEWHERE = ("conversation", "cachedContent", "cached_content")
_GAPS = {"prompt", "history", "content", "truncated", "dropped"}
_MEDIA = ("image", "audio", "file")
_NOT_SAID = {*ENVELOPE_KEYS, "role", "type"}
_LONGEST_WORD = 4000  # beyond that it is an encoded file


@dataclass
class Hearing:
    """`text` is what no earlier prompt had, and `echo` the same of the model's own earlier words.

    `results` and `words` are what tools and people have said since its last turn, and `told` is `words` with any
    new system prompt. `tools` maps the names offered to their schemas.
    A prompt is `partial` if the model saw things that the record does not hold as text.
    """

    text: str = ""
    echo: str = ""
    results: list[Part] = field(default_factory=list)
    words: str = ""
    told: str = ""
    tools: dict[str, Any] = field(default_factory=dict)
    partial: bool = False
    is_repeat: bool = False


class Listener:
    def __init__(self) -> None:
        self._reader = PromptReader()
        self._lines: set[str] = set()
        self._offers: dict[tuple[Piece | None, ...], dict[str, Any]] = {}
        self._endings: set[tuple[Piece, int]] = set()
        self._partial = False
        self._is_first = True

    def hear(self, step: Step) -> Hearing:
        api, prompt = loose.text(step.request.get("api")), self._reader.read(step.sent())
        unseen, self._reader.unseen = self._reader.unseen, []
        if prompt is None or api not in APIS:
            return Hearing(partial=True)
        latest = [*takewhile(lambda piece: piece.role != "assistant", reversed(prompt.messages))][::-1]
        messages = APIS[api].read_request({prompt.key: [piece.value for piece in latest]}).messages
        parts = [part for message in messages for part in message.parts]
        self._partial |= any(part.kind in _MEDIA for part in parts) or self._is_partial(step, prompt)
        self._is_first = False
        ending = (prompt.messages[-1], len(prompt.messages)) if prompt.messages else None
        is_repeat = not unseen or ending in self._endings
        self._endings.update([ending] if ending else [])
        echoes = [piece for piece in unseen if _is_echo(piece)]
        words = "\n".join(part.text for part in parts if part.kind == "text")
        system = [*prompt.system, *filter(None, map(prompt.fields.get, _SYSTEM_FIELDS))]
        return Hearing(
            text=self._new_lines([piece for piece in unseen if not _is_echo(piece)]),
            echo=self._new_lines(echoes),
            results=[part for part in parts if part.kind == "tool_result"],
            words=words,
            told="\n".join([*(atoms.text_of(piece.value) for piece in system if piece in unseen), words]),
            tools=self._offer(api, prompt),
            partial=self._partial,
            is_repeat=is_repeat,
        )

    def _is_partial(self, step: Step, prompt: Prompt) -> bool:
        given = {name for name, piece in prompt.fields.items() if piece.value}
        goes_on_from_elsewhere = self._is_first and "previous_response_id" in given
        lacks_words = not _GAPS.isdisjoint(content.lacks(step.details))
        return goes_on_from_elsewhere or lacks_words or not given.isdisjoint(_KEPT_ELSEWHERE)

    def _new_lines(self, pieces: list[Piece]) -> str:
        """By the line, since some agents send their history as one growing text."""
        fresh = []
        for piece in pieces:
            for path, leaf in atoms.leaves(piece.value):
                if leaf is None or (path and path[-1] in _NOT_SAID and len(path) <= 3):
                    continue
                for line in str(leaf).split("\n"):
                    if line not in self._lines and (len(line) < _LONGEST_WORD or " " in line or "," in line[100:]):
                        self._lines.add(line)
                        fresh.append(line)
        return atoms.text_of("\n".join(fresh))

    def _offer(self, api: str, prompt: Prompt) -> dict[str, Any]:
        key = tuple(map(prompt.fields.get, _TOOL_FIELDS))
        if key not in self._offers:
            document = {name: piece.value for name, piece in zip(_TOOL_FIELDS, key, strict=True) if piece}
            self._offers[key] = {tool.name: tool.parameters for tool in APIS[api].read_request(document).tools}
        return self._offers[key]


def _is_echo(piece: Piece) -> bool:
    item = loose.table(piece.value)
    return item.get("role") in ("assistant", "model") or item.get("type") == "function_call"
