"""Changing a model request in place, in its own API's terms. Whatever is not changed stays as it was."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from unspool.formats import rewrite_clouds
from unspool.formats.loose import Document, tables, text
from unspool.formats.openai_responses import role_of
from unspool.formats.schemas import described

_SYSTEM_FIELDS = {"openai-responses": "instructions", "anthropic-messages": "system", "ollama-generate": "system"}
_PROMPT_FIELDS = {"openai-responses": "input", "ollama-generate": "prompt"}
_TEXT_TYPES = ("text", "input_text", "output_text")


def set_system(api: str, request: Document, prompt: str) -> None:
    field, opening = _SYSTEM_FIELDS.get(api), opening_of(api, request)
    if api in rewrite_clouds.APIS:
        rewrite_clouds.set_system(api, request, prompt)
    elif opening:
        items = request[_history_field(api)]
        items[: len(opening)] = [opening[0] | {"content": _with_text(opening[0].get("content"), prompt)}] * bool(prompt)
        request.pop(field or "", None)
    elif field and prompt:
        request[field] = _with_text(request.get(field), prompt)
    elif field:
        request.pop(field, None)
    elif prompt:
        request["messages"].insert(0, {"role": "system", "content": prompt})


def change_system(api: str, request: Document, change: Callable[[str], str]) -> None:
    if api in rewrite_clouds.APIS:
        rewrite_clouds.change_system(api, request, change)
        return
    holders = [(request, _SYSTEM_FIELDS.get(api, "")), *((item, "content") for item in opening_of(api, request))]
    for holder, field in holders:
        if isinstance(holder.get(field), str):
            holder[field] = change(holder[field])
        for block in tables(holder.get(field)):
            if isinstance(block.get("text"), str):
                block["text"] = change(block["text"])


def set_message(api: str, request: Document, index: int, content: str) -> None:
    """`index` counts as `ModelRequest.messages` does. Tool calls and images in the message stay."""
    if api in rewrite_clouds.APIS:
        rewrite_clouds.set_message(api, request, index, content)
        return
    if api in _PROMPT_FIELDS and isinstance(request.get(_PROMPT_FIELDS[api]), str):
        request[_PROMPT_FIELDS[api]] = content
        return
    items = turns_of(api, request)[index]
    item = next((each for each in items if "role" in each or "output" in each), None)
    if item is None:  # a turn of the Responses API that holds only calls
        history = request["input"]
        first_call = next((each for each in items if each.get("type") != "reasoning"), items[0])
        history.insert(history.index(first_call), {"role": "assistant", "content": content})
    elif "role" not in item:
        item["output"] = content
    elif results := [block for block in tables(item.get("content")) if block.get("type") == "tool_result"]:
        results[0]["content"] = content
    else:
        item["content"] = _with_text(item.get("content"), content, "input_text" if "input" in request else "text")


def set_schema(api: str, request: Document, name: str, schema: Document | None) -> None:
    """Change the description or the parameters of a tool that is offered, or with None take it away."""
    if api in rewrite_clouds.APIS:
        rewrite_clouds.set_schema(api, request, name, schema)
        return
    for field in ("tools", "functions"):
        for tool in [each for each in tables(request.get(field)) if described(each).get("name") == name]:
            if schema is None:
                request[field].remove(tool)
            else:
                parameters = "input_schema" if api == "anthropic-messages" else "parameters"
                described(tool).update({parameters if key == "parameters" else key: schema[key] for key in schema})
        if schema is None and request.get(field) == []:  # providers refuse these without a tool
            for name_of_field in (field, "tool_choice", "parallel_tool_calls"):
                request.pop(name_of_field, None)


def _history_field(api: str) -> str:
    return "input" if api == "openai-responses" else "messages"


def opening_of(api: str, request: Document) -> list[Document]:
    items = tables(request.get(_history_field(api)))
    count = next((at for at, item in enumerate(items) if item.get("role") not in ("system", "developer")), len(items))
    return items[:count]


def turns_of(api: str, request: Document) -> list[list[Document]]:
    turns: list[list[Document]] = []
    was_assistant = False
    for item in tables(request.get(_history_field(api)))[len(opening_of(api, request)) :]:
        is_assistant = api == "openai-responses" and role_of(item) == "assistant"
        if is_assistant and was_assistant:
            turns[-1].append(item)
        else:
            turns.append([item])
        was_assistant = is_assistant
    return turns


def _with_text(content: Any, new: str, text_type: str = "text") -> Any:
    """One text block in the place of all, which keeps the last one's marks for caching."""
    if not isinstance(content, list):
        return new
    blocks = tables(content)
    texts = [block for block in blocks if block.get("type") in _TEXT_TYPES]
    others = [block for block in blocks if block.get("type") not in _TEXT_TYPES]
    place = blocks.index(texts[0]) if texts else sum("thinking" in text(block.get("type")) for block in blocks)
    return [*others[:place], (texts[-1] if texts else {"type": text_type}) | {"text": new}, *others[place:]]
