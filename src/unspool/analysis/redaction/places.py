"""A stored run, as whatever reads runs is given it when it is to be shown redacted."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any, TypeVar, cast

from unspool.analysis.listing import Place
from unspool.analysis.redaction.copying import is_done, learn, temporary_copy
from unspool.analysis.redaction.redactor import Redactor, project_redactor
from unspool.analysis.runs import identity
from unspool.analysis.views import RunInfo
from unspool.model.run import Event
from unspool.store.tags import current_tags

_Info = TypeVar("_Info", bound=RunInfo)
_Result = TypeVar("_Result")


class RedactedPlace(Place):
    """It has no id in the store, so nothing that lies beside the run there is read along with it."""

    def __init__(self, original: Place, copy: Path) -> None:
        super().__init__(original.store, copy)
        self.original, self.running = original, original.running

    def amend(self, info: _Info) -> _Info:
        return replace(info, id=self.original.id or info.id, status=self.status(info.status), path=self.original.path)


@contextmanager
def redacted_places(*places: Place, redactor: Redactor | None = None) -> Iterator[list[RedactedPlace]]:
    """Temporary copies, with the tags as they now stand. What one run gives away is replaced in the others too."""
    redactor = redactor or project_redactor(places[0].store)
    with ExitStack() as stack:
        files = [stack.enter_context(place.open()) for place in places]
        runs = [tagged(place, list(file.events()), redactor) for place, file in zip(places, files, strict=True)]
        for events in runs[1:]:
            learn(events, redactor)
        copies = [stack.enter_context(temporary_copy(*each, redactor)) for each in zip(files, runs, strict=True)]
        yield list(map(RedactedPlace, places, copies))


def tagged(place: Place, events: Sequence[Event], redactor: Redactor) -> list[Event]:
    """With the tags that were given later, to be redacted with the rest."""
    if not events or place.id is None:
        return list(events)
    recorded = identity(events[0])["tags"]
    tags = current_tags(place.store, place.id, recorded)
    if is_done(events, redactor):  # a copy that is in the store, which is not redacted again
        later = {key: value for key, value in tags.items() if recorded.get(key) != value}
        tags = {key: value for key, value in tags.items() if key not in later} | redactor.value(later)
    return [events[0] if tags == recorded else events[0] | {"tags": tags}, *events[1:]]


def redacted_result(result: _Result, redactor: Redactor) -> _Result:
    """For what came of running today's code on a copy, since the code may hold values of its own."""
    given: Any = result
    if is_dataclass(given) and not isinstance(given, type):
        given = replace(
            given, **{each.name: redacted_result(getattr(given, each.name), redactor) for each in fields(given)}
        )
    elif isinstance(given, list):
        given = [redacted_result(each, redactor) for each in given]
    elif isinstance(given, dict):
        given = {redacted_result(key, redactor): redacted_result(each, redactor) for key, each in given.items()}
    elif isinstance(given, str):
        given = redactor.text(given)
    return cast(_Result, given)
