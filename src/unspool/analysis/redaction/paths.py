"""The user's JSON paths, followed key by key as a document is walked."""

from __future__ import annotations

import re
from typing import NamedTuple

from unspool.model.errors import UnspoolError

_STEP = re.compile(r"""(\.\.|\.|(?=\[))(?:([^.\[\]\s'"]+)|\[(\d+|\*)\]|\[(?:'([^']*)'|"([^"]*)")\])""")


class Step(NamedTuple):
    """A `key` of None is any."""

    key: str | None
    at_any_depth: bool


Path = tuple[Step, ...]
Progress = frozenset[Path]  # what is left of each path; an empty one has arrived, and covers all below


def parse_path(path: str) -> Path:
    rest, steps = path[1:] if path.startswith("$") else f"..{path}", []
    while rest and (step := _STEP.match(rest)):
        key = next(each for each in step.groups()[1:] if each is not None)
        steps.append(Step(None if "*" in (step[2], step[3]) else key, step[1] == ".."))
        rest = rest[step.end() :]
    if rest or not steps:
        raise UnspoolError(
            f"{path!r} under [redaction] is not a path; write it like $.customer.name, $.rows[*].id or $..address"
        )
    return tuple(steps)


def followed(progress: Progress, key: str | int) -> Progress:
    if not progress:
        return progress
    waiting = (rest for rest in progress if not rest or rest[0].at_any_depth)
    return frozenset([*waiting, *(rest[1:] for rest in progress if rest and rest[0].key in (None, str(key)))])
