"""Checking a branch's tool calls against the schemas that its parent recorded."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from unspool.analysis import content
from unspool.formats.loose import Document
from unspool.formats.schemas import offered, parameters_of, schema_changes
from unspool.model.run import Recording, Step


def recorded_schemas(run: Recording) -> dict[str, list[Document]]:
    """By tool, as the last model call of each agent offered it."""
    recorded: dict[str, list[Document]] = {}
    agents = {(step.parent, step.lane, step.site): step for step in run.steps.values() if step.kind == "model"}
    for step in agents.values():
        for name, tool in offered(step.sent()).items():
            recorded.setdefault(name, []).append(tool)
    return recorded


def schema_findings(parent: Recording, models: list[Step]) -> Iterator[tuple[str, str]]:
    """Each with the tool that it is about. `models` are the branch's own model calls."""
    recorded = recorded_schemas(parent) if models else {}
    for step in models if recorded else ():
        today = offered(step.sent())
        changed = {name for name in today.keys() & recorded if today[name] not in recorded[name]}
        for name in sorted(changed):
            yield from ((name, text) for text in schema_changes({name: recorded[name][-1]}, {name: today[name]}))
        for call in content.answer(step).tool_calls:
            if call.name in recorded and call.name not in changed:
                schema = parameters_of(today.get(call.name) or recorded[call.name][-1])
                if problem := _problem(schema, call.arguments):
                    yield call.name, f"step {step.number} calls {call.name} against its recorded schema: {problem}"


def _problem(schema: Document, arguments: Any) -> str | None:
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match
    from referencing import Registry

    with suppress(Exception):  # the schema is the user's, and may be none; with an empty registry, nothing is fetched
        error = best_match(Draft202012Validator(schema, registry=Registry()).iter_errors(arguments))
        return error and f"{error.json_path.replace('$', 'arguments', 1)}: {error.message[:200]}"
    return None
