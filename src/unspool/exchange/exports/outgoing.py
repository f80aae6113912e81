"""A run as it leaves its store: with what only this machine knows of it, and without the store's mark."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from hashlib import sha256
from pathlib import Path

from unspool.analysis.listing import Place
from unspool.analysis.runs import timeline
from unspool.analysis.views import Run
from unspool.experiments import whereabouts
from unspool.experiments.checkout import git
from unspool.formats import loose
from unspool.model.run import Body, Event
from unspool.model.words import some
from unspool.store.credentials import Credentials
from unspool.store.reader import RunFile
from unspool.store.settings import find_root
from unspool.store.tags import current_tags

_MAX_SOURCE = 2 << 20  # as in a recording


class Outgoing:
    """What every format is written from. `notes` gathers what the sender should know."""

    def __init__(self, place: Place, file: RunFile) -> None:
        self.place, self.file = place, file
        self.recording = file.load()
        self.sealed = file.verify().sealed
        self.protection = file.protection  # for a bundle
        self.notes: list[str] = []
        self._later_tags = _later_tags(place, self.recording.header)
        self.recording.header |= self._later_tags
        if not self.sealed:
            state = "is still being recorded" if place.running else "was cut short"
            self.notes.append(f"the run {state}, so the export ends at its last whole record")

    @cached_property
    def view(self) -> Run:
        return self.place.amend(timeline(self.recording, self.place.path))

    def events(self) -> Iterator[Event]:
        """Every event, with its `body` as bytes."""
        self._note_other_runs()
        for event in self._with_sources():
            if "body" in event:
                event["body"] = event["body"].read()
            if event["type"] == "run":
                # Whoever held the stamp could make a file that this store takes for its own.
                event.pop("stamp", None)
                event |= self._later_tags
            yield event

    @contextmanager
    def redacted(self, *, with_sources: bool) -> Iterator[Outgoing]:
        """The same for a redacted copy. Whatever an export adds to a run is added before the copy is made."""
        from unspool.analysis.redaction.copying import temporary_copy
        from unspool.analysis.redaction.places import RedactedPlace, tagged
        from unspool.analysis.redaction.redactor import project_redactor

        redactor, notes = project_redactor(self.place.store), list(self.notes)
        events = tagged(self.place, list(self._with_sources() if with_sources else self.file.events()), redactor)
        with (
            temporary_copy(self.file, events, redactor) as path,
            (place := RedactedPlace(self.place, path)).open() as file,
        ):
            copy = Outgoing(place, file)
            copy.sealed, copy.protection, copy.notes = self.sealed, None, notes
            yield copy

    def _with_sources(self) -> Iterator[Event]:
        sources = self._committed_sources()
        for event in self.file.events():
            if event["type"] == "source" and "body" not in event and event["path"] in sources:
                text = sources.pop(event["path"])
                event["body"] = Body(len(text), partial(bytes, text))
            yield event

    def _note_other_runs(self) -> None:
        steps = self.recording.steps.values()
        if children := [
            f"{each.details['child_run']} (step {each.number})" for each in steps if "child_run" in each.details
        ]:
            self.notes.append(
                f"it replays without the runs of its Python children; to send those too, export each: {some(children)}"
            )

    def _committed_sources(self) -> dict[str, bytes]:
        """The loaded source files that the run left to git, since the other machine may lack the commit."""
        run = self.recording
        absent = [name for name, source in run.sources.items() if source.body is None]
        if not absent or not loose.word(run.header.get("root")):
            return {}
        commit = loose.text(loose.table(run.conditions.get("git")).get("commit"))
        commit = commit if re.fullmatch(r"[0-9a-f]{40,64}", commit) else ""
        settings = loose.table(run.conditions.get("settings"))
        ruled = (settings.get(name) for name in ("secrets", "not_secrets"))
        credentials = Credentials(os.environ, *(map(str, names) if isinstance(names, list) else () for names in ruled))
        folders = list(dict.fromkeys([find_root(os.getcwd()), Path.cwd(), Path(run.header["root"])]))
        if "redacted" in run.header:  # the working copy and the commit are not
            folders = []
        found, missing = {}, []
        for name in filter(set(absent).__contains__, whereabouts.own_sources(run)):
            wanted = run.sources[name].sha256
            text = next((each for each in _versions(folders, name, commit) if sha256(each).hexdigest() == wanted), None)
            if text is None or len(text) > _MAX_SOURCE:
                missing.append(name)
            else:
                found[name] = credentials.file(name, text)
        if missing:
            needed = f"a clone with commit {commit[:12]}" if commit else "the project's folder"
            self.notes.append(
                f"the export lacks the recorded text of {some(missing)}, so --recorded-code needs {needed}"
            )
        return found


def _later_tags(place: Place, header: Event) -> Event:
    """The header's `tags` as they now stand, if `unspool tag` has changed them."""
    recorded = {key: str(value) for key, value in loose.table(header.get("tags")).items()}
    current = current_tags(place.store, place.id, recorded) if place.id else recorded
    return {} if current == recorded else {"tags": current}


def _versions(folders: list[Path], name: str, commit: str) -> Iterator[bytes]:
    for folder in folders:
        with suppress(OSError, ValueError):
            if (folder / name).is_file():
                with open(folder / name, "rb") as file:
                    yield file.read(_MAX_SOURCE + 1)
    for folder in folders if commit else ():
        with suppress(OSError, ValueError):
            if (text := git(folder, "cat-file", "blob", f"{commit}:./{name}")) is not None:
                yield text
