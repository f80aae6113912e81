"""What a fork can do about each step: do it again, give it another call's result, or nothing."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

from unspool.analysis import content
from unspool.engine.forks.cut import has_failed
from unspool.engine.forks.policy import host_of
from unspool.engine.routes import Routes
from unspool.experiments.forks.routing import Routing
from unspool.experiments.seal import Seal
from unspool.formats.loose import parse_json, table
from unspool.formats.parse import parse_request
from unspool.model.run import Recording, Step

_REAL = ("live", "sandbox")


class Repair(NamedTuple):
    """The top-level `step` is repaired by giving `target`, itself or a request in it, the outcome of `donor`."""

    step: Step
    target: Step
    donor: Step
    source: str


def is_redone(step: Step, routing: Routing) -> bool:
    """Whether a fork does it anew. Otherwise the record answers it, or its body runs on recorded calls."""
    if step.kind in content.HTTP_KINDS:
        return route_of(step, routing) in _REAL
    if step.kind == "human":
        return False
    route = route_of(step, routing)
    if route in _REAL or (route == "rerun" and not step.children):  # that may read the clock
        return True
    return route == "rerun" and any(is_redone(child, routing) for child in step.children)


def reruns(run: Recording, routing: Routing) -> dict[str, str]:
    """Routes for the tools that have none, and hold a call that is to be live: a fork would answer them whole.

    Only the kernel's seal makes it safe to run a body unasked.
    """
    with closing(Seal(wanted=not routing.live_tools and "imported" not in run.header)) as seal:
        routes = Routes(run, {}, sealed=seal.is_available, edited=False)
    tools = [step for step in run.steps.values() if step.kind == "tool" and route_of(step, routing) is None]
    unsafe = {step.name for step in tools if not routes.runs_again_in_a_fork(step, is_in_doubt=True)}
    wanted = (step.name for step in tools if any(route_of(each, routing) in _REAL for each in step.family()))
    return {name: "rerun" for name in wanted if name not in unsafe}


def route_of(step: Step, routing: Routing) -> str | None:
    if step.kind not in content.HTTP_KINDS:
        return routing.of_tool(step.name)
    return routing.of_url(step.request.get("url", "")) or ("live" if step.kind == "model" else None)


def flag_for(step: Step) -> str | None:
    """The flag that would have it done anew."""
    if step.kind in content.HTTP_KINDS:
        return f"--host {host_of(step.request.get('url', ''))}=live"
    only_asks = step.children and all(child.kind == "model" for child in step.children)
    return None if step.kind == "human" else f"--tool {step.name}={'rerun' if only_asks else 'live'}"


def samples(run: Recording) -> bool:
    """Whether any model call draws its answer at a temperature, as it does unless told otherwise."""
    calls = {(step.name, step.site, step.parent): step for step in run.steps.values() if step.kind == "model"}
    for step in calls.values():
        parameters = parse_request(step.request.get("api", ""), step.sent()).parameters
        if all(table(each).get("temperature") != 0 for each in (parameters, *parameters.values())):
            return True
    return False


def repairs(run: Recording, steps: list[Step], good: Recording | None) -> Iterator[Repair]:
    """For those of `steps` where the same call gave something else: in the good run, or else nearby in this one."""
    ours, theirs = _by_question(run), _by_question(good) if good else {}
    for step in steps:
        # A tool that is given its result does not run, so one that keeps state is repaired through its requests.
        keeps_state = step.details.keys() & {"changed_state", "untracked_state"}
        for target in [*(step.children if keeps_state else ()), step]:
            if not (question := _question(target)):
                continue
            twins, place = ours[question], next(at for at, each in enumerate(ours[question]) if each is target)
            if others := [each for each in theirs.get(question, ()) if _is_sound(each)]:
                donors, whose = [others[min(place, len(others) - 1)]], " of the good run"
            else:
                donors, whose = [*twins[place + 1 :], *reversed(twins[:place])], ""
            if donor := next((each for each in donors if _is_sound(each) and _gave(each) != _gave(target)), None):
                yield Repair(step, target, donor, f"step {donor.number}{whose}")
                break


def departure(run: Recording, branch: Recording, start: int) -> int | None:
    """The first top-level step from `start` on that asked or gave something else in the branch."""
    ours, theirs = run.top_level[start - 1 :], branch.top_level[start - 1 :]
    for number, (one, other) in enumerate(zip(ours, theirs, strict=False), start):
        if _gist(one) != _gist(other):
            return number
    return None if len(ours) == len(theirs) else start + min(len(ours), len(theirs))


def _gist(step: Step) -> list[object]:
    return [(each.kind, _question(each), _gave(each)) for each in step.family()]


def _by_question(run: Recording) -> dict[tuple[str, ...], list[Step]]:
    found = defaultdict(list)
    for step in run.steps.values():
        if question := _question(step):
            found[question].append(step)
    return found


def _question(step: Step) -> tuple[str, ...] | None:
    if step.kind not in ("tool", "http") or "arguments" in content.lacks(step.details):
        return None
    body = json.dumps(parse_json(step.sent(), otherwise=step.sent().decode("latin-1")), sort_keys=True)
    return step.kind, step.name, step.request.get("url", ""), body


def _is_sound(step: Step) -> bool:
    has_outcome = step.outcome("head" if step.kind == "http" else "result") is not None
    return has_outcome and step.state == "ok" and not has_failed(step) and not step.details.get("unstorable")


def _gave(step: Step) -> object:
    if step.kind != "model":
        return has_failed(step), content.received(step)
    said = content.answer(step)
    return has_failed(step), said.text, [(call.name, call.arguments) for call in said.tool_calls]
