"""The jobs that plan a fork and run it."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import Field

from unspool.engine.forks.policy import host_of
from unspool.experiments.forks.api import checked
from unspool.experiments.forks.growing import grow
from unspool.experiments.forks.options import ForkOptions
from unspool.experiments.forks.plan import Plan, plan_fork
from unspool.experiments.forks.routing import Sandbox
from unspool.experiments.seal import Seal
from unspool.formats.addresses import model_in
from unspool.formats.schemas import offered
from unspool.model.forked import Forked
from unspool.model.run import Step
from unspool.server.jobs.bench import Bench, Order

_ROUTES = {
    None: "Known arguments get the recorded result. New ones are tried under the seal, where an effect stops it.",
    "recorded": "Answered from the record. New arguments stop the branch.",
    "rerun": "Its body runs under the seal, and its own calls are answered from the record.",
    "sandbox": "Its calls go to its sandbox.",
    "live": "It really happens.",
}


class ForkOrder(Order):
    """The options are those of `unspool.fork`. A `result` of null is a result."""

    at: int | str
    name: str | None = None
    tags: dict[str, str] | None = None
    system: str | None = None
    system_replace: dict[str, str] | None = None
    messages: dict[Annotated[str, Field(pattern=r"^[0-9]{1,9}$")], str] | None = None
    model: str | None = None
    base_url: str | None = None
    key_env: str | None = None
    parameters: dict[str, Any] | None = None
    schemas: dict[str, dict[str, Any] | None] | None = None
    all_calls: bool = False
    result: Any = None
    error: str | None = None
    answers: list[str] | None = None
    env: dict[str, str] | None = None
    flags: dict[str, Any] | None = None
    input: str | None = None
    now: bool = False
    hosts: dict[str, str] | None = None
    max_calls: int | None = None
    max_tokens: int | None = None


@dataclass(frozen=True, kw_only=True)
class PlannedModel:
    model: str
    host: str
    calls: int
    route: str


@dataclass(frozen=True, kw_only=True)
class PlannedTool:
    """With no `route`, it has the default."""

    name: str
    kind: str
    calls: int
    route: str | None
    explanation: str


@dataclass(frozen=True, kw_only=True)
class PlannedHost:
    host: str
    calls: int
    route: str | None


@dataclass(frozen=True, kw_only=True)
class Forecast:
    """`kept` steps come from the record. `calls` are the parent's from `at` on; the branch may make others.

    `live` says in words all that may leave the machine. If not `sealed`, the kernel does not hold the program back.
    """

    at: str
    kept: int
    changes: list[str]
    models: list[PlannedModel]
    tools: list[PlannedTool]
    hosts: list[PlannedHost]
    live: list[str]
    sealed: bool
    command: str | None
    warnings: list[str]


def plan(order: ForkOrder, bench: Bench) -> Forecast:
    """What a fork with this order would do. The program is not started, but a sandbox's `key_command` is."""
    with _planned(order, bench) as planned:
        models, tools, routing = _models(planned), _tools(planned), planned.routing
        calls = Counter(host_of(step.request["url"]) for step in planned.cut.later if step.kind == "http")
        live = [f"Calls of the model {each.model} go to {each.host}." for each in models if each.route == "live"]
        live = live or ["Any further model call goes to its provider."] * (not models)
        for sort, routes in (("The tool", routing.tools), ("The host", routing.hosts)):
            live += [f"{sort} {name} is called for real." for name, route in routes.items() if route == "live"]
        live += [f"{name} goes to the sandbox {_address(box)}." for name, box in routing.sandboxes.items()]
        return Forecast(
            at=planned.at,
            kept=sum(step.id in planned.cut.kept for step in planned.run.top_level),
            changes=planned.described,
            models=models,
            tools=tools,
            hosts=[
                PlannedHost(host=host, calls=n, route=planned.routing.of_url(f"//{host}")) for host, n in calls.items()
            ],
            live=live,
            sealed=_is_sealed(planned),
            command=shlex.join(planned.program.argv) or None,
            warnings=planned.warnings,
        )


def fork(order: ForkOrder, bench: Bench) -> Forked:
    """Make a branch. It can be read under the job's `branch` as it grows."""
    with _planned(order, bench) as planned:
        bench.progress(f"Running the branch from step {planned.at}")
        return grow(planned, name=order.name, capture=True, has_stdin=False)


@contextmanager
def _planned(order: ForkOrder, bench: Bench) -> Iterator[Plan]:
    given = order.model_dump(exclude={"run", "confirm", "at"}, exclude_unset=True)
    given = {
        name: value
        for name, value in given.items()
        if name == "result" or not (value is False or value in ({}, []))  # a form sends what was left empty too
    }
    if order.messages:
        given["messages"] = {int(number): text for number, text in order.messages.items()}
    bench.progress("Planning")
    with bench.program(order, needs_code=False) as program:
        yield plan_fork(program, order.at, checked(given, ForkOptions))


def _models(plan: Plan) -> list[PlannedModel]:
    later = [step for step in plan.cut.later if step.kind == "model" and step.id not in plan.overrides]
    groups: dict[object, list[Step]] = {}
    for step in later:
        groups.setdefault((step.name, step.request["url"], _within(plan, step)), []).append(step)
    # With a given result, the program may go on where its parent ended.
    last = [step for step in plan.run.steps.values() if step.kind == "model"][-1:]
    calls = Counter[tuple[str, str, str]]()
    for step, count in [(each[0], len(each)) for each in groups.values()] or [(each, 0) for each in last]:
        made = step.made or step
        call = plan.edited(made.request, made.body.read() if made.body else b"", _within(plan, step))
        route = plan.routing.of_url(f"//{call.host}") or "live"
        model = str(call.document.get("model") or model_in(call.url) or step.name)
        calls[model, host_of(call.url) or "its provider", route] += count
    return [PlannedModel(model=model, host=host, route=route, calls=n) for (model, host, route), n in calls.items()]


def _within(plan: Plan, step: Step) -> str | None:
    return next((each.name for each in plan.run.enclosing(step) if each.kind == "tool"), None)


def _tools(plan: Plan) -> list[PlannedTool]:
    """Also those that the parent did not call from the cut on, since the branch may."""
    steps = plan.run.steps.values()
    kinds = {step.name: step.kind for step in steps if step.kind not in ("model", "http", "human")}
    for step in {(step.parent is None, step.site): step for step in steps if step.kind == "model"}.values():
        kinds |= {name: "tool" for name in offered(step.sent()) if name not in kinds}
    calls = Counter(step.name for step in plan.cut.later)
    routes = {name: plan.routing.of_tool(name) if plan.program.argv else "recorded" for name in kinds}
    return [
        PlannedTool(name=name, kind=kind, calls=calls[name], route=routes[name], explanation=_ROUTES[routes[name]])
        for name, kind in kinds.items()
    ]


def _address(sandbox: Sandbox) -> str:
    """Without a URL's password or query."""
    return sandbox.function or urlsplit(sandbox.url or "").netloc.rpartition("@")[2]


def _is_sealed(plan: Plan) -> bool:
    with closing(Seal(wanted=not plan.acts)) as seal:
        return seal.is_available
