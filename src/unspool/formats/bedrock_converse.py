"""Amazon Bedrock's Converse API, where a block's only key says what it is."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from unspool.formats import loose, schemas
from unspool.formats.call import Message, ModelRequest, ModelResponse, Part, ToolSchema, Usage, build_request
from unspool.formats.loose import Document, count, table, tables, text, word

_MEDIA = {"image": "image", "audio": "audio", "document": "file", "video": "file"}


def read_request(document: Document) -> ModelRequest:
    messages = [
        Message(text(each.get("role")), _content(each.get("content"))) for each in tables(document.get("messages"))
    ]
    offer = table(document.get("toolConfig"))
    specs = (table(each.get("toolSpec") or each.get("systemTool")) for each in tables(offer.get("tools")))
    tools = [
        ToolSchema(text(spec.get("name")), word(spec.get("description")), schemas.parameters_of(spec) or None)
        for spec in specs
        if spec
    ]
    parameters = loose.without(document, "system", "messages", "toolConfig") | loose.without(offer, "tools")
    return build_request(None, parameters, _content(document.get("system")), messages, tools)


def read_response(document: Document) -> ModelResponse:
    usage, reason = table(document.get("usage")), word(document.get("stopReason"))
    # Tokens read from and written to the cache are not among `inputTokens`.
    given = loose.total(usage, "inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens")
    return ModelResponse(
        model=word(table(table(document.get("trace")).get("promptRouter")).get("invokedModelId")),
        parts=_content(table(table(document.get("output")).get("message")).get("content")),
        usage=Usage(given, count(usage.get("outputTokens")), count(usage.get("cacheReadInputTokens"))),
        finish_reason=reason,
        truncated=reason in ("max_tokens", "model_context_window_exceeded"),
    )


def merge_stream(events: Iterable[Document]) -> tuple[Document, bool]:
    """The answer as it would have come unstreamed, and whether the stream reached its end."""
    whole: Document = {}
    blocks: dict[int, Document] = {}
    for event in events:
        if event.get("type") in ("contentBlockStart", "contentBlockDelta"):
            block = blocks.setdefault(count(event.get("contentBlockIndex")) or 0, {})
            for kind, piece in table(event.get("start") or event.get("delta")).items():
                _add(block, kind, piece)
        elif event.get("type") in ("messageStop", "metadata", "error"):
            whole |= event
    whole["output"] = {"message": {"content": [blocks[index] for index in sorted(blocks)]}}
    return whole, "stopReason" in whole


def _add(block: Document, kind: str, piece: Any) -> None:
    if kind == "text":
        loose.append(block, kind, piece)
    elif kind != "citation":
        inner = block.setdefault(kind, {})
        if isinstance(piece, list):  # of a tool's result
            inner["content"] = tables(inner.get("content")) + piece
        for key, value in table(piece).items():
            if isinstance(value, str):
                loose.append(inner, key, value)
            else:
                inner[key] = value


def _content(blocks: Any) -> list[Part]:
    parts = (_block(kind, given) for block in tables(blocks) for kind, given in block.items() if kind != "cachePoint")
    return [part for part in parts if part != Part(kind="text")]


def _block(kind: str, given: Any) -> Part:
    inner = table(given)
    match kind:
        case "text" | "json":
            return Part(kind="text", text=loose.as_text(given))
        case "citationsContent":
            return Part(kind="text", text="".join(text(each.get("text")) for each in tables(inner.get("content"))))
        case "guardContent" if "text" in inner:
            return Part(kind="text", text=text(table(inner["text"]).get("text")))
        case "reasoningContent":
            thought = table(inner.get("reasoningText")) or inner
            signature = word(thought.get("signature")) or word(inner.get("redactedContent"))
            return Part(kind="reasoning", text=text(thought.get("text")), signature=signature)
        case "toolUse":
            return Part(
                kind="tool_call",
                name=word(inner.get("name")),
                call_id=word(inner.get("toolUseId")),
                arguments=loose.arguments(inner.get("input")),
                hosted=inner.get("type") == "server_tool_use",
            )
        case "toolResult":
            return Part(
                kind="tool_result",
                text="\n".join(part.text for part in _content(inner.get("content"))),
                call_id=word(inner.get("toolUseId")),
                hosted=bool(inner.get("type")),
                failed=inner.get("status") == "error",
            )
    if kind not in _MEDIA:
        return Part(kind=kind, text=loose.as_text(given))
    source = table(inner.get("source"))
    place = text(table(source.get("s3Location")).get("uri")) or text(source.get("text"))
    shown = place or loose.inline_media(inner.get("format"), source.get("bytes"))
    return Part(kind=_MEDIA[kind], text=shown, name=word(inner.get("name")))
