"""A whole run on the screen."""

from __future__ import annotations

import json
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from rich.text import Text

from unspool.analysis import imports
from unspool.analysis.branches import parentage
from unspool.analysis.steps import argument_list
from unspool.analysis.views import Annotation, Run, Step
from unspool.cli import output
from unspool.cli.screen import KIND_STYLES, Screen, clipped, joined, piece, status_piece
from unspool.formats.loose import as_text, table
from unspool.model.lacks import in_words
from unspool.model.words import counted

_OUTPUT_LINES = 40
_LISTED = 20  # files, notes and escapes
_ROUTINE_HEADERS = ("host", "accept", "accept-encoding", "connection", "content-length")
_VALUES_SHOWN = 8


def print_run(run: Run) -> None:
    screen = Screen()
    _print_header(screen, run)
    screen.line()
    if run.steps or run.annotations:
        print_steps(screen, run.steps, run.annotations, all_origins=run.parent is not None)
    else:
        screen.line(piece("No model, tool, HTTP or command steps.", "dim"))
    steps = [step for _, step in _walk(run.steps)]
    _print_list(screen, "Notes", [f"step {step.index}: {note}" for step in steps for note in step.notes])
    escapes = [
        "".join([each.what, f", in step {each.step}" * bool(each.step), f" ({each.location})" * bool(each.location)])
        + f"; {each.advice}"
        for each in run.escapes
    ]
    _print_list(screen, "Not captured", list(dict.fromkeys(escapes)), "bold yellow")
    _print_list(screen, "Files written", [f"{path} ({output.size(size)})" for path, size in run.files.items()])
    _print_output(screen, "Conversation state", _value(run.conditions.get("conversation_state")))
    _print_output(screen, "Input", _request(run.input) or _value(run.input))
    _print_output(screen, "Output", _value(run.output))
    _print_output(screen, "Standard output" if run.entry else "Output", run.stdout)
    _print_output(screen, "Standard error", run.stderr.replace(run.traceback, "") if run.traceback else run.stderr)
    if run.error:
        screen.heading("Error" if run.imported else "Uncaught error", style="bold red")
        screen.block(run.traceback or run.error)
    if run.imported and not run.parent:
        _print_list(screen, "What can be done with it", imports.uses(run))


def print_steps(
    screen: Screen, steps: list[Step], annotations: Sequence[Annotation] = (), *, all_origins: bool = False
) -> None:
    wide, wider = screen.width >= 100, screen.width >= 150
    has_clock = not steps or any("clock" not in step.lacks for step in steps)
    following: dict[object, list[list[Text]]] = {}
    for each in annotations:
        depth = 0 if each.step is None else str(each.step).count(".") + 1
        times = (
            piece(f"{each.started:.2f}" if wide and has_clock else "", "dim"),
            Text(),
            piece(output.duration(each.duration), "dim"),
        )
        what = Text("  " * depth).append_text(_describe_annotation(each))
        following.setdefault(each.after, []).append([piece("·", "dim"), *times, Text(), Text(), Text(), what])
    rows = following.pop(None, [])
    for depth, step in _walk(steps):
        row = [
            piece(step.index, "bold" if depth == 0 else ""),
            piece(f"{step.started:.2f}" if wide and "clock" not in step.lacks else "", "dim"),
            piece(output.duration(step.queued) if wider else "", "dim"),
            piece(output.duration(step.duration)),
            piece(output.duration(step.first_token) if wider else "", "dim"),
            piece(output.tokens(step.input_tokens, step.output_tokens), "dim"),
            piece(step.origin if all_origins else "", "dim" if step.origin == "recorded" else "yellow"),
            Text("  " * depth).append_text(describe_step(step, with_origin=not all_origins)),
        ]
        rows += [row, *following.pop(step.index, ())]
    figures = ("at", "queued", "took", "first token", "tokens")
    screen.table(("step", *figures, "from", "call"), rows, right=figures)


def _describe_annotation(annotation: Annotation) -> Text:
    if annotation.kind == "message" and annotation.details.keys() == {"text"}:
        return joined(piece(annotation.name, "green"), piece(as_text(annotation.details["text"])), separator=" ")
    details = {name: value for name, value in annotation.details.items() if value is not None}
    pieces = piece(annotation.kind, "dim"), clipped(piece(annotation.name), 60), piece(argument_list(details), "dim")
    return joined(*pieces, separator=" ")


def _request(given: Any) -> str | None:
    """The input of a middleware's run, as HTTP writes it."""
    if not (isinstance(given, dict) and given.keys() == {"method", "url", "headers", "body", "scope"}):
        return None
    headers = [f"{name}: {value}" for name, value in given["headers"] if name not in _ROUTINE_HEADERS]
    return "\n".join([f"{given['method']} {given['url']}", *headers, "", _value(given["body"])]).rstrip()


def _value(value: Any) -> str:
    return (
        as_text(value) if value is None or isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    )


def print_readings(readings: list[dict[str, Any]]) -> None:
    if not readings:
        output.say("the run holds no readings")
        return
    rows = [
        [
            piece(each["source"], "cyan"),
            clipped(piece(each["key"]), 48),
            piece(each["step"] or ""),
            piece(f"{each['count']:,}"),
            _values(each),
        ]
        for each in readings
    ]
    Screen().table(("source", "key", "step", "count", "values"), rows, right=("count",))


def _values(reading: dict[str, Any]) -> Text:
    if reading["sensitive"]:
        return piece("(sensitive, hidden)", "dim")
    values = ["(none)" if value is None else as_text(value) for value in reading["values"][:_VALUES_SHOWN]]
    more = ["…"] if len(reading["values"]) > _VALUES_SHOWN else []
    stored = "" if reading["size"] is None else output.size(reading["size"])
    return joined(piece(stored), piece(", ".join(values + more)))


def _walk(steps: list[Step], depth: int = 0) -> Iterator[tuple[int, Step]]:
    for step in steps:
        yield depth, step
        yield from _walk(step.children, depth + 1)


def describe_step(step: Step, *, with_origin: bool = True) -> Text:
    style = KIND_STYLES.get(step.kind, "")
    # What went wrong comes before the summary, where the end of the line cannot cut it off.
    return joined(
        piece(step.kind, style),
        clipped(piece("" if "model" in step.lacks else step.name, f"bold {style}"), 60),
        piece(f"[{step.origin}]" if with_origin and step.origin != "live" else "", "dim"),
        piece("" if step.state == "ok" or step.error else f"[{step.state}]", "yellow"),
        piece(f"✗ {step.error}" if step.error else "", "red"),
        piece(f"[run {step.linked_run}]" if step.linked_run else "", "bold"),
        piece(step.summary),
        separator=" ",
    )


def _print_header(screen: Screen, run: Run) -> None:
    ending = output.ending(run.exit_status) if run.exit_status and not run.imported else ""
    title = joined(
        piece(f"Run {run.id}", "bold"), piece(run.name or "", "bold"), status_piece(run.status), piece(ending)
    )
    screen.line(title)
    kinds = Counter(step.kind for step in run.steps)
    breakdown = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
    used = [f"{count:,} tokens {way}" for count, way in ((run.input_tokens, "in"), (run.output_tokens, "out")) if count]
    took = output.duration(run.duration)
    problem = run.problem or ("the recording stops before the program's end" if run.status == "incomplete" else "")
    imported = run.imported or {}
    when = output.local_time(run.created, "%Y-%m-%d %H:%M:%S %Z")
    screen.fields(
        [
            ("branch", piece(parentage(run))),
            ("imported", _series(*(imported.get(key) for key in ("format", "source", "trace")))),
            ("lacks", piece(in_words(imported.get("lacks", [])), "yellow")),
            ("command", piece(shlex.join(run.command))),
            ("entry", _series(*(run.entry.get(key) for key in ("name", "kind") if run.entry))),
            ("stop reason", piece(run.stop_reason or "")),
            ("started" if imported.get("dated", True) else "stored", _series(when, took and f"took {took}")),
            ("steps", _series(breakdown and f"{run.step_count:,} ({breakdown})", ", ".join(used))),
            ("time", _time_spent(run.steps)),
            ("flags", clipped(piece(argument_list(run.flags)), 4 * screen.width)),
            ("models", piece(", ".join(run.models))),
            ("tags", piece(" ".join(output.tag_list(run.tags)), "cyan")),
            ("code", _code(table(run.conditions.get("git")))),
            ("ran on", _surroundings(run.conditions)),
            ("problem", piece(problem, "yellow")),
        ]
    )


def _time_spent(steps: list[Step]) -> Text:
    """Summed over the steps, so with concurrency it can be more than the run took."""
    sums = {
        "in models": sum(step.model_time or 0 for step in steps),
        "in tools": sum(step.tool_time or 0 for step in steps),
        "queued": sum(step.queued or 0 for step in steps),
    }
    return _series(*(f"{output.duration(seconds)} {where}" for where, seconds in sums.items() if seconds))


def _series(*items: object) -> Text:
    return joined(*(piece(item) for item in items if item))


def _code(git: dict[str, Any]) -> Text:
    dirty = git.get("dirty")
    changed = f"uncommitted changes in {counted(len(dirty), 'file')}" if dirty and type(dirty) is list else ""
    return _series(git.get("commit") and f"commit {str(git['commit'])[:10]}", git.get("branch"), changed)


def _surroundings(conditions: dict[str, Any]) -> Text:
    python, packages = conditions.get("python"), table(conditions.get("packages"))
    return _series(
        python and f"Python {python}",
        conditions.get("platform"),
        packages and counted(len(packages), "package"),
        conditions.get("image"),
        table(conditions.get("timezone")).get("name"),
    )


def _print_list(screen: Screen, title: str, items: list[str], style: str = "bold") -> None:
    if items:
        screen.heading(title, f"the first {_LISTED} of {len(items):,}; --json has all" * (len(items) > _LISTED), style)
        screen.block("\n".join(map(output.one_line, items[:_LISTED])))


def _print_output(screen: Screen, title: str, text: str) -> None:
    if text.strip():
        lines = text.rstrip("\n").split("\n")
        remark = f"the last {_OUTPUT_LINES} of {len(lines):,} lines; --json has all" * (len(lines) > _OUTPUT_LINES)
        screen.heading(title, remark)
        screen.block("\n".join(lines[-_OUTPUT_LINES:]))
