"""A run as it is read back: the events of a run file, gathered into steps and readings.

docs/format.md defines the events. Unknown event types and fields are passed over, so a later
release can add them without a new format version.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Event = dict[str, Any]


class Body(NamedTuple):
    """Stored bytes, loaded on demand."""

    size: int
    read: Callable[[], bytes]


class Site(NamedTuple):
    """A place in the user's code. The file is relative to the project's root where it lies inside it."""

    file: str
    line: int
    function: str


@dataclass(slots=True)
class Outcome:
    """One thing that a step handed to the program: a value, `size` bytes of a channel, or an error."""

    step: int
    channel: str
    at: float
    size: int | None = None
    error: Any = None
    cancelled: bool = False
    immediate: bool = False
    inline: Any = None
    body: Body | None = None

    @property
    def value(self) -> Any:
        """The value in its stored form (see `model.values`)."""
        return json.loads(self.body.read()) if self.body else self.inline


class Turn(NamedTuple):
    """One passage through the gate: an outcome of a step, or the end of the wait with this ticket."""

    at: float
    outcome: Outcome | None = None
    ticket: int | None = None
    timed_out: bool = False
    overtook: bool = False
    error: Any = None


class Mark(NamedTuple):
    """A place in a run: how many turns and readings lie before it."""

    turns: int = 0
    readings: int = 0


_START = Mark()


class Made(NamedTuple):
    """In a branch, a request as the program made it, where another one was sent or answered."""

    name: str
    request: dict[str, Any]
    body: Body | None


@dataclass(slots=True)
class Step:
    """A call that a person would count. Times are seconds since the run began."""

    id: int
    number: str
    kind: str
    name: str
    lane: int
    started: float
    request: dict[str, Any]
    parent: int | None = None
    body: Body | None = None
    site: Site | None = None
    origin: str = "live"
    source: int | None = None  # in a branch: the parent's step that it was taken from, or stands in for
    ended: float | None = None
    state: str = "unfinished"
    details: dict[str, Any] = field(default_factory=dict)
    outcomes: list[Outcome] = field(default_factory=list)
    data: dict[str, list[Body]] = field(default_factory=dict)
    children: list[Step] = field(default_factory=list)
    made: Made | None = None
    began_after: Mark = _START
    ended_after: Mark = _START

    def family(self) -> Iterator[Step]:
        """This step and all inside it."""
        yield self
        for child in self.children:
            yield from child.family()

    def sent(self) -> bytes:
        """The request's body."""
        return self.body.read() if self.body else b""

    def received(self, channel: str) -> bytes:
        """All the bytes stored for one channel."""
        return b"".join(part.read() for part in self.data.get(channel, ()))

    def outcome(self, channel: str) -> Outcome | None:
        """The last outcome on a channel."""
        return next((each for each in reversed(self.outcomes) if each.channel == channel), None)


class Reading(NamedTuple):
    """Values from one source (clock, randomness, environment, file), read one after another."""

    source: str
    key: str
    lane: int | None
    step: int | None
    values: list[Any]
    body: Body | None = None
    sensitive: bool = False


class Output(NamedTuple):
    """Bytes written to `stdout`, `stderr`, `file:PATH`, `log:PATH`, `changes:PATH` or a command's `stdin:STEP`."""

    target: str
    step: int | None
    body: Body


class Escape(NamedTuple):
    """Something that the program did which the recording does not hold."""

    what: str
    advice: str
    step: int | None = None
    site: Site | None = None


class Source(NamedTuple):
    """A source file of the user's that was loaded. The body is absent where git holds it."""

    sha256: str
    body: Body | None


@dataclass(slots=True)
class Recording:
    """Everything in one run file, bodies aside."""

    header: dict[str, Any] = field(default_factory=dict)
    conditions: dict[str, Any] = field(default_factory=dict)
    patch: Body | None = None
    sources: dict[str, Source] = field(default_factory=dict)
    steps: dict[int, Step] = field(default_factory=dict)
    turns: list[Turn] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)
    escapes: list[Escape] = field(default_factory=list)
    finish: dict[str, Any] | None = None
    exit: dict[str, Any] | None = None
    input: Body | None = None  # of a call in a service: its arguments and what it gave, as stored values
    result: Body | None = None
    start_up: Recording | None = None  # and what its process had done outside any run

    @property
    def top_level(self) -> list[Step]:
        return [step for step in self.steps.values() if step.parent is None]

    @property
    def status(self) -> str:
        return status_of(self.finish, self.exit)

    @property
    def began(self) -> float:
        """The time of day at which the program began. For a branch, that is when its parent's did."""
        return float(self.conditions.get("began") or self.header["created"])

    @property
    def places(self) -> list[list[str | None]]:
        """The project's root and the home folder, as they were for each ancestor and for this run."""
        return [*self.conditions.get("earlier_places", ()), [self.header.get("root"), self.conditions.get("home")]]

    def enclosing(self, step: Step) -> Iterator[Step]:
        """The steps that this one lies inside, from the nearest outwards."""
        while step.parent in self.steps:
            yield (step := self.steps[step.parent])

    def output(self, target: str) -> bytes:
        return b"".join(piece.body.read() for piece in self.outputs if piece.target == target)


def status_of(finish: Event | None, exit: Event | None) -> str:
    """`ok` or `failed` by the exit status; `incomplete` if the recorder did not see the program out."""
    if finish is None or exit is None:
        return "incomplete"
    return "ok" if exit["status"] == 0 else "failed"


def with_bodies_read(events: Iterable[Event]) -> Iterator[Event]:
    """As a writer takes them: each `Body` as its bytes, one at a time."""
    return (event | {"body": event["body"].read()} if "body" in event else event for event in events)


def assemble(events: Iterable[Event]) -> Recording:
    """Gather events, their bodies already turned into `Body`. Events of steps that began earlier are passed over."""
    run = Recording()
    for event in events:
        if gather := _GATHERERS.get(event["type"]):
            gather(run, event)
    return run


def _fields(event: Event) -> dict[str, Any]:
    return {name: value for name, value in event.items() if name != "type"}


def _site(event: Event) -> Site | None:
    return Site(*event["site"]) if event.get("site") else None


def _begin(run: Recording, event: Event) -> None:
    step = Step(
        id=int(event["step"]),
        number=str(event["number"]),
        kind=str(event["kind"]),
        name=str(event["name"]),
        lane=event["lane"],
        started=float(event["at"]),
        request=dict(event.get("request", {})),
        parent=event.get("parent"),
        body=event.get("body"),
        site=_site(event),
        origin=event.get("origin", "live"),
        source=event.get("source"),
        began_after=Mark(len(run.turns), len(run.readings)),
    )
    if step.parent in run.steps:
        run.steps[step.parent].children.append(step)
    run.steps[step.id] = step


def _outcome(run: Recording, event: Event) -> None:
    if step := run.steps.get(event["step"]):
        outcome = Outcome(
            step=step.id,
            channel=event["channel"],
            at=float(event["at"]),
            size=event.get("size"),
            error=event.get("error"),
            cancelled=event.get("cancelled", False),
            immediate=event.get("immediate", False),
            inline=event.get("value"),
            body=event.get("body"),
        )
        step.outcomes.append(outcome)
        if not (outcome.cancelled or outcome.immediate):
            run.turns.append(Turn(outcome.at, outcome, overtook=event.get("overtook", False)))


def _data(run: Recording, event: Event) -> None:
    if step := run.steps.get(event["step"]):
        step.data.setdefault(event["channel"], []).append(event["body"])


def _end(run: Recording, event: Event) -> None:
    if step := run.steps.get(event["step"]):
        step.ended, step.state, step.details = float(event["at"]), event["state"], dict(event.get("details", {}))
        step.ended_after = Mark(len(run.turns), len(run.readings))


def _made(run: Recording, event: Event) -> None:
    if step := run.steps.get(event["step"]):
        step.made = Made(str(event["name"]), dict(event.get("request", {})), event.get("body"))


def _wake(run: Recording, event: Event) -> None:
    flags = event.get("timed_out", False), event.get("overtook", False), event.get("error")
    run.turns.append(Turn(float(event["at"]), None, event["ticket"], *flags))


def _reading(run: Recording, event: Event) -> None:
    where = event["source"], event.get("key", ""), event.get("lane"), event.get("step")
    run.readings.append(Reading(*where, list(event["values"]), event.get("body"), event.get("sensitive", False)))


def _start_up(run: Recording, event: Event) -> None:
    run.start_up = run.start_up or Recording()
    inner = event["event"] | ({"body": event["body"]} if "body" in event else {})
    if inner["type"] != "start-up" and (gather := _GATHERERS.get(inner["type"])):
        gather(run.start_up, inner)


_GATHERERS: dict[str, Callable[[Recording, Event], object]] = {
    "run": lambda run, event: run.header.update(_fields(event)),
    "conditions": lambda run, event: run.conditions.update(_fields(event)),
    "patch": lambda run, event: setattr(run, "patch", event["body"]),
    "source": lambda run, event: run.sources.setdefault(event["path"], Source(event["sha256"], event.get("body"))),
    "start-up": _start_up,
    "input": lambda run, event: setattr(run, "input", event["body"]),
    "result": lambda run, event: setattr(run, "result", event["body"]),
    "begin": _begin,
    "made": _made,
    "outcome": _outcome,
    "data": _data,
    "end": _end,
    "wake": _wake,
    "reading": _reading,
    "output": lambda run, event: run.outputs.append(Output(event["target"], event.get("step"), event["body"])),
    "escape": lambda run, event: run.escapes.append(
        Escape(event["what"], event["advice"], event.get("step"), _site(event))
    ),
    "finish": lambda run, event: setattr(run, "finish", _fields(event)),
    "exit": lambda run, event: setattr(run, "exit", _fields(event)),
}
