"""`rewrite` for Gemini and Bedrock Converse, whose blocks have no `type`, and whose tools lie one level deeper."""

from __future__ import annotations

from collections.abc import Callable

from unspool.formats.loose import Document, either_case, one_or_many, parse_json, spelling, table, tables
from unspool.formats.schemas import DECLARATIONS, PARAMETER_FIELDS, described

APIS = ("gemini", "bedrock-converse")


def set_system(api: str, request: Document, prompt: str) -> None:
    field = spelling(request, "systemInstruction") if api == "gemini" else "system"
    blocks = _with_text(_system(api, request), prompt)
    if not prompt:
        request.pop(field, None)
    else:
        request[field] = table(request.get(field)) | {"parts": blocks} if api == "gemini" else blocks


def change_system(api: str, request: Document, change: Callable[[str], str]) -> None:
    for block in _system(api, request):
        if isinstance(block.get("text"), str):
            block["text"] = change(block["text"])


def set_message(api: str, request: Document, index: int, content: str) -> None:
    history, field = ("contents", "parts") if api == "gemini" else ("messages", "content")
    message = one_or_many(request.get(history))[index]
    blocks = one_or_many(message.get(field))
    for block in blocks:
        if result := table(either_case(block, "functionResponse")):
            set_function_response(result, content)
            return
        if (result := table(block.get("toolResult"))) and message.get("role") == "user":
            set_tool_result(result, content)
            return
    message[field] = _with_text(blocks, content)


def set_function_response(result: Document, content: str) -> None:
    """Gemini's has to be an object."""
    result["response"] = table(parse_json(content)) or {"result": content}


def set_tool_result(result: Document, content: str) -> None:
    result["content"] = [{"text": content}]


def set_schema(api: str, request: Document, name: str, schema: Document | None) -> None:
    if api == "gemini":
        entries = one_or_many(request.get("tools"))
        lists = [entry[key] for entry in entries for key in DECLARATIONS if tables(entry.get(key))]
    else:
        entries = []
        lists = [tools] if tables(tools := table(request.get("toolConfig")).get("tools")) else []
    for tools in lists:
        for tool in [each for each in tables(tools) if described(each).get("name") == name]:
            if schema is None:
                tools.remove(tool)
                _drop_if_empty(api, request, entries)
            else:
                _change_tool(api, described(tool), schema)


def _change_tool(api: str, tool: Document, schema: Document) -> None:
    tool.update({key: schema[key] for key in ("description", *["strict"] * (api != "gemini")) if key in schema})
    if "parameters" in schema:
        for field in PARAMETER_FIELDS:
            tool.pop(field, None)
        given = schema["parameters"]
        tool.update({"parametersJsonSchema": given} if api == "gemini" else {"inputSchema": {"json": given}})


def _drop_if_empty(api: str, request: Document, entries: list[Document]) -> None:
    """Providers refuse an empty list of tools, and a choice among none."""
    if api == "gemini":
        kept = [{key: given for key, given in entry.items() if given != []} for entry in entries]
        request["tools"] = list(filter(None, kept))
        if not request["tools"]:
            del request["tools"]
            request.pop(spelling(request, "toolConfig"), None)
    elif all("cachePoint" in tool for tool in tables(request["toolConfig"]["tools"])):
        del request["toolConfig"]


def _system(api: str, request: Document) -> list[Document]:
    if api == "gemini":
        return one_or_many(table(either_case(request, "systemInstruction")).get("parts"))
    return tables(request.get("system"))


def _with_text(blocks: list[Document], new: str) -> list[Document]:
    """One text block in the place of all, which keeps their signature. Reasoning stays, and stays first."""
    texts = [block for block in blocks if "text" in block and not block.get("thought")]
    others = [block for block in blocks if block not in texts]
    thoughts = sum(bool(block.get("thought")) or "reasoningContent" in block for block in blocks)
    place = blocks.index(texts[0]) if texts else thoughts
    marks = {key: value for block in texts for key, value in block.items()}
    return [*others[:place], marks | {"text": new}, *others[place:]]
