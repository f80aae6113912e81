"""The way into the two experiments. They load the machinery of forks, which the offline ranking does without."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, cast

from unspool.analysis.why.views import Why
from unspool.experiments.checks import GivenCheck, load_check
from unspool.experiments.root_cause.context.api import dependence
from unspool.experiments.root_cause.search.api import search
from unspool.experiments.root_cause.spending import Audience, ExperimentOptions
from unspool.model.errors import UnspoolError
from unspool.store.files import StrPath
from unspool.store.folder import Store
from unspool.store.settings import suggest

_FLAGS = {"routes": "--tool", "hosts": "--host", "command": "a command after --", "trusted": "--yes"}
_NEED_FORKS = ("routes", "max_forks", "command", "recorded_code")


def experiment(
    rank: Callable[[], Why],
    run: StrPath,
    *,
    store: Store,
    against: StrPath | None,
    check: GivenCheck | None,
    context: int | str | None,
    options: Mapping[str, Any],
    audience: Audience | None = None,
) -> Why:
    """`rank` gives the offline ranking."""
    for name in options.keys() - ExperimentOptions.__annotations__.keys():
        raise TypeError(f"there is no option {name!r}; {suggest(name, ExperimentOptions.__annotations__)}")
    given = {name: value for name, value in options.items() if value or type(value) is int}
    given |= {"cluster": ""} if options.get("cluster") == "" else {}  # an unset variable must not mean this machine
    flags = {name: _FLAGS.get(name, "--" + name.replace("_", "-")) for name in given}
    chosen, audience = cast(ExperimentOptions, given), audience or Audience()
    if context is not None:
        for flag in ["--check"] * (check is not None) + [flags[name] for name in _NEED_FORKS if name in flags]:
            raise UnspoolError(f"--context sends one request and runs no program; leave out {flag}")
        return dependence(store, run, context, chosen, audience)
    if check is None:
        for flag in (flags[name] for name in flags if name != "trusted"):
            raise UnspoolError(f"{flag} is for an experiment; add --check CMD, or leave it out")
        return rank()
    loaded = load_check(check)
    return search(rank(), store, run, against, loaded, chosen, audience)
