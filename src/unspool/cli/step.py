"""One step in full on the screen."""

from __future__ import annotations

import json
import shlex
from typing import Any

from unspool.analysis.logprobs import scored_tokens
from unspool.analysis.steps import argument_list
from unspool.analysis.views import StepDetail
from unspool.cli import output
from unspool.cli.screen import KIND_STYLES, Screen, joined, piece, status_piece
from unspool.cli.step_logprobs import print_doubts
from unspool.cli.timeline import print_steps
from unspool.formats.loose import as_text, parse_json, table, tables
from unspool.formats.wire import header_pairs
from unspool.model.lacks import in_words
from unspool.model.words import counted

_ROLE_STYLES = {"user": "bold green", "assistant": "bold magenta", "tool": "bold cyan"}
_FACTS = ("effect", "key", "verdict")  # short enough for the head of a step
_CHOICES = {True: "chosen", False: "not chosen"}


def print_step(run_id: str, step: StepDetail) -> None:
    screen = Screen()
    style = KIND_STYLES.get(step.kind, "")
    what = joined(piece(step.kind, style), piece(step.name, f"bold {style}"), separator=" ")
    screen.line(joined(piece(f"Step {step.index} of run {run_id}", "bold"), what, status_piece(step.state)))
    took = output.duration(step.duration)
    rows = [
        ("time", piece("" if "clock" in step.lacks else f"began at {step.started:.2f} s{took and f', took {took}'}")),
        ("of which", piece(_time_spent(step))),
        ("linked run", piece(step.linked_run or "")),
        ("called at", piece(step.location or "")),
        ("origin", piece("" if step.origin == "live" else step.origin)),
        *((label, piece(value)) for label, value in _facts(step) if value not in (None, "")),
        ("lacks", piece(in_words(step.lacks), "yellow")),
        *(("note", piece(note, "yellow")) for note in step.notes),
    ]
    screen.fields(rows)
    if step.kind == "model" and "messages" in step.request:
        print_conversation(screen, step.request)
        _print_answer(screen, step.response)
    elif step.kind in ("model", "http"):
        _print_message(screen, "Request", step.request)
        _print_message(screen, "Response", step.response)
    elif step.kind == "command":
        _print_value(screen, "Output", step.response["stdout"])
        _print_value(screen, "Standard error", step.response["stderr"])
    else:
        _print_values(screen, step)
    if step.error:
        screen.heading("Error", style="bold red")
        screen.block(step.error)
    if step.children:
        screen.heading("Steps inside it")
        print_steps(screen, step.children)


def _time_spent(step: StepDetail) -> str:
    parts = {"to the first token": step.first_token}
    if step.model_time is not None and step.kind != "model":
        parts = {"in models": step.model_time, "its own": step.tool_time}
    return ", ".join(f"{output.duration(seconds)} {where}" for where, seconds in parts.items() if seconds is not None)


def _print_values(screen: Screen, step: StepDetail) -> None:
    values = {name: value for name, value in (step.request | step.response).items() if name not in _FACTS}
    values.pop("approval", None)
    if candidates := values.pop("candidates", None):
        del values["result"]
    for name, value in values.items():
        _print_value(screen, name.capitalize(), _pretty(value) or '""')
    for rank, each in enumerate(tables(candidates), start=1):
        score = "" if each["score"] is None else f"score {each['score']:.4g}"
        remarks = _CHOICES.get(each["chosen"]), score, each["id"], each["digest"]
        screen.heading(f"Candidate {rank}", " · ".join(filter(None, remarks)))
        screen.block(each["text"])


def _facts(step: StepDetail) -> list[tuple[str, object]]:
    request, response = step.request, step.response
    if step.kind == "command":
        argv = request.get("argv")
        command = shlex.join(map(str, argv)) if isinstance(argv, list) else request.get("shell")
        return [("command", command), ("folder", request.get("cwd")), ("exit status", response["status"])]
    if step.kind not in ("model", "http"):
        return [(name, as_text((request | response).get(name))) for name in _FACTS]
    reply = _words(response.get("status"), response.get("reason"))
    if len(chunks := response["chunks"]) > 1 or (chunks and response.get("streamed")):
        wait = output.duration(chunks[0]["at"] - step.started)
        reply += f", in {counted(len(chunks), 'chunk')}, the first after {wait}"
    usage = table(response.get("usage"))
    labels = {"input": "in", "cached": "of them cached", "output": "out", "reasoning": "of them reasoning"}
    asked = _words(request.get("method"), request.get("url"), request.get("client") and f"({request['client']})")
    if "wire" in step.lacks and "://" not in asked:
        asked, reply = f"rebuilt as {request.get('api')}", ""
    return [
        ("request", asked),
        ("response", reply),
        ("request id", response.get("request_id")),
        ("answered by", _words(response.get("model"), response.get("fingerprint"))),
        ("parameters", argument_list(table(request.get("parameters")))),
        ("tokens", ", ".join(f"{usage[key]:,} {label}" for key, label in labels.items() if usage.get(key))),
    ]


def _words(*words: object) -> str:
    return " ".join(str(word) for word in words if word)


def print_conversation(screen: Screen, request: dict[str, Any]) -> None:
    if request["tools"]:
        screen.heading("Tools offered")
        screen.fields(
            [(_signature(tool), piece(tool["description"] or "(no description)")) for tool in request["tools"]]
        )
    _print_value(screen, "System", request["system"])
    if request["messages"]:
        screen.heading("Messages")
    for number, message in enumerate(request["messages"], start=1):
        role = piece(message["role"] or "(no role)", _ROLE_STYLES.get(message["role"], "bold"))
        screen.line(piece(f"{number}.", "dim"), role, indent=2)
        _print_parts(screen, message["parts"], indent=4)


def _signature(tool: dict[str, Any]) -> str:
    return f"{tool['name']}({', '.join(table(table(tool['parameters']).get('properties')))})"


def _print_answer(screen: Screen, response: dict[str, Any]) -> None:
    if response["parts"] or response["finish_reason"]:
        reason = response["finish_reason"]
        screen.heading("Answer", f"finish reason: {reason}" if reason else "" if response["complete"] else "unfinished")
        _print_parts(screen, response["parts"], indent=2)
    for number, parts in enumerate(response["other_choices"], start=2):
        screen.heading(f"Choice {number}")
        _print_parts(screen, parts, indent=2)
    if tokens := scored_tokens(response["logprobs"]):
        print_doubts(screen, tokens)


def _print_parts(screen: Screen, parts: Any, indent: int) -> None:
    for part in tables(parts):
        kind, text = part["kind"], part["text"]
        remark = piece(_words(part["call_id"], part["hosted"] and "(run by the provider)"), "dim")
        if kind == "text":
            screen.block(text, indent=indent)
        elif kind == "tool_call":
            call = piece(f"calls {part['name']}", "cyan")
            screen.line(call, remark, indent=indent)
            if part["arguments"]:
                screen.block(as_text(part["arguments"]), indent=indent + 2)
        else:
            label = ("failed result" if part["failed"] else "result") if kind == "tool_result" else kind
            screen.line(piece(_words(label, part["name"]), "red" if part["failed"] else "cyan"), remark, indent=indent)
            screen.block(text or "(empty)", "italic" if kind == "reasoning" else "", indent + 2)


def _print_message(screen: Screen, title: str, message: dict[str, Any]) -> None:
    if headers := header_pairs(message.get("headers")):
        screen.heading(f"{title} headers")
        screen.fields([(name, piece(value)) for name, value in headers])
    _print_value(screen, f"{title} body", as_text(message.get("body")), parse=True)


def _print_value(screen: Screen, title: str, text: str, *, parse: bool = False) -> None:
    if text:
        parsed = parse_json(text) if parse else None
        screen.heading(title)
        screen.block(_pretty(parsed) if isinstance(parsed, (dict, list)) else text)


def _pretty(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
