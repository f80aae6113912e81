"""A digest for each step of a run, and for each sort of event outside its steps. With it, a change has a name.

The digests are of content, so they tell a changed step even where the file's hash chain was computed anew.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256
from typing import Any

from unspool.experiments.audit.findings import Change, Finding, out_of_place
from unspool.model.run import Event
from unspool.store.writer import encode_json

TAGS, SOURCE = "the run's tags", "the source of "

_STEP = "step "
_SORTS = {
    "run": "the run's header",
    "conditions": "the run's conditions",
    "patch": "the uncommitted changes",
    "source": "the list of source files",
    "start-up": "the service's start-up",
    "input": "the input",
    "result": "the result",
    "reading": "the readings",
    "wake": "the waits",
    "output": "the output",
    "escape": "the list of escapes",
    "finish": "the run's ending",
    "exit": "the exit status",
}


class Outline:
    """Give it a run's events in order, with bodies as bytes. `size` counts what it has digested."""

    def __init__(self) -> None:
        self.size = 0
        self._digests: dict[str, Any] = {}
        self._steps: dict[int, str] = {}
        self._order = sha256()

    @classmethod
    def of(cls, events: Iterable[Event]) -> Outline:
        outline = cls()
        for event in events:
            outline.add(event)
        return outline

    def add(self, event: Event) -> str:
        """Returns the name of what the event belongs to."""
        fields, body = {key: value for key, value in event.items() if key != "body"}, event.get("body")
        if event["type"] == "begin":
            self._steps[event["step"]] = f"{_STEP}{event['number']}"
        name = self._steps.get(event.get("step", -1)) or _SORTS.get(event["type"], "the other events")
        # What an export may change is kept apart.
        if event["type"] == "run":
            fields.pop("stamp", None)
            self._feed(TAGS, fields.pop("tags", None), None)
        elif event["type"] == "source" and body is not None:
            self._feed(f"{SOURCE}{event['path']}", None, body)
            body = None
        self._feed(name, fields, body)
        self._order.update(encode_json(name).encode())
        return name

    @property
    def digests(self) -> dict[str, str]:
        """In the order in which each first appears."""
        return {name: digest.hexdigest() for name, digest in self._digests.items()}

    @property
    def order(self) -> str:
        """A digest of how the events of all these follow one another."""
        return self._order.hexdigest()

    def _feed(self, name: str, fields: object, body: bytes | None) -> None:
        line = encode_json([fields, None if body is None else len(body)]).encode()
        digest = self._digests.setdefault(name, sha256())
        digest.update(line)
        digest.update(body or b"")
        self.size += len(line) + len(body or b"")


def step_in(name: str) -> str | None:
    return name.removeprefix(_STEP) if name.startswith(_STEP) else None


def differences(expected: Mapping[str, str], found: Mapping[str, str], part: str, *, is_cut: bool) -> Iterator[Finding]:
    """In a run that `is_cut`, what would have come after the last thing found is cut off rather than removed."""

    def finding(change: Change, name: str) -> Finding:
        return Finding(change, f"{part}: {name} {change}", part, step_in(name))

    names = list(expected)
    end = max((place for place, name in enumerate(names) if name in found), default=-1) + 1 if is_cut else len(names)
    for name in names[:end]:
        if name not in found:
            yield finding("removed", name)
        elif found[name] != expected[name]:
            yield finding("changed", name)
    yield from (finding("added", name) for name in found if name not in expected)
    steps = [name for name in names if step_in(name)]
    yield from (finding("reordered", name) for name in out_of_place(list(found), steps))
    if names[end:]:
        first = next(filter(step_in, names[end:]), names[end])
        yield Finding("cut off", f"{part} is cut off: it lacks {first} and all after it", part, step_in(first))
