"""What people said in a run, for a fork with nobody at hand, which would otherwise stop at the first question."""

from __future__ import annotations

import json
from collections.abc import Iterable

from unspool.analysis import content
from unspool.model.run import Step


def recorded_answers(steps: Iterable[Step]) -> list[str]:
    answers = [content.result(step) for step in steps if step.kind == "human" and step.state == "ok"]
    return [each if isinstance(each, str) else json.dumps(each) for each in answers]
