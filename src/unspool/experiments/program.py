"""Today's copy of a recorded program, ready to be run again."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from unspool.experiments import proxied, supervisor, trust, whereabouts
from unspool.model.errors import UnspoolError
from unspool.model.run import Recording
from unspool.store.folder import Store
from unspool.store.reader import RunFile
from unspool.store.settings import find_root, load_settings

Ask = Callable[[str], bool]  # is given a foreign run's command, and says whether to run it

# What a replay must see just as the recording did.
_RECORDED_SETTINGS = ("tools", "own_packages", "secrets", "not_secrets")
_PRIVATE = {f"UNSPOOL_{name}" for name in ("PRIVATE_KEY", "SIGNING_KEY", "TOKEN", "SOURCE_TOKEN", "TARGET_TOKEN")}
_OF_PYTEST = "PYTEST_CURRENT_TEST"  # it changes with each case, so that no two could share a warm process


@dataclass(frozen=True, kw_only=True)
class Program:
    """`run` is an outline, and `file` stays open. `root` holds the code to run: `project`, or a restored copy."""

    store: Store
    file: RunFile
    run: Recording
    project: Path
    root: Path
    argv: list[str]
    directory: Path | None
    environment: dict[str, str]
    settings: dict[str, Any]
    recorded_code: bool
    changed: list[str]
    edited: bool
    stderr: int | None = None  # a descriptor for what it writes there, in the place of ours

    @property
    def path(self) -> Path:
        return Path(self.file.path)

    @property
    def hash_seed(self) -> str:
        return str(self.run.conditions.get("hash_seed", 0))


@contextmanager
def find_program(
    reference: str | os.PathLike[str],
    store: Store,
    *,
    command: Sequence[str] | None,
    recorded_code: bool,
    ask: Ask,
    needs_code: bool = True,
    checkout: Path | None = None,
) -> Iterator[Program]:
    """Without `needs_code`, an imported run that is given no command has a program with no `argv`.

    `checkout` is another copy of the project, whose code is to run in the place of today's.
    """
    if isinstance(command, str):
        raise UnspoolError('the command is one string; give its words as a list, such as ["python", "agent.py"]')
    path = store.resolve(reference)
    with RunFile(path) as file, ExitStack() as stack:
        run = file.outline()
        if "imported" in run.header:
            _check_imported(run, command, recorded_code=recorded_code, needs_code=needs_code)
            yield replace(without_code(store, file, run, list(command or ())), directory=checkout)
            return
        is_proxied = proxied.is_proxied(run)
        if is_proxied and recorded_code:
            raise UnspoolError(
                "the run was recorded through the proxy, which does not see a program's code;"
                " check out the commit that `unspool show` names, and leave out --recorded-code"
            )
        if (not command or recorded_code) and not trust.is_trusted(store, path, run.header):
            _ask_to_trust(run, ask)
            trust.remember(store, path)
        project = root = whereabouts.find_project(run, needed=not (command or recorded_code or checkout))
        settings = _settings(run, project)
        if recorded_code:
            root = stack.enter_context(supervisor.job_folder(private=file.envelope is not None)) / "code"
            whereabouts.restore_code(run, project, root)
        root = checkout or root
        if is_proxied:
            argv = list(command or proxied.command_for(run, root))
        else:
            argv = list(command or whereabouts.command_for(run, project, root))
            supervisor.check_command(argv)
        changed = [] if recorded_code else whereabouts.changed_sources(run, root)
        yield Program(
            store=store,
            file=file,
            run=run,
            project=project,
            root=root,
            argv=argv,
            directory=checkout if command and not recorded_code else _directory(run, root, create=recorded_code),
            environment=todays_variables() | _search_path(run, root, is_a_copy=root != project),
            settings=settings,
            recorded_code=recorded_code,
            changed=changed,
            edited=bool(changed or command),
        )


def _check_imported(run: Recording, command: Sequence[str] | None, *, recorded_code: bool, needs_code: bool) -> None:
    run_id = run.header["id"]
    if recorded_code:
        raise UnspoolError(
            f"run {run_id} comes from an imported trace, which holds no code;"
            " leave out --recorded-code, and give your agent's command after --"
        )
    if command:
        supervisor.check_command(command)
    elif needs_code:
        raise UnspoolError(
            f"run {run_id} comes from an imported trace, which holds no program to run; add your agent's command, as in"
            f" `-- python agent.py`, or use `unspool show {run_id}` or `unspool fork {run_id} --at N`, which need none"
        )


def without_code(store: Store, file: RunFile, run: Recording, argv: list[str]) -> Program:
    """The project is the current one, and nothing about it is taken from the run."""
    project = find_root(Path.cwd())
    return Program(
        store=store,
        file=file,
        run=run,
        project=project,
        root=project,
        argv=argv,
        directory=None,
        environment=todays_variables(),
        settings=asdict(load_settings(project)),
        recorded_code=False,
        changed=[],
        edited=bool(argv),
    )


def todays_variables() -> dict[str, str]:
    """The program gets the key of its own run, and needs no other, nor a way into the team's store."""
    return {name: value for name, value in os.environ.items() if name not in _PRIVATE and name != _OF_PYTEST}


def _ask_to_trust(run: Recording, ask: Callable[[str], bool]) -> None:
    argv = None if proxied.is_proxied(run) else run.conditions.get("argv")
    shown = shlex.join(map(str, argv or run.header.get("command", ())))
    if not ask(shown):
        raise UnspoolError(
            f"this run was not recorded in this store, and replaying it would run `{shown}`;"
            " add --yes if you trust it, or give your own command after --"
        )


def _settings(run: Recording, project: Path) -> dict[str, Any]:
    recorded = run.conditions.get("settings", {})
    return asdict(load_settings(project)) | {name: recorded[name] for name in _RECORDED_SETTINGS if name in recorded}


def _search_path(run: Recording, root: Path, *, is_a_copy: bool) -> dict[str, str]:
    """Folders inside the project that the program imported from. Nothing outside it is taken from a run."""
    folders = [entry for entry in run.conditions.get("python_path", ()) if not entry.startswith(("/", "~", ".."))]
    if is_a_copy and (root / "src").is_dir():  # an editable install would lead to today's code
        folders.append("src")
    if is_a_copy and any("/" in name for name in whereabouts.own_sources(run)):
        folders.append(".")
    inside = [str(root / folder) for folder in folders if ".." not in Path(folder).parts]
    return {"PYTHONPATH": os.pathsep.join(filter(None, [*inside, os.environ.get("PYTHONPATH")]))} if inside else {}


def _directory(run: Recording, root: Path, *, create: bool) -> Path:
    name = str(run.conditions.get("directory", "."))
    directory = root / Path(name).expanduser()
    if create and not name.startswith(("/", "~")) and ".." not in Path(name).parts:
        directory.mkdir(parents=True, exist_ok=True)
    return directory if directory.is_dir() else root
