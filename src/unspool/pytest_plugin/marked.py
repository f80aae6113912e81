"""A marked test: recorded if it has no recording, and replayed if it has."""

from __future__ import annotations

import os
import re
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import asdict, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import pytest

from unspool.experiments import supervisor
from unspool.experiments.cases import copies
from unspool.experiments.cases.privacy import personal_data_in
from unspool.experiments.cases.prompt_files import files_read
from unspool.experiments.cases.report import verdict_lines
from unspool.experiments.explain import Replayed, verdict_of
from unspool.experiments.new_run import new_run
from unspool.model.errors import UnspoolError
from unspool.model.inert import inert
from unspool.model.words import some
from unspool.pytest_plugin.child import Ended, run_in_a_child
from unspool.service import hosting
from unspool.store.folder import Store
from unspool.store.placeholders import has_placeholder
from unspool.store.reader import RunFile
from unspool.store.settings import find_root, load_settings

_ANEW = "If that is meant, record it anew with `pytest --unspool=record`."


def run_marked(item: pytest.Function, mode: str) -> None:
    path = recording_of(item)
    try:
        if hosting.host:
            raise UnspoolError(
                "a service was already recording when pytest began; set UNSPOOL_DISABLED=1 for the tests"
            )
        root = find_root(item.config.rootpath)
        with supervisor.job_folder() as scratch:
            job = {"root": str(root), "store": str(scratch / "store"), "settings": asdict(load_settings(root))}
            if mode != "record" and path.exists():
                ended = _replay(item, path, job, scratch)
            elif mode == "replay":
                raise UnspoolError(f"the test has no recording at {path}; make it with `pytest --unspool=once`")
            else:
                ended = _record(item, path, job, scratch)
    except UnspoolError as error:
        ended = Ended("failed", f"unspool: {inert(error)}")
    if ended.outcome == "skipped":
        pytest.skip(ended.text)
    if ended.outcome == "xfailed":
        pytest.xfail(ended.text)
    if ended.outcome != "passed":
        pytest.fail(ended.text, pytrace=False)


def recording_of(item: pytest.Item) -> Path:
    """A parameter's id may hold anything, and two may differ only by case."""
    name = ".".join(node.name for node in item.listchain() if isinstance(node, (pytest.Class, pytest.Function)))
    if not re.fullmatch(r"[\w.]{1,100}", name, re.ASCII):
        readable = re.sub(r"[^\w.]+", "-", name, flags=re.ASCII).strip("-")[:100]
        name = f"{readable}-{sha256(name.encode(errors='replace')).hexdigest()[:8]}"
    return item.path.parent / "recordings" / item.path.stem / f"{name}.spool"


def _record(item: pytest.Function, path: Path, job: dict[str, Any], scratch: Path) -> Ended:
    header = {"name": None, "tags": {"test": item.nodeid}, "command": ["pytest", item.nodeid], "cwd": "."}
    conditions = {"settings": job["settings"]}
    with new_run(Store(job["store"]), Path(job["root"]), header, conditions, protection=None, has_code=False) as run:
        began = time.monotonic()
        ended = run_in_a_child(item, job | {"mode": "record", "run": str(run.path)}, scratch)
        status, position = run.close([{"type": "exit", "status": 0, "at": round(time.monotonic() - began, 4)}])
    if ended.outcome != "passed":
        return ended
    if status != "ok":
        raise UnspoolError("the test passed, but its recording is incomplete and was not kept; run it again")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as folder, RunFile(run.path) as file:
        copies.write_copy(draft := Path(folder, path.name), copies.events_of(file), file)
        shutil.copymode(item.path, draft)
        draft.replace(path)
    notes = [f"recorded {os.path.relpath(path, item.config.rootpath)}"]
    notes += [f"  not captured, so its replay may fail: {gap}" for gap in position.gaps]
    if found := [f"{each.kind} {each.sample} in {each.where}" for each in personal_data_in(path)]:
        notes.append(f"  it seems to hold personal data; look before you commit it: {some(found)}")
    item.add_report_section("call", "unspool", inert("\n".join(notes)))
    return ended


def _replay(item: pytest.Function, path: Path, job: dict[str, Any], scratch: Path) -> Ended:
    root = Path(job["root"])
    with RunFile(path) as file:
        run, changed = file.load(), {}
        for name, recorded in files_read(run).items():  # a test's files are in the repository with it
            with suppress(OSError):
                if not has_placeholder(recorded) and (today := (root / name).read_bytes()) != recorded:
                    changed[name] = today
        if changed:
            copies.write_copy(path := scratch / "today.spool", copies.with_files(copies.events_of(file), changed), file)
        routes = {name: route for name, route in job["settings"]["routes"].items() if route in ("recorded", "rerun")}
        told = {"mode": "replay", "run": str(path), "routes": routes, "realtime": False, "edited": True}
        ended = run_in_a_child(item, job | told, scratch)
        # The test's own asserts judge what it prints and writes, which may hold a temporary path.
        report = ended.report
        if report and report.get("summary") == "every step matched, but the output differs":
            report |= {"result": "identical", "differences": []}
        facts: dict[str, Any] = {"output": "", "sealed": sys.platform == "linux", "recorded_code": False, "changed": []}
        verdict = verdict_of(Replayed(run=run, root=root, report=report, status=0, refused=[*ended.refused], **facts))
    if (
        verdict.identical
        or ended.outcome in ("failed", "skipped", "xfailed")
        or (ended.outcome == "cut off" and not report)
    ):
        return ended
    lines = verdict_lines(replace(verdict, cause=None, advice=_ANEW) if verdict.result == "diverged" else verdict)
    return Ended("failed", inert("\n".join([f"unspool: {verdict.result}: {verdict.summary}", *lines])))
