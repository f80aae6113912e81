"""Gemini's generateContent, on its own host and on Vertex AI. Each field may be in camel or in snake case."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from unspool.formats import loose, schemas
from unspool.formats.call import Message, ModelRequest, ModelResponse, Part, Token, ToolSchema, Usage, build_request
from unspool.formats.loose import Document, count, either_case, one_or_many, table, tables, text, word

_MARKS = ("thought", "thoughtSignature", "thought_signature")


def read_request(document: Document) -> ModelRequest:
    messages = [
        Message("assistant" if each.get("role") == "model" else text(each.get("role")) or "user", _parts(each))
        for each in one_or_many(document.get("contents"))
    ]
    tools = [tool for each in one_or_many(document.get("tools")) for tool in _tools(each)]
    parameters = loose.without(document, "model", "contents", "tools", "systemInstruction", "system_instruction")
    system = _parts(table(either_case(document, "systemInstruction")))
    return build_request(word(document.get("model")), parameters, system, messages, tools)


def read_response(document: Document) -> ModelResponse:
    first, *others = tables(document.get("candidates")) or [{}]
    usage, blocked = table(document.get("usageMetadata")), table(document.get("promptFeedback"))
    reason, parts = word(first.get("finishReason")), _parts(table(first.get("content")))
    if word(blocked.get("blockReason")):
        reason = blocked["blockReason"]
        parts.append(Part(kind="refusal", text=text(blocked.get("blockReasonMessage"))))
    return ModelResponse(
        id=word(document.get("responseId")),
        model=word(document.get("modelVersion")),
        parts=parts,
        other_choices=[_parts(table(each.get("content"))) for each in others],
        logprobs=_logprobs(table(first.get("logprobsResult"))),
        usage=Usage(
            loose.total(usage, "promptTokenCount", "toolUsePromptTokenCount"),
            loose.total(usage, "candidatesTokenCount", "thoughtsTokenCount"),
            count(usage.get("cachedContentTokenCount")),
            count(usage.get("thoughtsTokenCount")),
        ),
        finish_reason=reason,
        truncated=reason == "MAX_TOKENS",
    )


def merge_stream(events: Iterable[Document]) -> tuple[Document, bool]:
    """The answer as it would have come unstreamed, and whether the stream reached its end."""
    whole: Document = {}
    candidates: dict[int, Document] = {}
    for event in events:
        usage = table(whole.get("usageMetadata")) | table(event.get("usageMetadata"))
        whole |= event | {"usageMetadata": usage}
        for piece in tables(event.get("candidates")):
            blank: Document = {
                "content": {"parts": []},
                "logprobsResult": {"chosenCandidates": [], "topCandidates": []},
            }
            candidate = candidates.setdefault(count(piece.get("index")) or 0, blank)
            candidate |= loose.without(piece, *blank)
            for name, tokens in candidate["logprobsResult"].items():
                tokens += tables(table(piece.get("logprobsResult")).get(name))
            for part in tables(table(piece.get("content")).get("parts")):
                _add_part(candidate["content"]["parts"], part)
    whole["candidates"] = [candidates[index] for index in sorted(candidates)]
    has_ended = bool(candidates) and all(each.get("finishReason") for each in candidates.values())
    return whole, has_ended or "blockReason" in table(whole.get("promptFeedback"))


def _add_part(parts: list[Document], part: Document) -> None:
    last = parts[-1] if parts else {}
    is_same_text = "text" in last and "text" in part and bool(last.get("thought")) == bool(part.get("thought"))
    if is_same_text and not ("thoughtSignature" in last and "thoughtSignature" in part):
        last |= part | {"text": text(last["text"]) + text(part["text"])}
    else:
        parts.append(dict(part))


def _tools(entry: Document) -> Iterable[ToolSchema]:
    for kind, given in entry.items():
        if kind in schemas.DECLARATIONS:
            for each in tables(given):
                yield ToolSchema(text(each.get("name")), word(each.get("description")), schemas.parameters_of(each))
        else:
            yield ToolSchema(kind)


def _parts(content: Document) -> list[Part]:
    given = one_or_many(content.get("parts"))
    parts = (replace(_part(each), signature=word(either_case(each, "thoughtSignature"))) for each in given)
    return [part for part in parts if part != Part(kind="text")]


def _part(part: Document) -> Part:
    for name, hosted in (("functionCall", False), ("toolCall", True), ("executableCode", True)):
        if call := table(either_case(part, name)):
            arguments = loose.without(call, "id") if name == "executableCode" else loose.arguments(call.get("args"))
            return Part(
                kind="tool_call",
                name=_tool_name(call),
                call_id=word(call.get("id")),
                arguments=arguments,
                hosted=hosted,
            )
    for name, hosted in (("functionResponse", False), ("toolResponse", True), ("codeExecutionResult", True)):
        if result := table(either_case(part, name)):
            got = result.get("response", result.get("output"))
            return Part(
                kind="tool_result",
                text=loose.as_text(got),
                name=_tool_name(result),
                call_id=word(result.get("id")),
                hosted=hosted,
                failed=list(table(got)) == ["error"] or result.get("outcome", "OUTCOME_OK") != "OUTCOME_OK",
            )
    if media := table(either_case(part, "inlineData") or either_case(part, "fileData")):
        media_type = text(either_case(media, "mimeType"))
        source = text(either_case(media, "fileUri")) or loose.inline_media(media_type, media.get("data"))
        return Part(kind=media_type[:5] if media_type.startswith(("image/", "audio/")) else "file", text=source)
    if "text" in part or (kind := next(iter(loose.without(part, *_MARKS)), None)) is None:
        return Part(kind="reasoning" if part.get("thought") else "text", text=text(part.get("text")))
    return Part(kind=kind, text=loose.as_text(part[kind]))


def _tool_name(given: Document) -> str | None:
    name = word(given.get("name")) or word(either_case(given, "toolType"))
    return name or ("code_execution" if "code" in given or "outcome" in given else None)


def _logprobs(result: Document) -> list[Token]:
    rivals = iter(tables(result.get("topCandidates")))
    return [
        _token(chosen, [_token(each, []) for each in tables(next(rivals, {}).get("candidates"))])
        for chosen in tables(result.get("chosenCandidates"))
    ]


def _token(entry: Document, alternatives: list[Token]) -> Token:
    logprob = loose.number(entry.get("logProbability", 0.0))  # protobuf leaves out a zero
    return Token(text(entry.get("token")), logprob, alternatives)
