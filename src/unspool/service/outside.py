"""Keeping the first caller's data out of a service's start-up, which every later run of the process holds too.

Before the first run begins, a server may look its user up, and a worker takes its job from a queue.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import partial, update_wrapper
from inspect import iscoroutinefunction
from typing import Any

from unspool.capture.patching import Function, when_imported, wraps
from unspool.engine.scope import current, muted, observing
from unspool.service.recording.pending import Entry

FETCHES_WORK = "fetches_work"  # in a start-up step's details, in place of its result
_HANDLERS = {
    "aiohttp.web_app": ("Application", "_handle"),
    "django.core.handlers.asgi": ("ASGIHandler", "handle"),
    "django.core.handlers.wsgi": ("WSGIHandler", "__call__"),
    "flask.app": ("Flask", "__call__"),
    "socketserver": ("BaseServer", "finish_request"),
    "starlette.applications": ("Starlette", "__call__"),
}
_TAKES = re.compile(r"'statement': '(B?[LRZ]M?POP\w*|B?LMOVE|XREADGROUP) |(?i:\bskip\s+locked\b)|SQS\.ReceiveMessage")
_MAY_TAKE = re.compile(r"(?i)queue|job|task|ticket|inbox|message|update|event|pull|poll|next|claim|xread|eval|pop")
_PLAIN_TEXT = re.compile(r"[A-Za-z0-9 _.@-]{4,}")  # it looks the same however often it is escaped
_STEP_POSITION = {"reading": 3, "output": 1, "open_stream": 0, "data": 0, "end": 0}
_in_a_request = ContextVar("unspool_in_a_request", default=False)


def leave_requests_out() -> None:
    for module, names in _HANDLERS.items():
        when_imported(module, partial(_mute_handler, *names))


@contextmanager
def _early_request() -> Iterator[None]:
    token = _in_a_request.set(True)
    try:
        with muted():
            yield
    finally:
        with suppress(ValueError):  # the garbage collector is closing a coroutine, from another context
            _in_a_request.reset(token)


def _mute_handler(owner: str, method: str, module: Any) -> None:
    def left_out(*given: Any) -> AbstractContextManager[None]:
        if current() or not observing() or any(type(each) is dict and each.get("type") == "lifespan" for each in given):
            return nullcontext()
        return _early_request()

    def handle(real: Function, *args: Any, **kwargs: Any) -> Any:
        with left_out():
            return real(*args, **kwargs)

    async def handle_async(real: Function, *args: Any, **kwargs: Any) -> Any:
        with left_out(*args, *kwargs.values()):
            return await real(*args, **kwargs)

    # With its very parameters: uvicorn takes an app that can be called with none for a factory.
    async def __call__(self: Any, scope: Any, receive: Any, send: Any) -> Any:  # noqa: N807
        return await handle_async(original, self, scope, receive, send)

    original = getattr(cls := getattr(module, owner), method)
    if owner == "Starlette":
        setattr(cls, method, update_wrapper(__call__, original))
    else:
        wraps(cls, method)(handle_async if iscoroutinefunction(original) else handle)


def texts_in(arguments: dict[str, Any]) -> list[str]:
    """What a call's stored arguments can be known by elsewhere, longest first."""

    def walk(stored: Any) -> Iterator[str]:
        if isinstance(stored, str):
            yield from _PLAIN_TEXT.findall(stored[:10_000])
        elif isinstance(stored, list):
            yield from (text for item in stored for text in walk(item))
        elif isinstance(stored, dict) and stored.get("$") not in ("global", "opaque"):
            yield from walk([part for name, part in stored.items() if name not in ("$", "type", "held")])

    given = [stored for name, stored in arguments.items() if name != "self"]
    return sorted(dict.fromkeys(walk(given)), key=len, reverse=True)[:20]


def without_fetched_work(entries: list[Entry], texts: list[str]) -> list[Entry]:
    """Calls that take work from a queue lose their results. `texts` are of the first run's arguments."""
    begun = {args[0]["step"]: args[0] for method, args, _ in entries if method == "add" and args[0]["type"] == "begin"}
    asked = {
        step: f"{event['name']} {event.get('request')}" for step, event in begun.items() if event["kind"] != "model"
    }
    fetches = {step for step, request in asked.items() if _TAKES.search(request)}
    candidates = fetches | {step for step, request in asked.items() if _MAY_TAKE.search(request)}
    results = [
        (_step_of(entry), str(entry[1])) for entry in entries if _step_of(entry) in candidates and _is_result(entry)
    ]
    first_job = next((step for text in texts[:1] for step, result in results if text in result), None)
    first_job = None if _in_a_request.get() else first_job
    fetches |= {step for step in asked if first_job is not None and asked[step] == asked[first_job]}
    kept: list[Entry] = []
    for entry in entries:
        if (step := _step_of(entry)) not in fetches:
            kept.append(entry)
        elif entry[1][0] is begun[step]:
            kept += [entry, ("end", (step, begun[step]["at"], "ok", {FETCHES_WORK: True}), {})]
        elif step == first_job and entry[0] == "end":  # what follows was done for that job
            earlier = {_step_of(each) for each in kept} - fetches - {None}
            later = entries[next(index for index, each in enumerate(entries) if each is entry) :]
            return kept + [each for each in later if _step_of(each) in earlier]
    return kept


def _step_of(entry: Entry) -> Any:
    method, args, _ = entry
    if method == "add":
        return args[0].get("step")
    return args[_STEP_POSITION[method]] if method in _STEP_POSITION else None


def _is_result(entry: Entry) -> bool:
    return entry[0] == "data" or (entry[0] == "add" and entry[1][0]["type"] == "outcome")
