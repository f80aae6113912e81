"""Which replays can be forks of one warm process."""

from __future__ import annotations

import json
import os
import re
from typing import NamedTuple

from unspool.experiments.program import Program
from unspool.experiments.proxied import is_proxied
from unspool.experiments.supervisor import PYTHON

_PLAIN_OPTION = re.compile(r"-[bBOPqsuv]+|-[WX].+")
_OF_THE_SEAMS = ("tools", "own_packages")


class Kind(NamedTuple):
    """All that is settled as an interpreter starts and its seams go in. `command` lacks the program's arguments."""

    command: tuple[str, ...]
    hash_seed: str
    surroundings: str


def kind_of(program: Program) -> Kind | None:
    """None if only a fresh process will do."""
    run, command = program.run, _up_to_its_arguments(program.argv)
    if command is None or program.recorded_code or is_proxied(run) or "imported" in run.header:
        return None
    surroundings = [
        *(str(program.root), str(program.directory), program.environment, "entry" in run.header),
        *(run.conditions.get(name) for name in ("timezone", "encoding")),
        *(program.settings[name] for name in _OF_THE_SEAMS),
    ]
    return Kind(tuple(command), program.hash_seed, json.dumps(surroundings))


def _up_to_its_arguments(argv: list[str]) -> list[str] | None:
    """None for anything but Python itself, since a wrapper would have to run for each replay."""
    if not PYTHON.fullmatch(os.path.basename(argv[0])):
        return None
    for place, word in enumerate(argv[1:], 1):
        if word in ("-m", "-c"):
            return argv[: place + 2]
        if not word.startswith("-"):
            return argv[: place + 1]
        if not _PLAIN_OPTION.fullmatch(word):
            break
    return None
