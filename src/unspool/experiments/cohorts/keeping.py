"""Keeping a gate's result in the store, with what it was measured on."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Any

from unspool.experiments.checkout import git
from unspool.model.errors import UnspoolError
from unspool.store.folder import Store
from unspool.store.results import keep_result
from unspool.store.settings import find_root


def todays_commit() -> str | None:
    return (git(find_root(os.getcwd()), "rev-parse", "HEAD") or b"").decode().strip() or None


def keep(store: Store, kind: str, result: dict[str, Any]) -> list[str]:
    """A store that cannot be written to must not cost the result, so that is a warning."""
    try:
        keep_result(store, kind, result)
    except (OSError, UnspoolError) as error:
        return [f"the result was not kept in {store.location} ({getattr(error, 'strerror', error)})"]
    return []


def unknown_tools(routes: Iterable[str], known: set[str]) -> Iterator[str]:
    for name in routes:
        if not any(name == each or fnmatchcase(each, name) for each in known):
            yield f"no selected run has a tool {name!r}, so its route may have had no effect"
