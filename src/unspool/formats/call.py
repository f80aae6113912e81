"""One view of a model call, whichever API carried it. The wire bytes remain the truth."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True, slots=True)
class Part:
    """A piece of a message.

    `kind` is `text`, `refusal`, `reasoning`, `tool_call`, `tool_result`, `image`, `audio`, `file`, or else the
    provider's own name for it. A tool call's `arguments` are parsed, or kept as text if they are not JSON.
    A `hosted` tool is run by the provider, not by the program. For media, `text` says what or where it is.
    """

    kind: str
    text: str = ""
    name: str | None = None
    call_id: str | None = None
    arguments: Any = None
    signature: str | None = None
    hosted: bool = False
    failed: bool = False


@dataclass(frozen=True, slots=True)
class Message:
    role: str
    parts: list[Part]

    @property
    def text(self) -> str:
        return text_of(self.parts)


@dataclass(frozen=True, slots=True)
class ToolSchema:
    name: str
    description: str | None = None
    parameters: Any = None


@dataclass(frozen=True, kw_only=True, slots=True)
class ModelRequest:
    """`system` includes system messages that open the conversation. `parameters` holds every other field."""

    model: str | None = None
    parameters: dict[str, Any] = field(default_factory=dict)
    system: str = ""
    messages: list[Message] = field(default_factory=list)
    tools: list[ToolSchema] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens. `input` includes `cached`, and `output` includes `reasoning`. None means not reported."""

    input: int | None = None
    output: int | None = None
    cached: int | None = None
    reasoning: int | None = None

    @property
    def total(self) -> int:
        return (self.input or 0) + (self.output or 0)


@dataclass(frozen=True, slots=True)
class Token:
    text: str
    logprob: float | None
    alternatives: list[Token] = field(default_factory=list)


@dataclass(kw_only=True, slots=True)
class ModelResponse:
    """`truncated` means that a token limit cut the answer short; `complete`, that the bytes reach its end."""

    id: str | None = None
    request_id: str | None = None
    model: str | None = None
    fingerprint: str | None = None
    parts: list[Part] = field(default_factory=list)
    other_choices: list[list[Part]] = field(default_factory=list)
    logprobs: list[Token] = field(default_factory=list)
    usage: Usage = Usage()
    finish_reason: str | None = None
    truncated: bool = False
    streamed: bool = False
    complete: bool = False
    error: str | None = None

    @property
    def text(self) -> str:
        return text_of(self.parts)

    @property
    def reasoning(self) -> str:
        return "\n\n".join(part.text for part in self.parts if part.kind == "reasoning" and part.text)

    @property
    def tool_calls(self) -> list[Part]:
        return [part for part in self.parts if part.kind == "tool_call"]


def text_of(parts: list[Part]) -> str:
    return "".join(part.text for part in parts if part.kind == "text")


def build_request(
    model: str | None, parameters: dict[str, Any], system: list[Part], messages: list[Message], tools: list[ToolSchema]
) -> ModelRequest:
    """Move the system messages that open a conversation to where the other APIs keep them."""
    opening = next((at for at, each in enumerate(messages) if each.role not in ("system", "developer")), len(messages))
    pieces = system + [part for message in messages[:opening] for part in message.parts]
    prompt = "\n\n".join(part.text for part in pieces if part.text)
    return ModelRequest(model=model, parameters=parameters, system=prompt, messages=messages[opening:], tools=tools)
