"""OpenAI Chat Completions, and the many servers that speak something like it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from unspool.formats import loose
from unspool.formats.call import Message, ModelRequest, ModelResponse, Part, Token, ToolSchema, Usage, build_request
from unspool.formats.loose import Document, count, table, tables, text, word

_REASONING_FIELDS = ("reasoning_content", "reasoning")


def read_request(document: Document) -> ModelRequest:
    messages = [Message(text(each.get("role")), _parts(each)) for each in tables(document.get("messages"))]
    tools = [read_tool(each) for each in tables(document.get("tools")) + tables(document.get("functions"))]
    parameters = loose.without(document, "model", "messages", "tools", "functions")
    return build_request(word(document.get("model")), parameters, [], messages, tools)


def read_response(document: Document) -> ModelResponse:
    first, *others = tables(document.get("choices")) or [{}]
    usage, finish_reason = table(document.get("usage")), word(first.get("finish_reason"))
    return ModelResponse(
        id=word(document.get("id")),
        model=word(document.get("model")),
        fingerprint=word(document.get("system_fingerprint")),
        parts=_parts(table(first.get("message"))),
        other_choices=[_parts(table(choice.get("message"))) for choice in others],
        logprobs=read_logprobs(table(first.get("logprobs")).get("content")),
        usage=Usage(
            count(usage.get("prompt_tokens")),
            count(usage.get("completion_tokens")),
            count(table(usage.get("prompt_tokens_details")).get("cached_tokens")),
            count(table(usage.get("completion_tokens_details")).get("reasoning_tokens")),
        ),
        finish_reason=finish_reason,
        truncated=finish_reason == "length",
    )


def merge_stream(events: Iterable[Document]) -> tuple[Document, bool]:
    """The answer as it would have come unstreamed, and whether the stream reached its end."""
    whole: Document = {}
    choices: dict[int, _Choice] = {}
    done = False
    for event in events:
        done = done or event.get("type") == "[DONE]"
        whole |= {key: event[key] for key in ("id", "model", "system_fingerprint", "usage", "error") if event.get(key)}
        if usage := table(event.get("x_groq")).get("usage"):
            whole["usage"] = usage
        for piece in tables(event.get("choices")):
            choices.setdefault(count(piece.get("index")) or 0, _Choice()).add(piece)
    whole["choices"] = [choices[index].whole() for index in sorted(choices)]
    return whole, done or (bool(choices) and all(choice.finish_reason for choice in choices.values()))


def read_tool(tool: Document) -> ToolSchema:
    inner = table(tool.get("function") or tool.get("custom")) or tool
    name = text(inner.get("name")) or text(tool.get("server_label")) or text(tool.get("type"))
    return ToolSchema(name, word(inner.get("description")), inner.get("parameters", inner.get("format")))


def read_logprobs(entries: Any) -> list[Token]:
    return [_token(each, [_token(top, []) for top in tables(each.get("top_logprobs"))]) for each in tables(entries)]


def _token(entry: Document, alternatives: list[Token]) -> Token:
    return Token(text(entry.get("token")), loose.number(entry.get("logprob")), alternatives)


@dataclass
class _Choice:
    message: Document = field(default_factory=dict)
    content: list[Document] = field(default_factory=list)
    calls: list[Document] = field(default_factory=list)
    open_calls: dict[int | None, Document] = field(default_factory=dict)
    logprobs: list[Document] = field(default_factory=list)
    finish_reason: str | None = None

    def add(self, piece: Document) -> None:
        delta = table(piece.get("delta"))
        for key in ("refusal", *_REASONING_FIELDS):
            loose.append(self.message, key, delta.get(key))
        for part in _content(delta.get("content")):
            if not self.content or self.content[-1]["type"] != part.kind:
                self.content.append({"type": part.kind})
            loose.append(self.content[-1], "text", part.text)
        if audio := table(delta.get("audio")):
            loose.append(self.message.setdefault("audio", {}), "transcript", audio.get("transcript"))
        for call in _calls(delta):
            self._add_call(call)
        self.logprobs += tables(table(piece.get("logprobs")).get("content"))
        self.finish_reason = word(piece.get("finish_reason")) or self.finish_reason

    def _add_call(self, piece: Document) -> None:
        index, call_id = count(piece.get("index")), word(piece.get("id"))
        given = table(piece.get("function") or piece.get("custom"))
        name, arguments = text(given.get("name")), given.get("arguments", given.get("input"))
        call = self.open_calls.get(index)
        # Some servers give every call the same index, or none; a name under a new id then starts the next.
        if call is None or (name and call_id and call["id"] not in (None, call_id)):
            call = self.open_calls[index] = {"id": None, "function": {}}
            self.calls.append(call)
        call["id"] = call["id"] or call_id
        if name != call["function"].get("name"):  # some repeat the name in each piece
            loose.append(call["function"], "name", name)
        loose.append(call["function"], "arguments", loose.as_text(arguments))

    def whole(self) -> Document:
        message = {**self.message, "content": self.content, "tool_calls": self.calls}
        return {"message": message, "logprobs": {"content": self.logprobs}, "finish_reason": self.finish_reason}


def _calls(message: Document) -> list[Document]:
    legacy = table(message.get("function_call"))
    return tables(message.get("tool_calls")) or ([{"function": legacy}] if legacy else [])


def _parts(message: Document) -> list[Part]:
    content = _content(message.get("content"))
    if message.get("role") in ("tool", "function"):
        result = "\n".join(part.text for part in content)
        call_id = word(message.get("tool_call_id"))
        return [Part(kind="tool_result", text=result, name=word(message.get("name")), call_id=call_id)]
    reasoning = next((message[key] for key in _REASONING_FIELDS if word(message.get(key))), None)
    parts = [Part(kind="reasoning", text=reasoning), *content] if reasoning else content
    if refusal := word(message.get("refusal")):
        parts.append(Part(kind="refusal", text=refusal))
    if audio := table(message.get("audio")):
        parts.append(Part(kind="audio", text=text(audio.get("transcript"))))
    for call in _calls(message):
        given = table(call.get("function") or call.get("custom"))
        arguments = loose.arguments(given.get("arguments", given.get("input")))
        parts.append(
            Part(kind="tool_call", name=word(given.get("name")), call_id=word(call.get("id")), arguments=arguments)
        )
    return parts


def _content(content: Any) -> list[Part]:
    if isinstance(content, list):
        return [_piece(each if isinstance(each, dict) else {"text": loose.as_text(each)}) for each in content]
    written = loose.as_text(content)
    return [Part(kind="text", text=written)] if written else []


def _piece(piece: Document) -> Part:
    kind = text(piece.get("type")) or "text"
    inner = piece.get(kind)
    match kind:
        case "image_url":
            return Part(kind="image", text=loose.media(table(inner).get("url", inner)))
        case "input_audio":
            return Part(kind="audio", text=loose.inline_media(table(inner).get("format"), table(inner).get("data")))
        case "file":
            source = loose.media(table(inner).get("file_data")) or text(table(inner).get("file_id"))
            return Part(kind="file", text=source, name=word(table(inner).get("filename")))
        case "thinking":
            return Part(kind="reasoning", text="".join(part.text for part in _content(inner)))
    return Part(kind=kind, text=text(piece.get("text")) or text(inner))
