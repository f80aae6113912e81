"""An agent resends its history with each request. Here each message is read once."""

from __future__ import annotations

from dataclasses import replace

from unspool.analysis.diff.prompts import Piece, PromptReader
from unspool.formats import loose
from unspool.formats.call import Message, ModelRequest
from unspool.formats.parse import APIS, parse_request, read_request
from unspool.model.run import Step


class Requests:
    """It is quickest when given the model calls in order."""

    def __init__(self) -> None:
        self._reader = PromptReader()
        self._shape = ("", "")  # of the last request: its API, and the name of its list
        self._pieces: list[Piece] = []
        self._messages: list[Message] = []

    def read(self, step: Step) -> tuple[ModelRequest, int]:
        """The request, and how many of its first messages are those of the last one."""
        api, url, body = loose.text(step.request.get("api")), loose.text(step.request.get("url")), step.sent()
        prompt = self._reader.read(body) if api in APIS else None
        self._reader.unseen.clear()
        before, self._pieces = self._pieces, []
        if not prompt or not prompt.messages:
            return parse_request(api, body, url), 0
        shared = _shared(before, prompt.messages) if self._shape == (api, prompt.key) else 0
        fields = {name: piece.value for name, piece in prompt.fields.items()}
        rest = read_request(api, fields | {prompt.key: [each.value for each in prompt.system]}, url)
        if rest.messages or not all(isinstance(each.value, dict) for each in prompt.messages[shared:]):
            return parse_request(api, body, url), 0
        self._shape, self._pieces = (api, prompt.key), prompt.messages
        kept = shared and len(self._messages) - len(self._parsed(before[shared:]))
        self._messages = self._messages[:kept] + self._parsed(prompt.messages[shared:])
        return replace(rest, messages=self._messages), kept

    def _parsed(self, pieces: list[Piece]) -> list[Message]:
        """After a user's turn, so that a system message among them is not taken for the system prompt."""
        api, key = self._shape
        return APIS[api].read_request({key: [{"role": "user"}, *(each.value for each in pieces)]}).messages[1:]


def _shared(before: list[Piece], now: list[Piece]) -> int:
    """It never ends in an answer, since one answer may be several items."""
    length = len(before)
    if now[:length] != before:
        length = next((at for at, (a, b) in enumerate(zip(before, now, strict=False)) if a is not b), len(now))
    while length and now[length - 1].role == "assistant":
        length -= 1
    return length
