"""What an imported run is good for, given what it lacks."""

from __future__ import annotations

from collections.abc import Iterator

from unspool.analysis.views import Run, Step
from unspool.model.words import some

_GAPS = {"prompt": "the messages", "answer": "the answer", "arguments": "the arguments", "result": "the result"}
_NAMED = 5


def uses(run: Run) -> list[str]:
    """For people: what works, and what does not."""
    steps = list(_all(run.steps))
    models = [step for step in steps if step.kind == "model"]
    found = ["search, diff and export work as for any run"]
    replay = f"`unspool replay {run.id} -- CMD` runs your agent against"
    if any("answer" not in step.lacks for step in models):
        found.append(f"{replay} its answers and results")
    elif not models and any(step.kind == "tool" and "result" not in step.lacks for step in steps):
        found.append(f"{replay} its tool calls, and compares no prompt")
    else:
        found.append("it holds no model's answer for a replay to give")
    if sendable := [step for step in models if "prompt" not in step.lacks and isinstance(step.index, int)]:
        model = " --model NAME" * ("model" in sendable[0].lacks)
        found.append(f"`unspool fork {run.id} --at {sendable[0].index}{model}` resends a request to a live model")
    else:
        found.append("it holds no model request for a fork to resend")
    for gap, what in (*_GAPS.items(), ("truncated", "the end of a value")):
        if numbers := [str(step.index) for step in steps if gap in step.lacks]:
            named = some(numbers, _NAMED)
            found.append(f"{'steps' if len(numbers) > 1 else 'step'} {named}: the source lacks {what}")
    return found


def _all(steps: list[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        yield from _all(step.children)
