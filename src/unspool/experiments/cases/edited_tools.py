"""A case answers its tools from the record, whatever their bodies do today. This says when that matters."""

from __future__ import annotations

import json
from collections.abc import Iterator

from unspool.experiments import proxied, whereabouts
from unspool.experiments.cases.bench import Bench
from unspool.experiments.replay import replay_routes
from unspool.experiments.reruns import safe_reruns
from unspool.model.words import some


def unchecked_edits(bench: Bench) -> Iterator[str]:
    """For a case that passed. Once its code has changed, this costs a replay in which the tools run."""
    tools = {step.name for step in bench.outline.steps.values() if step.kind == "tool"}
    if not (tools and whereabouts.changed_sources(bench.outline, bench.case.project)) or proxied.is_proxied(
        bench.outline
    ):
        return
    with bench.program() as program:
        with program.file.reading():
            routes = safe_reruns(program.file.load(), program)
        unsafe = sorted(tools - routes.keys() - replay_routes(program, {}).keys())
    if unsafe:
        yield f"the code has changed, and an edit to these tools would go unnoticed: {some(unsafe)}"
    if routes and not (verdict := bench.replay(routes)).identical:
        fields = some([each.field for each in verdict.differences])
        what = verdict.summary + f" ({fields})" * bool(fields)
        yield (
            f"a tool seems to be edited, which this case does not check: {what};"
            f" to check it, add `rerun = {json.dumps(sorted(routes), ensure_ascii=False)}` under [case]"
        )
