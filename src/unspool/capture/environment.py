"""Environment variables. Only those that the program reads are recorded, each once."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import Any

from unspool.capture.patching import Function, caller_frame, direct_caller, for_another_run, wraps
from unspool.engine.scope import Scope, current, muted, run_scope
from unspool.model.run import Recording

# These set up a machine, or decide what code gets loaded. A replay keeps today's, and shows the
# recorded values only to the user's own code.
_OF_THE_MACHINE = re.compile(
    r"(?i)PATH|PYTHON.*|__PYVENV.*|LD_.*|DYLD_.*|HOME|TMPDIR|TEMP|TMP|PWD|OLDPWD|_|VIRTUAL_ENV.*|CONDA.*|PYENV.*"
    r"|SSL_CERT_.*|SSLKEYLOGFILE|OPENSSL.*|.*CA_BUNDLE|.*_CA_CERTS.*|NETRC|XDG_.*|UNSPOOL_.*|.*_PROXY|SHELL|BASH_ENV"
    r"|GCONV_PATH|LOCPATH|LANG|LC_.*|TZ|TZDIR|BROWSER|EDITOR|VISUAL|PAGER"
)
# These look through every variable, but what they find does not reach the program's logic.
_UNINTERESTED = ("urllib.request", "subprocess", "asyncio.base_subprocess")
_MAX_NOTED = 2000
_MAPPINGS = ("os", "collections.abc", "_collections_abc")


def is_of_the_machine(name: str) -> bool:
    return bool(_OF_THE_MACHINE.fullmatch(name))


def install(run: Recording | None, noted: dict[str, bool] | None = None) -> None:
    """`noted` gathers what a service reads, in a run or not, with whether it was only in passing."""
    recorded = _restore(run) if run else {}
    own: set[str] = set()  # set by the program itself
    listed = False
    environ = type(os.environ)

    @for_another_run.append
    def begin_anew(another: Recording) -> None:
        nonlocal run, recorded
        run, recorded = another, _restore(another)
        own.clear()

    def settled(scope: Scope) -> set[str]:
        """Those that need no recording. A fork has taken over its parent's."""
        if "variables" not in scope.session.kept:
            scope.session.kept["variables"] = {name for name in recorded if not is_of_the_machine(name)}
        return scope.session.kept["variables"]  # type: ignore[no-any-return]

    @wraps(environ, "__getitem__")
    def get(real: Function, self: Any, key: Any) -> Any:
        name = os.fsdecode(key) if isinstance(key, bytes) else key
        # A transport's or an import's reading of a variable counts too: it decides what the code does next.
        scope = run_scope()
        if not isinstance(name, str) or (name in settled(scope) if scope else noted is None or name in noted):
            return real(self, key)
        frame = caller_frame(*_MAPPINGS)
        if frame is None or frame.f_globals.get("__name__") in _UNINTERESTED or (name in own and noted is None):
            return real(self, key)
        in_passing = listed and name not in frame.f_code.co_consts
        if noted is not None and len(noted) < _MAX_NOTED and not is_of_the_machine(name):
            noted.setdefault(name, in_passing)
        if scope is None:
            return real(self, key)
        is_own = scope.session.project.owner_of(frame.f_globals) == "user"
        if is_of_the_machine(name):
            if not is_own:
                return real(self, key)
            if name in recorded and name is key and not scope.session.is_real(scope.call):
                if recorded[name] is None:
                    raise KeyError(key)
                return recorded[name]
        settled(scope).add(name)
        if (journal := scope.session.journal) and name not in recorded:
            with muted():
                journal.reading("env.listed" if in_passing else "env", name, None, None, peek(name))
        elif scope.session.judge and is_own and name not in recorded and not (run and _was_listed(run)):
            scope.session.judge.fresh[f"env {name}"] += 1
        return real(self, key)

    @wraps(environ, "__iter__")
    def iterate(real: Function, self: Any) -> Iterator[Any]:
        nonlocal listed
        names, scope = list(real(self)), current()
        if (scope or noted is not None) and direct_caller(*_MAPPINGS).get("__name__") not in _UNINTERESTED:
            is_known = listed or noted is not None or (run and _was_listed(run))
            if scope and scope.session.journal and not is_known:
                scope.session.journal.reading("env.names", "", None, None, sorted(map(os.fsdecode, names)))
            listed = True
        return iter(names)

    def change(real: Function, self: Any, key: Any, *value: Any) -> Any:
        result = real(self, key, *value)
        own.add(os.fsdecode(key))
        return result

    wraps(environ, "__setitem__")(change)
    wraps(environ, "__delitem__")(change)


def peek(name: str) -> str | None:
    """A variable's value, with no reading made."""
    value = os.environ._data.get(os.fsencode(name))  # type: ignore[attr-defined]
    return None if value is None else os.fsdecode(value)


def _was_listed(run: Recording) -> bool:
    return any(reading.source == "env.names" for reading in run.readings)


def _restore(run: Recording) -> dict[str, str | None]:
    recorded = {each.key: each.values[0] for each in run.readings if each.source in ("env", "env.listed")}
    wanted: dict[str, str | None] = {}
    for reading in run.readings:
        if reading.source == "env.names":
            wanted = dict.fromkeys(os.environ) | {name: os.environ.get(name, "") for name in reading.values[0]}
    for name, value in (wanted | recorded).items():
        if name and "=" not in name and not is_of_the_machine(name):
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value
    return recorded
