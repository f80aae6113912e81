"""The request from which such a branch goes on, and where it may be sent."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlencode, urlsplit

from unspool.engine.forks.policy import host_of
from unspool.engine.imported.transcript import is_rebuilt, lacks_of, said
from unspool.experiments.forks.imported.record import Record
from unspool.experiments.forks.keys import usual_keys
from unspool.experiments.forks.plan import Plan, needs_a_key
from unspool.experiments.forks.providers import is_official
from unspool.formats import addresses
from unspool.formats.compose_history import add_tool
from unspool.formats.loose import Document, parse_json, table
from unspool.formats.schemas import declared
from unspool.model.errors import UnspoolError
from unspool.model.lacks import LACKS
from unspool.model.run import Step
from unspool.store.placeholders import placeholder

_HOSTS = {"openai": "https://api.openai.com", "anthropic": "https://api.anthropic.com"}
_KEY_HEADERS = {"anthropic": "x-api-key", "gemini": "x-goog-api-key"}
_KEPT_HEADERS = ("anthropic-version", "anthropic-beta", "openai-beta")
_KEPT_QUERY = ("alt", "api-version", "beta")
_GAPS = ("history", "truncated", "dropped")
_MAX_TOKENS = 4096  # for the API that insists on a limit


@dataclass(frozen=True)
class Opening:
    """`step` is the target, or else the model call that led to it. `details` hold for the branch's requests too."""

    step: Step
    fields: Document
    document: Document
    details: Document


def plan_opening(plan: Plan, record: Record) -> Opening:
    step = _model_step(plan, record)
    made, lacks = step.made or step, lacks_of(step)
    api, document = step.request["api"], table(parse_json(made.body.read() if made.body else b""))
    if "prompt" in lacks or not document:
        raise UnspoolError(f"the trace lacks the messages of step {step.number}; give your agent's command after --")
    if api == "ollama-generate" and (plan.answers or step is not plan.cut.target):
        raise UnspoolError(f"the API of step {step.number} ({api}) has no conversation to carry on; fork at that step")
    inherited = [lack for lack in lacks if lack in ("tools", *_GAPS)]
    if is_rebuilt(step):
        inherited += ["tools"] * (_add_tools(plan, record, api, document) and "tools" not in lacks)
        if api == "anthropic-messages":
            document.setdefault("max_tokens", _MAX_TOKENS)
    if gaps := [LACKS[lack] for lack in _GAPS if lack in lacks]:
        plan.warnings.append(f"the model gets the prompt as the trace has it, which lacks {' and '.join(gaps)}")
    opening = Opening(
        step, _fields(api, made.request), document, {"lacks": inherited, "rebuilt_request": is_rebuilt(step)}
    )
    _check_destination(plan, opening)
    return opening


def _model_step(plan: Plan, record: Record) -> Step:
    target, run = plan.cut.target, plan.run
    assert target
    own_code = "or give your agent's command after --"
    if target.parent is not None:
        outer = target.number.partition(".")[0]
        raise UnspoolError(f"step {target.number} lies inside a tool, whose code a trace lacks; fork at step {outer}")
    if target.kind == "model":
        return target
    step = None
    if target.kind == "tool":
        step = next((run.steps[use.asked_by] for use in record.uses if use.source == target.id and use.asked_by), None)
    elif target.kind == "human":
        earlier = [each for each in run.top_level if each.kind == "model" and each.id < target.id]
        step = earlier[-1] if earlier and not said(earlier[-1]).tool_calls else None
    if step is None:
        raise UnspoolError(
            f"step {target.number} follows from no model call in the trace, so there is no conversation to carry on;"
            f" fork at a model call, {own_code}"
        )
    return step


def _add_tools(plan: Plan, record: Record, api: str, document: Document) -> bool:
    """A model that is offered no tools can call none. Returns whether any were added."""
    offered = declared(document.get("tools")) | declared(document.get("functions"))
    given = {name: schema for edit in plan.edits for name, schema in edit.schemas.items()}
    inferred = {} if offered else record.inferred_schemas()
    added = {name: {"type": "object", "properties": {}} for name in given if given[name] and name not in offered}
    for name, parameters in (added | inferred).items():
        add_tool(api, document, name, parameters)
    if guessed := [name for name in inferred if name not in given]:
        plan.warnings.append(
            "the trace lacks tool schemas, so the model is offered only the tools that it called, with no"
            f" descriptions; give them with --schema TOOL=@FILE: {', '.join(guessed)}"
        )
    return bool(added or inferred)


def _fields(api: str, recorded: Document) -> Document:
    """With a placeholder for the key. Of the file's headers and query, only those that choose a version are sent."""
    place, provider = urlsplit(recorded["url"]), api.partition("-")[0]
    query = urlencode([pair for pair in parse_qsl(place.query) if pair[0] in _KEPT_QUERY])
    origin = f"{place.scheme}://{host_of(recorded['url'])}" if place.netloc else _HOSTS.get(provider, "")
    had = {name.lower(): value for name, value in recorded.get("headers", ())}
    headers = {"content-type": "application/json"} | {name: had[name] for name in _KEPT_HEADERS if name in had}
    if provider == "anthropic":
        headers.setdefault("anthropic-version", "2023-06-01")
    name = "api-key" if "api-key" in had else _KEY_HEADERS.get(provider, "authorization")
    headers[name] = "Bearer " * (name == "authorization") + placeholder(name, b"x" * 40).decode()
    url = origin + place.path + f"?{query}" * bool(query)
    return {"method": "POST", "url": url, "headers": [list(pair) for pair in headers.items()], "api": api}


def _check_destination(plan: Plan, opening: Opening) -> None:
    """Neither a key nor a prompt goes to a host that only the file names."""
    fields, api = opening.fields, opening.fields["api"]
    call = plan.edited(fields, as_body(opening.document), None)
    if not ((call.document or opening.document).get("model") or addresses.model_in(call.url)):
        raise UnspoolError("the trace does not name its model; add --model NAME")
    host = host_of(call.url)
    route = plan.routing.of_url(call.url)
    if route not in (None, "live"):
        raise UnspoolError(f"with no program, the model has to be live; leave out the route of {host}")
    if not (call.is_moved or route or is_official(api, call.url)):
        raise UnspoolError(
            f"only the imported file names the host {host}, which would get your key and the prompt;"
            f" add --host {host}=live if you trust it, or give --base-url"
        )
    names = [call.key_env] if call.key_env else usual_keys(fields["headers"][-1][0], api)
    if not any(os.environ.get(name) for name in names):
        if api.startswith("ollama") and not call.key_env:
            fields["headers"].pop()
        elif call.key_env or needs_a_key(call):
            raise UnspoolError(f"a live call needs the key {names[0]}, which is not set; set it, or add --key-env NAME")


def as_body(document: Document) -> bytes:
    return json.dumps(document).encode()
