"""What can be asked of a fork. docs/forking.md says what each one does."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from unspool.model.errors import UnspoolError


class RunOptions(TypedDict, total=False):
    """For forks and resumed runs alike."""

    name: str
    tags: Mapping[str, str]
    answers: Sequence[str]
    routes: Mapping[str, str]
    hosts: Mapping[str, str]
    max_calls: int
    max_tokens: int
    command: Sequence[str]
    recorded_code: bool
    trusted: bool
    store: str | os.PathLike[str]


class ForkOptions(RunOptions, total=False):
    result: Any
    system: str
    system_replace: Mapping[str, str]
    messages: Mapping[int, str]
    model: str
    base_url: str
    key_env: str
    parameters: Mapping[str, Any]
    schemas: Mapping[str, Mapping[str, Any] | None]
    all_calls: bool
    error: str
    env: Mapping[str, str]
    flags: Mapping[str, Any]
    files: Mapping[str, str | os.PathLike[str]]
    input: str
    now: bool


class Stop(Exception):
    """The branch must not go on. It is told why, and what would help."""

    def __init__(self, summary: str, advice: str) -> None:
        self.summary, self.advice = summary, advice

    def as_error(self) -> UnspoolError:
        """For where nothing has run yet."""
        return UnspoolError(f"{self.summary}; {self.advice[0].lower()}{self.advice[1:-1]}")
