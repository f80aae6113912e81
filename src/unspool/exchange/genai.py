"""A recorded model call as the attributes of the GenAI conventions."""

from __future__ import annotations

import re
from typing import Any
from urllib.parse import urlsplit

from unspool.analysis.history import Requests
from unspool.formats import loose
from unspool.formats.call import ModelRequest, ModelResponse, Part
from unspool.formats.loose import Document, present
from unspool.formats.sampling import common_parameters
from unspool.model.run import Step

_BY_HOST = {
    "openai.azure.com": "azure.ai.openai",
    "aiplatform.googleapis.com": "gcp.vertex_ai",
    "amazonaws.com": "aws.bedrock",
    "api.groq.com": "groq",
    "api.mistral.ai": "mistral_ai",
    "api.deepseek.com": "deepseek",
    "api.x.ai": "x_ai",
}
_BY_API = {"gemini": "gcp.gemini", "bedrock": "aws.bedrock"}
_RENAMED = {"stop": "stop_sequences", "n": "choice.count"}
_FRACTIONS = ("temperature", "top_p", "top_k", "frequency_penalty", "presence_penalty")


class ModelCalls:
    """Give it the calls in order. A message that is resent is not turned into JSON again."""

    def __init__(self) -> None:
        self._requests = Requests()
        self._messages: list[str] = []

    def attributes(self, step: Step, said: ModelResponse) -> Document:
        asked, kept = self._requests.read(step)
        new = ({"role": each.role, "parts": _parts(each.parts)} for each in asked.messages[kept:])
        self._messages[kept:] = map(loose.as_text, new)
        return _attributes(step, asked, f"[{', '.join(self._messages)}]" if self._messages else None, said)


def _attributes(step: Step, asked: ModelRequest, messages: str | None, said: ModelResponse) -> Document:
    api = loose.text(step.request.get("api"))
    host, family = _host(loose.text(step.request.get("url"))), api.partition("-")[0]
    by_host = next((name for ending, name in _BY_HOST.items() if host.endswith(ending)), None)
    choices = [said.parts, *said.other_choices] if said.parts or said.finish_reason else []
    ending = {"finish_reason": said.finish_reason or ("stop" if said.complete else "error")}
    tools = [
        present(type="function", name=each.name, description=each.description, parameters=each.parameters)
        for each in asked.tools
    ]
    return {
        "gen_ai.operation.name": "generate_content" if api == "gemini" else "chat",
        "gen_ai.provider.name": by_host or _BY_API.get(family, family) or None,
        "server.address": host or None,
        "gen_ai.request.model": asked.model or step.name,
        **{
            f"gen_ai.request.{_RENAMED.get(name, name)}": _typed(name, value)
            for name, value in common_parameters(asked.parameters).items()
        },
        "gen_ai.request.stream": said.streamed or None,
        "gen_ai.system_instructions": [{"type": "text", "content": asked.system}] if asked.system else None,
        "gen_ai.input.messages": messages,
        "gen_ai.tool.definitions": tools or None,
        "gen_ai.output.messages": [{"role": "assistant", "parts": _parts(each)} | ending for each in choices] or None,
        "gen_ai.response.id": said.id,
        "gen_ai.response.model": said.model,
        "gen_ai.response.finish_reasons": [said.finish_reason] if said.finish_reason else None,
        "gen_ai.usage.input_tokens": said.usage.input,
        "gen_ai.usage.output_tokens": said.usage.output,
        "gen_ai.usage.cache_read.input_tokens": said.usage.cached,
        "gen_ai.usage.reasoning.output_tokens": said.usage.reasoning,
    }


def _host(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _typed(name: str, value: Any) -> Any:
    if name == "stop" and isinstance(value, str):
        return [value]
    return float(value) if name in _FRACTIONS and loose.count(value) is not None else value


def _parts(parts: list[Part]) -> list[Document]:
    return [_part(each) | present(signature=each.signature, is_error=each.failed or None) for each in parts]


def _part(part: Part) -> Document:
    named = present(id=part.call_id, name=part.name)
    if part.kind == "tool_call" and part.hosted:
        call = {"type": part.name, "arguments": part.arguments}
        return {"type": "server_tool_call", **named, "server_tool_call": call}
    if part.kind == "tool_call":
        return {"type": "tool_call", **named, "arguments": part.arguments}
    if part.kind == "tool_result" and part.hosted:
        result = {"type": part.name or "tool", "response": part.text}
        return {"type": "server_tool_call_response", **named, "server_tool_call_response": result}
    if part.kind == "tool_result":
        return {"type": "tool_call_response", **named, "response": part.text}
    if part.kind in ("image", "audio", "file") and re.match(r"\w+://", part.text):
        return {"type": "uri", "modality": part.kind, "uri": part.text, **named}
    return {"type": part.kind, "content": part.text, **named}
