"""The Anthropic Messages API, where a message is a list of blocks."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from unspool.formats import loose
from unspool.formats.call import Message, ModelRequest, ModelResponse, Part, ToolSchema, Usage, build_request
from unspool.formats.loose import Document, count, table, tables, text, word


def read_request(document: Document) -> ModelRequest:
    messages = [
        Message(text(each.get("role")), _content(each.get("content"))) for each in tables(document.get("messages"))
    ]
    tools = [
        ToolSchema(text(each.get("name") or each.get("type")), word(each.get("description")), each.get("input_schema"))
        for each in tables(document.get("tools"))
    ]
    parameters = loose.without(document, "model", "system", "messages", "tools")
    return build_request(word(document.get("model")), parameters, _content(document.get("system")), messages, tools)


def read_response(document: Document) -> ModelResponse:
    usage, reason = table(document.get("usage")), word(document.get("stop_reason"))
    fresh, cached = count(usage.get("input_tokens")), count(usage.get("cache_read_input_tokens"))
    # This API leaves tokens read from and written to its cache out of `input_tokens`; the others count them in.
    total = None if fresh is None else fresh + (cached or 0) + (count(usage.get("cache_creation_input_tokens")) or 0)
    thinking = count(table(usage.get("output_tokens_details")).get("thinking_tokens"))
    return ModelResponse(
        id=word(document.get("id")),
        request_id=word(document.get("request_id")),
        model=word(document.get("model")),
        parts=_content(document.get("content")),
        usage=Usage(total, count(usage.get("output_tokens")), cached, thinking),
        finish_reason=reason,
        truncated=reason in ("max_tokens", "model_context_window_exceeded"),
    )


def merge_stream(events: Iterable[Document]) -> tuple[Document, bool]:
    """The answer as it would have come unstreamed, and whether the stream reached its end."""
    whole: Document = {}
    blocks: dict[int, Document] = {}
    done = False
    for event in events:
        index, delta = count(event.get("index")) or 0, table(event.get("delta"))
        match event.get("type"):
            case "message_start":
                whole |= table(event.get("message"))
            case "content_block_start":
                blocks[index] = table(event.get("content_block"))
            case "content_block_delta":
                block = blocks.setdefault(index, {"type": "text"})
                for key in ("text", "thinking", "signature", "partial_json", "content"):
                    loose.append(block, key, delta.get(key))
            case "message_delta":
                reported = {key: value for key, value in table(event.get("usage")).items() if value is not None}
                whole |= delta | {"usage": table(whole.get("usage")) | reported}
            case "message_stop":
                done = True
            case "error":
                whole["error"] = event.get("error") or event
    for block in blocks.values():
        if streamed := block.pop("partial_json", None):
            block["input"] = loose.arguments(streamed)
    whole["content"] = tables(whole.get("content")) + [blocks[index] for index in sorted(blocks)]
    return whole, done or bool(whole.get("stop_reason"))


def _content(content: Any) -> list[Part]:
    if isinstance(content, str):
        return [Part(kind="text", text=content)] if content else []
    return [_block(block) for block in loose.one_or_many(content)]


def _block(block: Document) -> Part:
    kind = text(block.get("type")) or "text"
    if kind == "text":
        return Part(kind="text", text=text(block.get("text")))
    if kind in ("thinking", "redacted_thinking"):
        signature = word(block.get("signature")) or word(block.get("data"))
        return Part(kind="reasoning", text=text(block.get("thinking")), signature=signature)
    if kind.endswith("tool_use"):
        name, call_id, hosted = word(block.get("name")), word(block.get("id")), kind != "tool_use"
        return Part(kind="tool_call", name=name, call_id=call_id, arguments=block.get("input", {}), hosted=hosted)
    if kind.endswith("tool_result"):
        return Part(
            kind="tool_result",
            text="\n".join(part.text for part in _content(block.get("content"))),
            call_id=word(block.get("tool_use_id")),
            hosted=kind != "tool_result",
            failed=block.get("is_error") is True or text(table(block.get("content")).get("type")).endswith("_error"),
        )
    if kind in ("image", "document"):
        return Part(kind="image" if kind == "image" else "file", text=_source(block), name=word(block.get("title")))
    shown = {key: value for key, value in block.items() if key != "type" and not key.startswith("encrypted_")}
    return Part(kind=kind, text=loose.as_text(shown))


def _source(block: Document) -> str:
    source = table(block.get("source"))
    if source.get("type") == "base64":
        return loose.inline_media(source.get("media_type"), source.get("data"))
    return text(source.get("url") or source.get("file_id") or source.get("data")) or loose.as_text(
        source.get("content")
    )
