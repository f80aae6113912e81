"""Finding today's copy of a recorded program: its folder, its interpreter and its command."""

from __future__ import annotations

import io
import os
import re
import shutil
import sys
from hashlib import sha256
from pathlib import Path

from unspool.experiments.checkout import git
from unspool.model.errors import UnspoolError
from unspool.model.run import Recording
from unspool.store.settings import find_root


def own_sources(run: Recording) -> list[str]:
    """The recorded source files that lie inside the project, the entry point first."""
    inside = (name for name in run.sources if not name.startswith(("/", "~")) and ".." not in Path(name).parts)
    return [name for name in inside if "-packages/" not in name and not _is_console_script(run, name)]


def changed_sources(run: Recording, root: Path) -> list[str]:
    return [name for name in own_sources(run) if _digest(root / name) != run.sources[name].sha256]


def find_project(run: Recording, *, needed: bool) -> Path:
    """The current project if it has the program, else the folder in which the run was recorded."""
    if not isinstance(run.header.get("root"), str):
        raise UnspoolError("the run does not say in which folder it was recorded, so it cannot run; record it again")
    here, recorded = Path.cwd(), Path(run.header["root"])
    candidates = [find_root(here), here, *here.parents, recorded]
    entry = own_sources(run)[:1]
    for folder in candidates:
        if all((folder / name).is_file() for name in entry):
            return folder
    if needed:
        raise UnspoolError(
            f"{entry[0]} is neither in this project nor in {recorded}; go to the project's folder,"
            " or replay with --recorded-code"
        )
    return next((folder for folder in (candidates[0], recorded) if _has_commit(run, folder)), candidates[0])


def command_for(run: Recording, project: Path, root: Path) -> list[str]:
    """The Python command that was recorded, without what launched it. `root` is where the code to run lies."""
    conditions = run.conditions
    if "argv" not in conditions:
        raise UnspoolError("the recording ended before its program started, so there is nothing to replay")
    if "entry" in run.header:
        return [_interpreter(run, project), "-m", "unspool.service.replaying"]
    if conditions["script"] in ("", "-"):
        raise UnspoolError("the recorded program was read from standard input; give it as a command after --")
    python = _interpreter(run, project)
    command = [python]
    for word in conditions["argv"][1:]:
        if word == conditions["script"] and _is_console_script(run, word):
            word = _console_script(python, word)
        else:
            word = relocated(word, run.header["root"], root)
        command.append(word)
    return command


def relocated(word: str, recorded_root: str, root: Path) -> str:
    """A word of a command, with the paths in it that lay in the recorded project leading into `root`."""
    return word if recorded_root == "/" else re.sub(re.escape(recorded_root) + r"(?=/|$)", lambda _: str(root), word)


def restore_code(run: Recording, project: Path, target: Path) -> None:
    """Write the recorded commit, and over it the source files that the run holds, into `target`."""
    target.mkdir()
    names = own_sources(run)
    if _has_commit(run, project):
        import tarfile

        packed = git(project, "archive", run.conditions["git"]["commit"])
        if packed is None:
            raise UnspoolError(f"git cannot read the recorded commit in {project}; check it with `git fsck`")
        with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
            for member in archive:
                if (content := member.isfile() and archive.extractfile(member)) and ".." not in Path(member.name).parts:
                    _write(target / member.name, content.read())
    for name in names:
        source = run.sources[name]
        if source.body:
            _write(target / name, source.body.read())
        elif not (target / name).exists():
            if _digest(project / name) != source.sha256:
                commit = str(run.conditions.get("git", {}).get("commit"))[:12]
                raise UnspoolError(
                    f"{name} is in commit {commit}, which is not here; fetch it, and replay from that clone"
                )
            _write(target / name, (project / name).read_bytes())


def _digest(path: Path) -> str | None:
    try:
        return sha256(path.read_bytes()).hexdigest()
    except OSError:
        return None


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def _has_commit(run: Recording, folder: Path) -> bool:
    commit = str(run.conditions.get("git", {}).get("commit"))
    return bool(re.fullmatch(r"[0-9a-f]{40,64}", commit)) and git(folder, "cat-file", "-e", commit) is not None


def _is_console_script(run: Recording, path: str) -> bool:
    full = os.path.normpath(os.path.join(run.header["root"], os.path.expanduser(path)))
    return str(os.path.dirname(full)) == os.path.dirname(str(run.conditions.get("executable", "")))


def _interpreter(run: Recording, project: Path) -> str:
    """Ours if the program shared Unspool's environment; else the program's own, as far as it can be found."""
    recorded = Path(run.conditions["executable"])
    if run.conditions["prefix"] == run.conditions.get("host_prefix"):
        return sys.executable
    candidates = [recorded]
    if recorded.is_relative_to(run.header["root"]):
        candidates.insert(0, project / recorded.relative_to(run.header["root"]))
    if "VIRTUAL_ENV" in os.environ:
        candidates.append(Path(os.environ["VIRTUAL_ENV"], "bin", "python"))
    candidates.append(project / ".venv" / "bin" / "python")
    return str(next((path for path in candidates if os.access(path, os.X_OK)), sys.executable))


def _console_script(python: str, recorded: str) -> str:
    name = os.path.basename(recorded)
    found = shutil.which(name, path=os.path.dirname(python)) or shutil.which(name)
    if found is None:
        raise UnspoolError(f"the recorded command {name} is not installed here; install it, or give a command after --")
    return found
