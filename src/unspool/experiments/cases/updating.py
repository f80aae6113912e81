"""Recording a case anew. The old one stays until the new one has passed."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import tomlkit

from unspool.analysis.expectations.behaviour import Behaviour
from unspool.analysis.expectations.reading import parse_expectations
from unspool.experiments import whereabouts
from unspool.experiments.cases import copies
from unspool.experiments.cases.bench import Bench, Live
from unspool.experiments.cases.folder import replace_file
from unspool.experiments.cases.privacy import personal_data_in
from unspool.experiments.cases.prompt_files import files_read
from unspool.experiments.cases.results import CaseResult
from unspool.experiments.cases.trials import offline
from unspool.experiments.cases.writing import as_toml, inline, observed
from unspool.store.reader import RunFile
from unspool.store.settings import read_text


def update_case(bench: Bench, failed: CaseResult, live: Live, scratch: Path) -> CaseResult:
    case = bench.case
    if obstacle := _obstacle(bench, failed):
        return replace(failed, warnings=[*failed.warnings, f"not updated: {obstacle}"])
    at = _first_change(bench, failed)
    (branch,) = bench.go_live(at, live, 1)
    spent: dict[str, Any] = {"model_calls": branch.spent.model_calls, "tokens": branch.spent.tokens}
    if branch.result == "stopped" or branch.id is None:
        failures = bench.failures_of_branch(branch)
        acted = [each for each in branch.warnings if each.startswith("before it stopped")]
        summary = "not updated, since the new recording was stopped"
        return replace(failed, summary=summary, failures=failures, verdict=None, warnings=acted, **spent)
    new = scratch / "new.spool"
    with RunFile(bench.store.path_of(branch.id)) as file:
        copies.write_copy(new, copies.events_of(file), file)
    old_text = text = read_text(case.expectations)
    if not case.faulty.exists():  # what a fix is to do is never taken from code that may have lost it
        text = merged(text, _observed(case.run), _observed(new))
    result = offline(Bench(case, new, parse_expectations(text, str(case.expectations), case.folder), scratch), 1)
    if not result.ok:
        summary = f"not updated, since the new recording fails: {result.summary}"
        hint = f"a fix's expectations are never rewritten; loosen those in {case.expectations} that ask too much"
        return replace(result, summary=summary, warnings=result.warnings + [hint] * case.faulty.exists(), **spent)
    replace_file(case.run, new.read_bytes())
    if text != old_text:
        replace_file(case.expectations, text.encode())
    summary = f"recorded anew from step {at}" + ", with other expectations" * (text != old_text)
    found = personal_data_in(case.run, case.expectations)
    return replace(result, result="updated", summary=summary, personal_data=found, **spent)


def _obstacle(bench: Bench, failed: CaseResult) -> str | None:
    if failed.verdict and failed.verdict.result == "not captured":
        return "a new recording would lack the same"
    if "redacted" in bench.outline.header:
        return (
            "the case is redacted, and a new recording would not be; record the run anew, and promote it with --redact"
        )
    if bench.expected.case.get("strict", True) and failed.verdict is None:
        return "the program does what was recorded, so it is the expectations that are not met"
    if bench.case.faulty.exists():
        with RunFile(bench.case.faulty) as file:
            faulty, project = file.load(), bench.case.project
            read = files_read(faulty)
            files = [name for name in bench.expected.case.get("files", ()) if name in read]
            is_same = all((project / name).read_bytes() == read[name] for name in files)
            if faulty.sources and is_same and not whereabouts.changed_sources(faulty, project):
                return "the code is still that of the faulty run; put the fix in it first"
    return None


def _first_change(bench: Bench, failed: CaseResult) -> str:
    """Among calls side by side, the first to differ need not be the first that a replay meets."""
    loose, end = bench.play_loosely(), copies.last_place(bench.outline)
    places = {*loose.differed, loose.step, failed.verdict and failed.verdict.step}
    return next((step.number for step in bench.outline.steps.values() if step.number in places), end)


def _observed(path: Path) -> dict[str, Any]:
    with RunFile(path) as file:
        return observed(Behaviour(file.load()))


def merged(text: str, old: dict[str, Any], new: dict[str, Any]) -> str:
    """What still says what the old run did now says what the new one did. The rest, and comments, are the user's.

    The exit status stays, since a crash is no new behaviour to accept.
    """
    document: Any = tomlkit.parse(text)
    written = document.unwrap()
    for key in ("stop_reason", "tools"):
        if key in written and written[key] == old.get(key) != new.get(key):
            _set(document, key, new.get(key))
    for key in ("output", "answer"):
        was, now = (each.get(key, {}).get("equals") for each in (old, new))
        if now is not None and was != now and written.get(key, {}).get("equals", 0) == was:
            _set(document[key], "equals", now)
    if "calls" in written:
        _merge_calls(document["calls"], written["calls"], old.get("calls", []), new.get("calls", []))
    return str(tomlkit.dumps(document))


def _set(table: Any, key: str, value: Any) -> None:
    if value is None:
        del table[key]
    else:
        table[key] = tomlkit.value(as_toml(value))


def _merge_calls(calls: Any, written: list[Any], old: list[Any], new: list[Any]) -> None:
    """No entry is added for a tool whose entries the user has edited or taken out."""
    theirs = {entry["tool"] for entry in old if entry not in written}
    fresh = [entry for entry in new if entry not in written and entry["tool"] not in theirs]
    stale = [at for at, entry in enumerate(written) if entry in old and entry not in new]
    is_inline = isinstance(calls, tomlkit.items.Array)
    gone = []
    for at in stale:
        if heir := next((entry for entry in fresh if entry["tool"] == written[at]["tool"]), None):
            fresh.remove(heir)
            calls[at]["arguments"] = tomlkit.value(inline(heir["arguments"]))
        else:
            gone.append(at)
    for at in reversed(gone):
        del calls[at]
    for entry in fresh:
        calls.append(tomlkit.value(inline(entry)) if is_inline else entry)
