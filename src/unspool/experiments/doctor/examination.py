"""Examining an environment. Seams are looked for by really recording a program that imports their libraries."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, dataclass
from typing import Any

from unspool.experiments.doctor.libraries import KNOWN, Known
from unspool.experiments.seal import Seal
from unspool.experiments.supervisor import job_folder
from unspool.model.errors import UnspoolError
from unspool.store.folder import SUFFIX, Store
from unspool.store.remote.client import Server
from unspool.store.remote.outbox import Outbox
from unspool.store.settings import Settings, find_root, load_settings

_SURVEY = "import sys; from unspool.capture.survey import main; main(sys.argv[1])"
_PATIENCE = 600  # seconds; with no bytecode cached, the frameworks take minutes to import
# Without these, importing a library starts its telemetry or fetches its tables.
_QUIET = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}


@dataclass(frozen=True, kw_only=True)
class Library:
    """`state` is `captured`, `partly captured`, `not captured` or `not importable`."""

    name: str
    version: str | None
    tested: list[str]
    what: str
    state: str
    problems: list[str]


@dataclass(frozen=True, kw_only=True)
class Examination:
    ok: bool
    python: dict[str, str]
    libraries: list[Library]
    seal: bool
    store: dict[str, Any]
    settings: dict[str, Any]


def examine(python: str | None = None) -> Examination:
    path = _interpreter(python) if python else sys.executable
    survey = _survey(path)
    libraries = list(_libraries(survey["packages"], survey["modules"]))
    store, settings = _store(), _settings()
    with closing(Seal()) as seal:
        is_sealed = seal.is_available
    has_problems = store["problem"] or settings["problem"] or any(each.problems for each in libraries)
    return Examination(
        ok=not has_problems,
        python={"path": path, "version": survey["python"]},
        libraries=libraries,
        seal=is_sealed,
        store=store,
        settings=settings,
    )


def _interpreter(given: str) -> str:
    """Links are not followed: a virtual environment's interpreter is one."""
    found = shutil.which(os.path.join(given, "bin", "python") if os.path.isdir(given) else given)
    if found is None:
        raise UnspoolError(f"there is no Python at {given}; give an interpreter or a virtual environment's folder")
    return os.path.abspath(found)


def _survey(python: str) -> dict[str, Any]:
    with job_folder() as folder:
        report = folder / "survey.json"
        command = [sys.executable, "-m", "unspool", "record", "--", python, "-c", _SURVEY, str(report)]
        environment = {**os.environ, **_QUIET, "UNSPOOL_STORE": str(folder / "store"), "TMPDIR": str(folder)}
        if search_path := environment.get("PYTHONPATH"):
            environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, search_path.split(os.pathsep)))
        (folder / "unspool.toml").touch()  # so that the project's own settings, which may be broken, do not count
        try:
            done = subprocess.run(
                command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PATIENCE
            )
        except subprocess.TimeoutExpired:
            raise UnspoolError(
                f"{python} did not finish importing its libraries; try importing them yourself"
            ) from None
        if not report.exists():
            said = done.stderr.decode(errors="replace").strip().splitlines() or [f"exit status {done.returncode}"]
            cause = next((line for line in reversed(said) if not line.startswith("unspool: recorded")), said[-1])
            raise UnspoolError(
                f"a program cannot be recorded with {python} ({cause.removeprefix('unspool: ').partition(';')[0]});"
                " check that it is Python 3.11 or later"
            )
        found: dict[str, Any] = json.loads(report.read_text(encoding="utf-8"))
        return found


def _libraries(packages: dict[str, str], modules: dict[str, dict[str, str]]) -> Iterator[Library]:
    outcomes: dict[str, dict[str, dict[str, str]]] = {}
    for name, outcome in modules.items():
        owners = [each.module for each in KNOWN if _is_within(name, each.module)]
        outcomes.setdefault(max(owners, key=len, default=name.partition(".")[0]), {})[name] = outcome
    for known in KNOWN:
        if known.distribution in packages:
            yield _library(known, packages[known.distribution], outcomes.get(known.module, {}))
    for module in sorted(outcomes.keys() - {each.module for each in KNOWN}):
        library = _library(Known(module, module, ""), packages.get(module.replace("_", "-")), outcomes[module])
        if library.problems if module in sys.stdlib_module_names else library.version:
            yield library


def _library(known: Known, version: str | None, outcomes: dict[str, dict[str, str]]) -> Library:
    moved, unloadable = [], []
    for name, outcome in outcomes.items():
        missing = outcome.get("missing")
        if "moved" in outcome:
            moved.append(f"{name}: {outcome['moved']}")
        elif missing and _is_within(name, missing):
            moved.append(f"there is no module {missing}")
        elif outcome:
            unloadable.append(f"{name}: {outcome.get('unloadable') or f'it needs {missing}'}")
    state = "not captured" if not known.is_captured else "partly captured" if moved else "captured"
    # A part that lacks an optional dependency cannot be used here, and so needs no seam.
    if unloadable and len(unloadable) == len(outcomes):
        state, moved = "not importable", unloadable[:1]
    facts = {"name": known.distribution, "what": known.what, "state": state}
    return Library(**facts, version=version, tested=list(known.tested), problems=list(dict.fromkeys(moved)))


def _is_within(name: str, package: str) -> bool:
    return f"{name}.".startswith(f"{package}.")


def _store() -> dict[str, Any]:
    """It is looked at, and not made."""
    try:
        path = (store := Store()).path
    except UnspoolError as error:
        return {"path": None, "runs": 0, "switched_off": False, "problem": str(error)}
    runs = path / "runs"
    nearest = next(folder for folder in (runs, *runs.parents) if os.path.exists(folder))
    problem = None
    if not (os.path.isdir(nearest) and os.access(nearest, os.W_OK | os.X_OK)):
        problem = f"{nearest} is no folder that can be written to; set UNSPOOL_STORE to one that is"
    elif shutil.disk_usage(nearest).free == 0:
        problem = f"the disk of {nearest} is full; free some space, or set UNSPOOL_STORE to a folder on another"
    is_disabled = os.environ.get("UNSPOOL_DISABLED", "").lower() not in ("", "0", "false", "no")
    found: dict[str, Any] = {"path": str(path), "runs": sum(1 for _ in runs.glob(f"*{SUFFIX}"))}
    found |= {"switched_off": is_disabled or os.path.exists(path / "off"), "problem": problem}
    return found | _server(store, store.server) if store.server and not problem else found


def _server(store: Store, server: Server) -> dict[str, Any]:
    outbox = Outbox(store)
    found = {"address": server.location, "waiting": len(outbox.waiting()), "refused": len(outbox.refused())}
    try:
        return {"server": found | {"role": server.role, "project": (server.about.get("team") or {}).get("project")}}
    except UnspoolError as error:
        return {"server": found, "problem": str(error)}


def _settings() -> dict[str, Any]:
    """Only the names of those that are set: a sandbox's address may hold a credential."""
    root = find_root(os.getcwd())
    try:
        given, usual = asdict(load_settings(root)), asdict(Settings())
    except UnspoolError as error:
        return {"root": str(root), "set": [], "problem": str(error)}
    return {"root": str(root), "set": [name for name in given if given[name] != usual[name]], "problem": None}
