"""The OpenAI Responses API, where input and output are both lists of items."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from unspool.formats import loose
from unspool.formats.call import Message, ModelRequest, ModelResponse, Part, Usage, build_request
from unspool.formats.loose import Document, count, table, tables, text, word
from unspool.formats.openai_chat import read_logprobs, read_tool

_ENDINGS = ("response.completed", "response.incomplete", "response.failed", "response.cancelled", "response.done")
_RUN_BY_THE_PROGRAM = ("function", "custom_tool", "computer", "local_shell", "shell", "apply_patch")
_ARGUMENT_FIELDS = ("arguments", "input", "action", "operation", "queries", "code")

# For each kind of delta: the type of its item, the list in the item and the type of the entry, and the field.
_DELTAS = {
    "response.output_text.delta": ("message", "content", "output_text", "text"),
    "response.refusal.delta": ("message", "content", "refusal", "refusal"),
    "response.reasoning_text.delta": ("reasoning", "content", "reasoning_text", "text"),
    "response.reasoning_summary_text.delta": ("reasoning", "summary", "summary_text", "text"),
    "response.function_call_arguments.delta": ("function_call", "", "", "arguments"),
    "response.mcp_call_arguments.delta": ("mcp_call", "", "", "arguments"),
    "response.custom_tool_call_input.delta": ("custom_tool_call", "", "", "input"),
}


def read_request(document: Document) -> ModelRequest:
    given = document.get("input")
    messages: list[Message] = []
    for item in [{"role": "user", "content": given}] if isinstance(given, str) else tables(given):
        role = role_of(item)
        if role == "assistant" and messages and messages[-1].role == role:
            messages[-1].parts.extend(_parts(item))  # one turn is several items
        else:
            messages.append(Message(role, _parts(item)))
    tools = [read_tool(each) for each in tables(document.get("tools"))]
    parameters = loose.without(document, "model", "instructions", "input", "tools")
    system = _content(document.get("instructions"))
    return build_request(word(document.get("model")), parameters, system, messages, tools)


def role_of(item: Document) -> str:
    return text(item.get("role")) or ("tool" if text(item.get("type")).endswith("_output") else "assistant")


def read_response(document: Document) -> ModelResponse:
    items, usage = tables(document.get("output")), table(document.get("usage"))
    pieces = [piece for item in items for piece in tables(item.get("content"))]
    reason = word(table(document.get("incomplete_details")).get("reason")) or word(document.get("status"))
    return ModelResponse(
        id=word(document.get("id")),
        model=word(document.get("model")),
        parts=[part for item in items for part in _parts(item)],
        logprobs=[token for piece in pieces for token in read_logprobs(piece.get("logprobs"))],
        usage=Usage(
            count(usage.get("input_tokens")),
            count(usage.get("output_tokens")),
            count(table(usage.get("input_tokens_details")).get("cached_tokens")),
            count(table(usage.get("output_tokens_details")).get("reasoning_tokens")),
        ),
        finish_reason=None if reason in ("queued", "in_progress") else reason,
        truncated=reason == "max_output_tokens",
    )


def merge_stream(events: Iterable[Document]) -> tuple[Document, bool]:
    """The answer as it would have come unstreamed, and whether the stream reached its end."""
    whole: Document = {}
    items: dict[int, Document] = {}
    entries: dict[tuple[int, str, int | None], Document] = {}
    done = False
    for event in events:
        kind, index = text(event.get("type")), count(event.get("output_index")) or 0
        whole |= table(event.get("response"))
        done = done or kind in _ENDINGS
        if kind in ("response.output_item.added", "response.output_item.done"):
            items[index] = table(event.get("item"))
        elif kind == "error" or event.get("error"):
            whole["error"] = event.get("error") or event
        elif kind in _DELTAS:
            item_type, listing, entry_type, key = _DELTAS[kind]
            target = item = items.setdefault(index, {"type": item_type})
            if listing:
                place = index, entry_type, count(event.get(f"{listing}_index"))
                if place not in entries:
                    entries[place] = {"type": entry_type, "logprobs": []}
                    item[listing] = [*tables(item.get(listing)), entries[place]]
                target = entries[place]
                target["logprobs"] += tables(event.get("logprobs"))
            loose.append(target, key, event.get("delta"))
    if not (done and whole.get("output")):
        whole["output"] = [items[index] for index in sorted(items)]
    return whole, done


def _parts(item: Document) -> list[Part]:
    kind, call_id = text(item.get("type")) or "message", word(item.get("call_id")) or word(item.get("id"))
    if kind == "message":
        return _content(item.get("content"))
    if kind == "reasoning":
        pieces = _content(item.get("summary")) + _content(item.get("content"))
        thought = "\n\n".join(piece.text for piece in pieces if piece.text)
        return [Part(kind="reasoning", text=thought, signature=word(item.get("encrypted_content")))]
    if kind.endswith("_output"):
        result = "\n".join(piece.text for piece in _content(item.get("output")))
        return [Part(kind="tool_result", text=result, call_id=call_id)]
    if not kind.endswith("_call"):
        return [Part(kind=kind, text=loose.as_text(loose.without(item, "type")))]
    tool = kind.removesuffix("_call")
    name, hosted = word(item.get("name")) or tool, tool not in _RUN_BY_THE_PROGRAM
    given = next((item[key] for key in _ARGUMENT_FIELDS if key in item), None)
    parts = [Part(kind="tool_call", name=name, call_id=call_id, arguments=loose.arguments(given), hosted=hosted)]
    if got := next((item[key] for key in ("error", "output", "outputs", "results") if item.get(key)), None):
        failed = bool(item.get("error"))
        parts.append(Part(kind="tool_result", text=loose.as_text(got), call_id=call_id, hosted=True, failed=failed))
    return parts


def _content(content: Any) -> list[Part]:
    if isinstance(content, list):
        return [_piece(each) for each in tables(content)]
    written = loose.as_text(content)
    return [Part(kind="text", text=written)] if written else []


def _piece(piece: Document) -> Part:
    kind = text(piece.get("type"))
    if "text" in piece or kind.endswith("text"):
        return Part(kind="text", text=text(piece.get("text")))
    if kind == "refusal":
        return Part(kind=kind, text=text(piece.get("refusal")))
    if kind in ("input_image", "input_file"):
        sources = (loose.media(piece.get(key)) for key in ("image_url", "file_data", "file_url", "file_id"))
        source = next(filter(None, sources), "")
        return Part(kind=kind.removeprefix("input_"), text=source, name=word(piece.get("filename")))
    return Part(kind=kind or "unknown", text=loose.as_text(loose.without(piece, "type")))
