"""One version of an agent, and its program for one run."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from unspool.experiments.cases.prompt_files import files_read, prompt_files
from unspool.experiments.forks.edits import OPTIONS as EDITS
from unspool.experiments.forks.edits import check_url
from unspool.experiments.parallel import Needs
from unspool.experiments.program import Program, find_program
from unspool.experiments.supervisor import check_command
from unspool.model.errors import UnspoolError
from unspool.model.run import Recording
from unspool.store.folder import Store
from unspool.store.settings import HOST_ROUTES, ROUTES, find_root, suggest


@dataclass(frozen=True, kw_only=True)
class Variant:
    """With no field set, it is today's code. Those from `model` on change the requests that a live canary sends."""

    command: Sequence[str] | None = None
    folder: str | os.PathLike[str] | None = None
    recorded_code: bool = False
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    model: str | None = None
    system: str | None = None
    system_replace: Mapping[str, str] = field(default_factory=dict)
    parameters: Mapping[str, Any] = field(default_factory=dict)
    base_url: str | None = None
    key_env: str | None = None


def edits_of(variant: Variant) -> dict[str, Any]:
    """As a fork takes them."""
    return {name: value for name in EDITS if (value := getattr(variant, name, None)) not in (None, {})}


def in_words(variant: Variant) -> str:
    """It holds no command, prompt or variable's value, so it can be kept."""
    code = "recorded code" if variant.recorded_code else f"code in {variant.folder}" if variant.folder else None
    words = [code or "today's code", *["own command"] * bool(variant.command)]
    words += [f"variable {name}" for name in variant.env] + [f"model {variant.model}"] * bool(variant.model)
    words += ["system prompt"] * (variant.system is not None or bool(variant.system_replace))
    return ", ".join([*words, *variant.parameters, *["provider"] * bool(variant.base_url)])


def check_variant(variant: Variant) -> None:
    if isinstance(variant.command, str):
        raise UnspoolError('the command is one string; give its words as a list, such as ["python", "agent.py"]')
    if variant.command is not None:
        check_command(variant.command)
    if variant.folder is not None and variant.recorded_code:
        raise UnspoolError("a folder and the recorded code both say which code to run; leave one out")
    if variant.folder is not None and not os.path.isdir(variant.folder):
        raise UnspoolError(f"there is no folder {variant.folder}; give the root of a copy of the project")
    if variant.base_url is not None:
        check_url(variant.base_url)
    for name, value in variant.env.items():
        if not (isinstance(name, str) and isinstance(value, str)) or not name or "=" in name or "\0" in name + value:
            raise UnspoolError(f"{name!r} cannot be a variable; write it as NAME=VALUE, both as text")


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What all the replays of a cohort have in common. `files` are read as they are today."""

    store: Store
    trusted: bool = False
    routes: Mapping[str, str] = field(default_factory=dict)
    hosts: Mapping[str, str] = field(default_factory=dict)
    files: Sequence[str | os.PathLike[str]] = ()

    def check(self, *, live: bool) -> None:
        tool_routes = ROUTES if live else ROUTES[:2]
        for given, known in ((self.routes, tool_routes), (self.hosts, HOST_ROUTES if live else HOST_ROUTES[:1])):
            for name, route in given.items():
                if route.partition(":")[0] not in known:
                    where = "" if live else " offline"
                    raise UnspoolError(f"{route!r} is no route for {name}{where}; {suggest(route, known)}")
        if isinstance(self.files, str):
            raise UnspoolError("`files` is one string; give a list of paths")

    def needs(self, path: Path, *variants: Variant) -> Needs:
        """Of a job that replays this run."""
        files = tuple(os.fspath(each) for each in self.files)
        return Needs(runs=(path,), files=files, recorded_code=any(each.recorded_code for each in variants))


def projects_of(*variants: Variant) -> list[Path]:
    """Today's project, and the other copies that these run in."""
    return [find_root(os.getcwd()), *(Path(each.folder).resolve() for each in variants if each.folder is not None)]


@contextmanager
def program_of(path: Path, variant: Variant, setup: Setup, *, needs_code: bool = True) -> Iterator[Program]:
    """The routes become settings, which unlike a fork's own may name tools that this run never meets."""
    if (run_id := setup.store.id_of(path)) and setup.store.is_running(run_id):
        raise UnspoolError("it is still being recorded; let it end")
    with find_program(
        path,
        setup.store,
        command=variant.command,
        recorded_code=variant.recorded_code,
        ask=lambda _: setup.trusted,
        needs_code=needs_code,
        checkout=None if variant.folder is None else Path(variant.folder).resolve(),
    ) as program:
        settings = program.settings | {"routes": program.settings["routes"] | dict(setup.routes)}
        yield replace(program, settings=settings, environment=program.environment | dict(variant.env))


def changed_prompt_files(run: Recording, program: Program, named: Sequence[str | os.PathLike[str]]) -> dict[str, str]:
    """Paths by their recorded names. A replay gives files as recorded, but a prompt in one is part of the code."""
    if program.recorded_code:
        return {}
    chosen = {name for each in named for name in (os.path.normpath(each), os.path.relpath(each, program.project))}
    recorded, changed = files_read(run), {}
    for name in sorted({*prompt_files(run), *chosen} & recorded.keys()):
        with suppress(OSError):
            if (program.root / name).read_bytes() != recorded[name]:
                changed[name] = str(program.root / name)
    return changed
