"""What the public API returns: plain, frozen data that holds no file open. Times are in seconds."""

from __future__ import annotations

from dataclasses import dataclass, field, fields, is_dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

STATUSES = ("ok", "failed", "incomplete", "running", "damaged", "unreadable", "locked")


class Printable:
    def to_json(self) -> dict[str, Any]:
        """What the command prints with `--json`."""
        return dict(as_json(self))


@dataclass(frozen=True, kw_only=True)
class Step(Printable):
    """One line of a timeline. `index` is 12 for a top-level step and "12.1" for its first child.

    It was `queued` before it `started`, and its `duration` is its `model_time`, its `tool_time` and any wait for a
    person. `linked_run` is the run in which a recorded service answered it. An imported step says what it `lacks`;
    with no `clock`, `started` only keeps the order.
    """

    index: int | str
    id: str
    kind: str
    name: str
    state: str
    origin: str
    started: float
    duration: float | None
    queued: float | None
    first_token: float | None
    model_time: float | None
    tool_time: float | None
    location: str | None
    summary: str
    error: str | None
    notes: list[str]
    input_tokens: int | None
    output_tokens: int | None
    linked_run: str | None
    lacks: list[str] = field(default_factory=list)
    children: list[Step]


@dataclass(frozen=True, kw_only=True)
class StepDetail(Step):
    """A step in full. `request` and `response` are parsed from `sent` and `received`; their keys depend on `kind`."""

    request: dict[str, Any] = field(repr=False)
    response: dict[str, Any] = field(repr=False)
    sent: bytes = field(repr=False)
    received: bytes = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Annotation(Printable):
    """What the program or its framework said about the run, inside `step`, once the step `after` had begun."""

    kind: str
    name: str
    details: dict[str, Any]
    step: int | str | None
    after: int | str | None
    started: float
    duration: float | None
    location: str | None


@dataclass(frozen=True, kw_only=True)
class Escape(Printable):
    """Something that the program did which the recording does not hold."""

    what: str
    advice: str
    step: int | str | None
    location: str | None


@dataclass(frozen=True, kw_only=True)
class RunInfo(Printable):
    """One line of a listing. `problem` says why a run is damaged, unreadable or incomplete, where that is known.

    A branch has the id of its `parent`, the step that it was `forked_at`, and its `changes` in words.
    A call in a service has the `kind` and `name` of its `entry`, and a `stop_reason`.
    One that was `imported` has its `format`, its `source`, the `trace`'s id, what it `lacks`, and whether it is
    `dated`; if not, `created` is the time of the import. A `redacted` one is a copy with pseudonyms.
    A listing has `examined` it as `why` does, if that was quick; its `anomaly` is the `step` and `finding` to blame.
    """

    id: str
    name: str | None = None
    status: str
    path: Path
    created: datetime | None = None
    duration: float | None = None
    command: list[str] = field(default_factory=list)
    entry: dict[str, str] | None = None
    exit_status: int | None = None
    stop_reason: str | None = None
    tags: dict[str, str] = field(default_factory=dict)
    step_count: int = 0
    models: list[str] = field(default_factory=list)
    tools: list[str] = field(default_factory=list)
    input_tokens: int | None = None
    output_tokens: int | None = None
    problem: str | None = None
    parent: str | None = None
    forked_at: int | str | None = None
    changes: list[str] = field(default_factory=list)
    imported: dict[str, Any] | None = None
    redacted: bool = False
    examined: bool = field(default=False, compare=False)
    anomaly: dict[str, Any] | None = field(default=None, compare=False)


@dataclass(frozen=True, kw_only=True)
class Run(RunInfo):
    """A run with its timeline. `files` gives the number of bytes written to each path.

    A call in a service has its `input` and `output` as plain JSON. `flags` has the last value read of each.
    """

    conditions: dict[str, Any] = field(repr=False)
    input: Any = field(repr=False)
    output: Any = field(repr=False)
    steps: list[Step] = field(repr=False)
    annotations: list[Annotation] = field(repr=False)
    flags: dict[str, Any] = field(repr=False)
    error: str | None
    traceback: str | None = field(repr=False)
    escapes: list[Escape]
    files: dict[str, int]
    stdout: str = field(repr=False)
    stderr: str = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Branch(Printable):
    """A run in the tree of its family. `status` is `deleted` for a parent that the store does not hold.

    `ending` says for people how it ended: its error, why it was stopped, or the last line of its output.
    """

    id: str
    name: str | None = None
    status: str
    parent: str | None = None
    forked_at: int | str | None = None
    changes: list[str] = field(default_factory=list)
    step_count: int | None = None
    exit_status: int | None = None
    ending: str | None = None
    branches: list[Branch] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Decision(Printable):
    """What was thought, chosen or ruled at `step`, beside the `action` that followed and its `outcome`.

    `kind` is `reasoning`, `plan`, `tool`, `answer`, `handoff`, `escalation`, or one that has a `verdict`:
    `guardrail`, `policy`, `validation` or `human`. For an annotation, `step` is the last one begun, or 0.
    `action_step` is None where the action was no step of its own.
    """

    step: int | str
    kind: str
    text: str
    verdict: str | None = None
    action: str
    action_step: int | str | None = None
    outcome: str
    failed: bool = False


@dataclass(frozen=True, kw_only=True)
class Verification(Printable):
    """Whether a run or a `packet` is as it was written. Only a `sealed` run is known to have lost nothing at its end.

    Where a key is given, only what that key `signed` is `intact`. Until then, `signer` and `signed_at` are claims.
    Each of the `findings` has its `change`, its `text`, and perhaps the `part` and `step`; `problem` is the first.
    `notes` say what was not checked. A packet's run is `signed_as_recorded` if a given key signed it at the time.
    """

    id: str
    path: Path
    intact: bool
    sealed: bool
    status: str
    digest: str | None
    problem: str | None
    packet: bool = False
    signed: bool = False
    signed_as_recorded: bool = False
    signer: str | None = None
    signed_at: str | None = None
    findings: list[dict[str, str | None]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def as_json(value: Any) -> Any:
    """Dataclasses, times and paths as JSON. Fields of bytes are left out."""
    if is_dataclass(value):
        items = ((each.name, getattr(value, each.name)) for each in fields(value))
        return {name: as_json(item) for name, item in items if not isinstance(item, bytes)}
    if isinstance(value, list):
        return [as_json(item) for item in value]
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds")
    return str(value) if isinstance(value, Path) else value
