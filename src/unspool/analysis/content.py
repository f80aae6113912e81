"""What a recorded step asked and got, parsed according to its kind."""

from __future__ import annotations

import json
from typing import Any

from unspool.analysis.views import as_json
from unspool.formats import loose, wire
from unspool.formats.call import ModelResponse
from unspool.formats.parse import parse_request, parse_response
from unspool.model.run import Body, Step
from unspool.model.values import describe_error, plain
from unspool.store import codings

HTTP_KINDS = ("model", "http")


def kind_of(step: Step) -> str:
    """A retrieval, a memory access or an effect may be stored as a tool with that role."""
    return loose.word(step.details.get("role")) or step.kind


def lacks(facts: dict[str, Any]) -> list[str]:
    """What an import lacks, from a step's details or the header's `imported`."""
    return [str(each) for each in facts["lacks"]] if isinstance(facts.get("lacks"), list) else []


def is_timed(step: Step) -> bool:
    return "lacks" not in step.details or {"clock", "durations"}.isdisjoint(lacks(step.details))


def is_made_up(step: Step) -> bool:
    """Whether an import gave the call its URL, headers and status, of which the source said nothing."""
    return bool(step.details.get("rebuilt")) and "://" not in loose.text(step.request.get("url"))


def stored(body: Body | None) -> Any:
    """A stored value as plain JSON."""
    data = body.read() if body else b"null"
    return plain(loose.parse_json(data, otherwise=readable(data)))


def linked_run(step: Step) -> str | None:
    """The run in which a recorded service answered this request."""
    return wire.header(head(step).get("headers"), "unspool-run-id") if step.kind in HTTP_KINDS else None


def head(step: Step) -> dict[str, Any]:
    """The status, reason, version and headers of an HTTP response, if one came."""
    outcome = step.outcome("head")
    return loose.table(outcome.value) if outcome else {}


def received(step: Step) -> bytes:
    """A response's decoded body, a command's output, or a result as the JSON that it is stored as."""
    if step.kind in HTTP_KINDS:
        if "plain" in step.data:
            return step.received("plain")
        return _decoded(step.received("body"), wire.header(head(step).get("headers"), "content-encoding"))
    if step.kind == "command":
        return command_output(step, "stdout") + command_output(step, "stderr")
    outcome = step.outcome("result")
    if outcome is None or outcome.cancelled:
        return b"".join(map(step.received, step.data))
    return json.dumps(outcome.value if outcome.error is None else outcome.error).encode()


def _decoded(body: bytes, coding: str | None) -> bytes:
    if coding and codings.is_bounded(coding.lower()):  # the recorder stores what the others decode as `plain`
        return b"".join(codings.decode(coding.lower(), [body]) or [body])
    return body


def command_output(step: Step, channel: str) -> bytes:
    data, outcome = step.received(channel), step.outcome("communicate")
    if outcome and isinstance(both := plain(outcome.value), list) and len(both) == 2:
        data += loose.text(both[channel == "stderr"]).encode(errors="backslashreplace")
    return data


def answer(step: Step) -> ModelResponse:
    api, response = loose.text(step.request.get("api")), head(step)
    status = loose.count(response.get("status")) or 200
    return parse_response(api, received(step), status=status, headers=response.get("headers"))


def arguments(step: Step) -> Any:
    sent = step.sent()
    return plain(loose.parse_json(sent, otherwise=readable(sent)))


def question(step: Step) -> Any:
    """Its arguments, but for the answer that the program had ready for an approval."""
    asked = arguments(step)
    if step.request.get("approval") and step.details.get("relayed") and isinstance(asked, dict):
        return asked.get("arguments", {})
    return asked


def result(step: Step) -> Any:
    outcome = step.outcome("result")
    return plain(outcome.value) if outcome else None


def raised(step: Step) -> str | None:
    """The last error that the step handed to the program."""
    errors = [outcome.error for outcome in step.outcomes if outcome.error is not None]
    return describe_error(errors[-1]) if errors else None


def readable(data: bytes) -> str:
    """Bytes as text, or their size if they are plainly not text."""
    sample = data[:2048].decode(errors="replace")
    if "\0" in sample or sample.count("\ufffd") > 3 + len(sample) // 5:
        return f"<{len(data)} bytes of binary data>"
    return data.decode(errors="backslashreplace")


def request_view(step: Step) -> dict[str, Any]:
    view = dict(step.request)
    if step.kind == "model" and "api" in view:
        view |= as_json(parse_request(loose.text(view["api"]), step.sent(), loose.text(view.get("url"))))
    elif "arguments" in lacks(step.details):
        pass
    elif step.kind == "tool" or (step.body and step.kind not in (*HTTP_KINDS, "command")):
        view["parameters" if step.kind == "query" else "arguments"] = arguments(step)
    elif step.body:
        view["body"] = readable(step.sent())
    return view


def response_view(step: Step) -> dict[str, Any]:
    if step.kind == "command":
        output = {channel: readable(command_output(step, channel)) for channel in ("stdout", "stderr")}
        return {"status": step.details.get("status"), **output}
    if step.kind not in HTTP_KINDS:
        return {"result": result(step)} if step.outcome("result") and raised(step) is None else {}
    chunks = [{"at": each.at, "size": each.size} for each in step.outcomes if each.channel == "body" and each.size]
    view = head(step) | {"chunks": [] if "lacks" in step.details else chunks}
    if step.kind == "http":
        return view | {"body": readable(received(step))}
    said = answer(step)
    gist = {"text": said.text, "reasoning": said.reasoning, "tool_calls": as_json(said.tool_calls)}
    return view | gist | dict(as_json(said))
