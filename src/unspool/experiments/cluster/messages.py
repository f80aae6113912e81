"""What goes between the client and a worker. Paths in these are the client's, as text."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from unspool.experiments.cluster.commits import Commit
from unspool.experiments.parallel import Lost


@dataclass(frozen=True, kw_only=True)
class Site:
    """The client's side of one command. `session` names it on the scheduler, and `digest` its code."""

    session: str
    version: str
    digest: str
    projects: list[str]
    repositories: list[str]
    import_folders: list[str]
    directory: str
    python: str
    store: str | None
    server: tuple[str, str] | None


@dataclass(frozen=True, kw_only=True)
class SentRun:
    """With no `content`, the worker fetches the run from the site's server. The rest is what the client knows of it."""

    path: str
    id: str | None
    content: bytes | None
    digest: str
    notes: bytes = b""
    is_own: bool = False
    is_trusted: bool = False
    is_running: bool = False


class Wants(NamedTuple):
    """A worker's answer before it has run anything: the run needs these, and the packed code lacks them."""

    files: list[str]
    commit: str | None


@dataclass(frozen=True, kw_only=True)
class Supplies:
    """The answer to `wants`. What the client lacks too is left out."""

    wants: Wants
    files: dict[str, bytes]
    commit: Commit | None


@dataclass(frozen=True, kw_only=True)
class Order:
    """One job. `call` is its function and its argument, pickled. The other fields go by its `Needs`."""

    name: str
    site: Site
    call: bytes
    runs: list[SentRun]
    case: str | None
    case_files: dict[str, bytes]
    files: tuple[str, ...]
    recorded_code: bool
    forks: bool
    acts: bool
    supplies: Supplies | None = None


@dataclass(frozen=True, kw_only=True)
class Done:
    """`outcome` is the result or an `UnspoolError`, pickled. The rest is what the job left behind."""

    outcome: bytes
    branches: dict[str, bytes] = field(default_factory=dict)
    case_files: dict[str, bytes] = field(default_factory=dict)
    trusted: list[str] = field(default_factory=list)


Reply = Done | Wants | Lost
