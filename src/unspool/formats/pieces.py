"""The parts of a model request that can be left out, in any API, with the request staying valid.

A text gives way to a marker and a document to a text, so roles still alternate and each call keeps its result.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from unspool.formats import rewrite, rewrite_clouds
from unspool.formats.loose import Document, as_text, either_case, one_or_many, spelling, table, tables, text

LEFT_OUT = "[left out]"

_DOCUMENTS = ("image", "file", "audio", "video", "document", "search_result", "inline")
_HOSTED = (
    "web_search",
    "web_fetch",
    "code_execution",
    "tool_search",
    "mcp",
    "file_search",
    "code_interpreter",
    "image_gen",
)


@dataclass(frozen=True)
class Slot:
    """`kind` is `system`, `message`, `tool result` or `document`. `put` writes a text into the request in its place."""

    kind: str
    message: int | None
    name: str | None
    text: str
    put: Callable[[str], object]
    call_id: str | None = None


def slots_of(api: str, request: Document) -> list[Slot]:
    """In the request's order. Tool calls and reasoning are none, since providers check those."""
    if api in rewrite_clouds.APIS:
        holder = table(either_case(request, "systemInstruction")) if api == "gemini" else request
        slots = list(_content(holder, "parts" if api == "gemini" else "system", "system", None, None))
        turns = [[each] for each in one_or_many(request.get("contents" if api == "gemini" else "messages"))]
    else:
        holders = [
            (request, "system"),
            (request, "instructions"),
            *((each, "content") for each in rewrite.opening_of(api, request)),
        ]
        slots = [slot for holder, field in holders for slot in _content(holder, field, "system", None, None)]
        turns = rewrite.turns_of(api, request)
        for field in ("input", "prompt"):
            slots += _content(request, field, "message", 1, "user") if isinstance(request.get(field), str) else ()
    for number, items in enumerate(turns, 1):
        slots += (slot for item in items for slot in _item(item, number))
    return [slot for slot in slots if slot.text.strip()]


def drop_hosted_tools(api: str, request: Document) -> list[str]:
    """Take away the tools that the provider itself would run, and name them."""
    dropped = [name for name in ("mcp_servers", "web_search_options") if request.pop(name, None) is not None]
    kept = []
    for tool in one_or_many(request.get("tools")):
        if api == "gemini":
            own = {key: value for key, value in tool.items() if key.lower().startswith("function")}
            dropped += tool.keys() - own.keys()
            kept += [own] * bool(own)
        elif (
            text(tool.get("type")).startswith(_HOSTED) or table(tool.get("environment")).get("type", "local") != "local"
        ):
            dropped.append(text(tool.get("type")))
        else:
            kept.append(tool)
    if dropped and kept:
        request["tools"] = kept
    elif dropped:
        for field in ("tools", "tool_choice", "parallel_tool_calls", spelling(request, "toolConfig")):
            request.pop(field, None)
    return dropped


def _item(item: Document, number: int) -> Iterator[Slot]:
    role = text(item.get("role"))
    if item.get("images"):  # Ollama's lie beside the text
        yield Slot("document", number, "images", "<images>", lambda _: item.pop("images"))
    if role in ("tool", "function"):
        yield _result(item, "content", number, item.get("tool_call_id"), item.get("name") or item.get("tool_name"))
    elif text(item.get("type")).endswith("_output") and not isinstance(item.get("output"), dict):
        yield _result(item, "output", number, item.get("call_id"))
    elif role or "parts" in item:
        yield from _content(item, "parts" if "parts" in item else "content", "message", number, role or "user")


def _content(holder: Document, field: str, kind: str, number: int | None, role: str | None) -> Iterator[Slot]:
    if isinstance(holder.get(field), str):
        yield Slot(kind, number, role, holder[field], partial(holder.__setitem__, field))
    for block in one_or_many(holder.get(field)):
        what = text(block.get("type")) or next(iter(block), "")
        if isinstance(block.get("text"), str) and not block.get("thought"):
            yield Slot(kind, number, role, block["text"], partial(_put_text, block))
        elif what == "tool_result":
            yield _result(block, "content", number, block.get("tool_use_id"))
        elif result := table(block.get("toolResult")):
            put = partial(rewrite_clouds.set_tool_result, result)
            yield Slot("tool result", number, None, _text_of(result.get("content")), put, result.get("toolUseId"))
        elif result := table(either_case(block, "functionResponse")):
            said, put = as_text(result.get("response")), partial(rewrite_clouds.set_function_response, result)
            yield Slot("tool result", number, text(result.get("name")), said, put, result.get("id"))
        elif any(word in what.lower() for word in _DOCUMENTS):
            inner = table(block.get(what)) | block
            title = next((text(inner[key]) for key in ("title", "filename", "name") if inner.get(key)), what)
            source = table(block.get("source"))
            said = text(source.get("data")) if source.get("type") == "text" else _text_of(block.get("content"))
            yield Slot("document", number, title, said or f"<{what}>", partial(_put_instead, block))


def _result(holder: Document, field: str, number: int | None, call_id: Any, name: Any = None) -> Slot:
    said, put = _text_of(holder.get(field)), partial(holder.__setitem__, field)
    return Slot("tool result", number, text(name) or None, said, put, text(call_id) or None)


def _text_of(content: Any) -> str:
    if blocks := tables(content):
        return "\n\n".join(as_text(each.get("text", each.get("json", f"<{each.get('type')}>"))) for each in blocks)
    return as_text(content)


def _put_text(block: Document, new: str) -> None:
    block["text"] = new
    block.pop("citations", None)


def _put_instead(block: Document, new: str) -> None:
    kind = text(block.get("type"))
    block.clear()
    block.update(
        {"type": "input_text" if kind.startswith("input_") and kind != "input_audio" else "text"} if kind else {}
    )
    block["text"] = new
