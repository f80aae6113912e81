"""Making a case of a run. It appears whole or not at all."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from unspool.analysis.expectations.behaviour import Behaviour
from unspool.analysis.expectations.checks import evaluate
from unspool.analysis.expectations.reading import FILE_NAME, expectations_from, load_expectations
from unspool.analysis.listing import Place
from unspool.analysis.redaction import MAY_BE_THE_PSEUDONYMS
from unspool.experiments import checkout, proxied, supervisor, trust, whereabouts
from unspool.experiments.cases.bench import Bench
from unspool.experiments.cases.copies import events_of, write_copy
from unspool.experiments.cases.fixes import Fix
from unspool.experiments.cases.folder import FAULTY_NAME, OUR_PYTHON, RUN_NAME, Case, case_at, cases_folder
from unspool.experiments.cases.privacy import personal_data_in
from unspool.experiments.cases.prompt_files import prompt_files
from unspool.experiments.cases.results import Promoted
from unspool.experiments.cases.writing import OUTPUT_KEYS, as_file, observed, without_content
from unspool.experiments.program import find_program
from unspool.formats import loose
from unspool.model.errors import UnspoolError
from unspool.model.run import Recording
from unspool.model.verdict import Verdict
from unspool.model.words import some
from unspool.store.access_log import log_access
from unspool.store.files import StrPath
from unspool.store.folder import Store
from unspool.store.reader import RunFile
from unspool.store.settings import ROUTES, find_root, suggest

_NAME = re.compile(r"\w[\w.+=@-]{0,99}(/\w[\w.+=@-]{0,99})*")


def promote(
    run: StrPath,
    *,
    name: str | None = None,
    fixed_by: StrPath | None = None,
    command: Sequence[str] | None = None,
    expect_output: str = "exact",
    strict: bool = True,
    replace: bool = False,
    redact: bool = False,
    store: StrPath | None = None,
) -> Promoted:
    """Write a run into the current project as a regression case, which expects what the run did.

    With `fixed_by`, a fork that showed a fix, it expects what that did.
    `expect_output` is `exact`, `meaning` or `any`.
    With `redact`, the case has pseudonyms, and is in the clear. Otherwise it is encrypted if the run is.
    """
    if expect_output not in OUTPUT_KEYS:
        raise UnspoolError(
            f"the output cannot be expected as {expect_output!r}; {suggest(str(expect_output), OUTPUT_KEYS)}"
        )
    home, project = Store(store), find_root(Path.cwd())
    with ExitStack() as stack:
        stored = [stack.enter_context(_finished(each, home)) for each in (run, fixed_by) if each is not None]
        is_trusted = [trust.is_trusted(home, Path(file.path), file.header()) for file in stored]
        sources = stack.enter_context(_redacted(stored, home)) if redact else stored
        first, kept = sources[0], sources[-1]
        original = first.load()
        recording = original if kept is first else kept.load()
        fix = None if fixed_by is None else Fix(original, recording)
        folder = _free_folder(project, name, original, replace=replace)
        files = sorted(
            {*(each for each in prompt_files(recording) if (project / each).is_file()), *(fix.files if fix else ())}
        )
        how = _command(recording, command, project) | {"files": files, "rerun": fix.rerun if fix else []}
        how = {key: value for key, value in how.items() if value} | ({} if strict else {"strict": False})
        table = observed(Behaviour(recording), expect_output)
        is_encrypted = not redact and any(file.envelope for file in stored)
        if is_encrypted:
            table = without_content(table)
        heading = f"What run {recording.header['id']!s:.40} did"
        heading += f", which fixed run {original.header['id']!s:.40}." if fix else "."
        exact = expectations_from(observed(Behaviour(recording), "any" if expect_output == "any" else "exact"))
        faulty = evaluate(original, exact) if fix else []
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=".", dir=folder.parent)), "case")
        draft.mkdir()
        write_copy(draft / RUN_NAME, fix.applied_to(events_of(kept)) if fix else events_of(kept), kept, clear=redact)
        if fix:
            write_copy(draft / FAULTY_NAME, events_of(first), first, clear=redact)
        (draft / FILE_NAME).write_text(as_file(table | {"case": how}, " ".join(heading.split())), encoding="utf-8")
        for path in draft.glob("*.spool"):
            shutil.copymode(draft / FILE_NAME, path)
        mark = loose.table(recording.header.get("redacted"))
        # Pseudonyms have the shapes of what they replace.
        is_redacted = bool(mark) and "redacted" in original.header
        personal_data = [] if is_redacted else personal_data_in(*sorted(draft.iterdir(), reverse=True))
        _put_in_place(draft, folder)
        ids = dict.fromkeys(str(each.header["id"]) for each in (original, recording))
        log_access(home, "export", list(ids), format="case", redacted=is_redacted)
        warnings = list(_warnings(recording, folder, project, has_command=bool(command)))
        if not (command or is_trusted[-1]):
            shown = shlex.join(map(str, recording.conditions.get("argv") or recording.header.get("command", ())))
            warnings.append(f"the run was not recorded in this store, and `unspool test` will run `{shown}` unasked")
        if redact and not fix and (command or is_trusted[-1]) and (verdict := _divergence(folder, project)):
            where = f" at step {verdict.step}" if verdict.step else ""
            warnings.append(f"the case fails{where} with today's code; {MAY_BE_THE_PSEUDONYMS}")
        is_only_in_code = fix and not (command or fix.edits_requests or fix.files)
        if is_only_in_code and all(is_trusted) and _passes_unfixed(folder, stored[0], home):
            warnings.append(
                "the case passes on the faulty run's own code, so it guards nothing;"
                " fork at or before the step that the fix changes"
            )
        if fix and not faulty:
            warnings.append("the faulty run meets these expectations too; add one that says what was wrong")
        if fix and fix.given:
            warnings.append(
                f"the fork's other changes stay in the case as recorded, and test no code: {some(fix.given)}"
            )
        return Promoted(
            name=case_at(folder, project).name,
            path=folder,
            run=str(original.header["id"]),
            fixed_by=str(recording.header["id"]) if fix else None,
            faulty=faulty,
            personal_data=personal_data,
            notes=list(_notes(recording, fix, files, table if is_encrypted else None)),
            warnings=warnings,
            replaced=loose.table(mark.get("counts")) if mark else None,
            dropped=loose.table(mark.get("dropped")) if mark else None,
        )


@contextmanager
def _redacted(files: list[RunFile], store: Store) -> Iterator[list[RunFile]]:
    from unspool.analysis.redaction.places import redacted_places

    with redacted_places(*(Place(store, Path(file.path)) for file in files)) as copies, ExitStack() as stack:
        yield [stack.enter_context(RunFile(copy.path)) for copy in copies]


def _divergence(folder: Path, project: Path) -> Verdict | None:
    """Only a replay shows whether the program merely passes the replaced values along."""
    with suppress(UnspoolError), supervisor.job_folder() as scratch:
        case = Case(folder.name, folder, project)
        verdict = Bench(case, case.run, load_expectations(folder), scratch).replay()
        return None if verdict.identical else verdict
    return None


def _passes_unfixed(folder: Path, faulty: RunFile, store: Store) -> bool:
    """Only a replay shows whether edited code made the fork's difference."""
    with (
        suppress(UnspoolError),
        find_program(Path(faulty.path), store, command=None, recorded_code=True, ask=lambda _: False) as old,
        supervisor.job_folder(private=faulty.envelope is not None) as scratch,
    ):
        case = Case(folder.name, folder, old.root)
        return Bench(case, case.run, load_expectations(folder), scratch).replay().identical
    return False


def _finished(reference: StrPath, store: Store) -> RunFile:
    path = store.resolve(reference)
    if (run_id := store.id_of(path)) and store.is_running(run_id):
        raise UnspoolError(f"run {run_id} is still being recorded; let it end, then promote it")
    return RunFile(path)


def _free_folder(project: Path, name: str | None, run: Recording, *, replace: bool) -> Path:
    if name is None:
        name = re.sub(r"[^\w.-]+", "-", str(run.header.get("name") or "")).strip("-.")[:60]
        name = name or re.sub(r"\W", "", str(run.header["id"]))[:60]
    if not _NAME.fullmatch(name):
        raise UnspoolError(f"a case cannot be named {name!r}; use letters, digits, - and _, and / for a group")
    folder = cases_folder(project) / name
    is_a_case = (folder / FILE_NAME).exists() or (folder / RUN_NAME).exists()
    if folder.exists() and not (replace and is_a_case):
        raise UnspoolError(f"{folder} exists; give another --name" + ", or add --replace" * is_a_case)
    return folder


def _put_in_place(draft: Path, folder: Path) -> None:
    """Other files in a case that is replaced, such as a check's function, stay."""
    if not folder.exists():
        draft.rename(folder)
        return
    (folder / FAULTY_NAME).unlink(missing_ok=True)
    for path in draft.iterdir():
        path.replace(folder / path.name)


def _command(run: Recording, command: Sequence[str] | None, project: Path) -> dict[str, Any]:
    """With no path that holds on this machine only."""
    if isinstance(command, str):
        raise UnspoolError('the command is one string; give its words as a list, such as ["python", "agent.py"]')
    if not command:
        if "imported" in run.header or (proxied.is_proxied(run) and not run.header.get("command")):
            raise UnspoolError(
                f"run {run.header['id']} holds no program to test; add your agent's command, as in `-- python agent.py`"
            )
        if not proxied.is_proxied(run) and run.conditions.get("script", "") in ("", "-") and "entry" not in run.header:
            raise UnspoolError(f"run {run.header['id']} does not say what its program was; give its command after --")
        return {}
    words = [os.fspath(word) for word in command]
    if not proxied.is_proxied(run):
        supervisor.check_command(words)
    found = Path(os.path.abspath(shutil.which(words[0]) or words[0]))
    if found.parent == Path(sys.executable).parent and found.name.startswith("python"):
        words[0] = OUR_PYTHON
    words = [os.path.relpath(word) if word.startswith(f"{project}/") else word for word in words]
    directory = os.path.relpath(Path.cwd(), project)
    return {"command": words, "directory": None if directory == "." else directory}


def _notes(run: Recording, fix: Fix | None, files: list[str], in_the_clear: dict[str, Any] | None) -> Iterator[str]:
    """`in_the_clear` has the expectations of an encrypted run."""
    if in_the_clear is not None:
        has_output = in_the_clear.keys() & {"output", "answer"}
        held = "holds the run's whole output" if has_output else "leaves arguments and exact output to the replay"
        yield (
            f"the case's run stays encrypted, so `unspool test` needs a private key; {FILE_NAME} is in the clear, and"
            f" {held}. For a case that needs no key, add --redact"
        )
    if fix and fix.edits_requests:
        described = map(str, run.header["fork"].get("described", ()))
        changes = some([each for each in described if each.rpartition(" ")[2] not in ROUTES])
        yield f"the case fails until the code itself makes the fork's requests ({changes})"
    if files:
        yield f"the case reads these files as they are on the day, so an edit to them counts: {some(files)}"


def _warnings(run: Recording, folder: Path, project: Path, *, has_command: bool) -> Iterator[str]:
    entry = [] if has_command or "imported" in run.header else whereabouts.own_sources(run)[:1]
    if entry and not (project / entry[0]).is_file():
        yield f"{entry[0]} is not in {project}, so the case cannot run here; promote it from the program's project"
    if escapes := [each.what for each in run.escapes if each.step is None]:
        yield f"the run lacks something, so its case may never pass: {some(escapes)}"
    if ignored := checkout.git(project, "check-ignore", *(str(path) for path in folder.iterdir())):
        yield f"git ignores {some(os.fsdecode(ignored).splitlines())}; add it with `git add --force`"
