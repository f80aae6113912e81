"""The answers that the web API has beside those of the commands. Their docstrings go into its OpenAPI document."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from unspool.analysis.logprobs import ScoredToken
from unspool.analysis.views import Annotation, Escape, RunInfo, Step


@dataclass(frozen=True, kw_only=True)
class Membership:
    """Who the caller is to a team server, and the `projects` in which they have a role."""

    user: str
    role: str
    project: str
    projects: list[str]


@dataclass(frozen=True, kw_only=True)
class About:
    """`jobs` names the kinds of job that can be started; with none, no code is ever run.

    `redacted` says how runs are shown to this caller. What they `can` do includes `originals`, `annotate`, `audit`
    and `hold`.
    """

    version: str
    store: str | None
    jobs: list[str]
    offline: bool
    redacted: bool = False
    can: list[str] = field(default_factory=list)
    team: Membership | None = None


@dataclass(frozen=True, kw_only=True)
class Heading:
    """What a run's first and last records say. `version` changes whenever its file does."""

    id: str
    name: str | None
    status: str
    created: datetime | None
    duration: float | None
    command: list[str]
    entry: dict[str, str] | None
    tags: dict[str, str]
    parent: str | None
    forked_at: int | str | None
    changes: list[str]
    imported: dict[str, Any] | None
    exit_status: int | None
    step_count: int
    error: str | None
    problem: str | None
    version: str


@dataclass(frozen=True, kw_only=True)
class Report(RunInfo):
    """What `show --json` prints, but for the steps."""

    conditions: dict[str, Any]
    input: Any
    output: Any
    annotations: list[Annotation]
    flags: dict[str, Any]
    error: str | None
    traceback: str | None
    escapes: list[Escape]
    files: dict[str, int]
    stdout: str
    stderr: str


@dataclass(frozen=True, kw_only=True)
class Timeline:
    """Every step, each before those inside it, as columns of one length."""

    version: str
    index: list[int | str]
    kind: list[str]
    name: list[str]
    lane: list[int]
    started: list[float]
    duration: list[float | None]
    state: list[str]
    origin: list[str]
    failed: list[bool]


@dataclass(frozen=True, kw_only=True)
class Share:
    """A source's part of a context window. `tokens` is an estimate: the reported input, divided by characters."""

    source: str
    name: str | None
    characters: int
    tokens: int | None


@dataclass(frozen=True, kw_only=True)
class Image:
    """`id` is a digest of it. `message` and `part` are its place in the request's messages, counted from 0."""

    id: str
    type: str
    size: int
    side: str
    message: int | None = None
    part: int | None = None


@dataclass(frozen=True, kw_only=True)
class FullStep(Step):
    """A step as in `show --step`. A model call is compared with `previous_call`, the one that it carries on.

    `state_changes` is what a tool changed in the program. If `clipped`, a long text was cut; the raw bytes are whole.
    """

    request: dict[str, Any]
    response: dict[str, Any]
    lane: int
    previous_call: int | str | None
    new_messages: list[int]
    dropped_messages: int
    system_changed: bool
    tools_changed: bool
    window: list[Share]
    tokens: list[ScoredToken]
    state_changes: dict[str, Any]
    images: list[Image]
    sent_size: int
    received_size: int
    clipped: bool
