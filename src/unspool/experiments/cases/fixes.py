"""From a fork that showed a fix to the run that the fixed code will make."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace

from unspool.engine.forks.policy import host_of
from unspool.engine.routes import Routes
from unspool.engine.script import request_of
from unspool.experiments import whereabouts
from unspool.experiments.cases.prompt_files import files_read, prompt_files
from unspool.experiments.forks.edits import Edit, ModelCall
from unspool.formats.loose import parse_json, table, tables
from unspool.formats.parse import APIS
from unspool.model.errors import UnspoolError
from unspool.model.run import Event, Recording, Step
from unspool.model.words import some

_GIVEN = ("result", "error ", "answer", "input", "variable ", "flag ", "provider ", "the present time")


class Fix:
    """`fork` is a branch of `faulty`, or a later recording of the same program."""

    def __init__(self, faulty: Recording, fork: Recording) -> None:
        self._fork = fork
        facts = table(fork.header.get("fork"))
        described = [str(each) for each in facts.get("described", ())]
        # Where a call went is a matter of configuration, which a replay takes from the record.
        edits = (Edit.from_json(each) for each in tables(table(facts.get("changes")).get("edits")))
        self._edits = [replace(edit, base_url=None, key_env=None) for edit in edits]
        self._requests = {step.id: made for step in fork.steps.values() if (made := self._edited(step))}
        theirs = files_read(faulty)
        self.files = [name for name, data in files_read(fork).items() if theirs.get(name, data) != data]
        if not facts:  # between two recordings, data differs too
            self.files = [name for name in prompt_files(fork) if name in self.files]
        self.is_in_code = _has_other_code(faulty, fork) or not {"command", "edited code"}.isdisjoint(described)
        self.given = [each for each in described if each.startswith(_GIVEN)]
        tools = [step for step in fork.steps.values() if step.kind == "tool"]
        routes = Routes(fork, {}, sealed=True, edited=True)
        ran = [
            step for step in tools if step.origin != "recorded" and routes.runs_again_in_a_fork(step, is_in_doubt=True)
        ]
        self.rerun = sorted({step.name for step in ran}) if self.is_in_code else []
        # Their results are the old code's, which the fixed tool need not give again.
        older = (step for step in tools if step.name in self.rerun and step.origin == "recorded")
        self._from_old_code = {step.id for step in older if step.id not in routes.rerun}
        self._check(faulty)

    @property
    def edits_requests(self) -> bool:
        return bool(self._requests)

    def _check(self, faulty: Recording) -> None:
        fork_id = self._fork.header["id"]
        if fork_id == faulty.header["id"]:
            raise UnspoolError("a run cannot be its own fix; give a fork of it after --fixed-by")
        if self._fork.status == "incomplete" and "imported" not in self._fork.header:
            raise UnspoolError(f"fork {fork_id} did not run to its end, so it shows no fix; fork again until one does")
        if not (self._requests or self.is_in_code or self.files):
            did = f"only changed what the program was given ({some(self.given)})" if self.given else "changed nothing"
            raise UnspoolError(
                f"fork {fork_id} {did}, so its case would pass with the code as it is; fork with the fix in the code"
                " or with --system and the like, or promote the fork by itself"
            )

    def _edited(self, step: Step) -> Event | None:
        """The request of a program that has the fork's edits in its code, if that is another than it made."""
        made = request_of(step)
        if step.kind != "model" or not self._edits or made.fields.get("api") not in APIS:
            return None
        url, within = made.fields["url"], next((s.name for s in self._fork.enclosing(step) if s.kind == "tool"), None)
        document = table(parse_json(made.body))
        call = ModelCall(api=made.fields["api"], url=url, host=host_of(url), within=within, document=document)
        for edit in self._edits:
            edit.apply(call)
        if call.url == url and call.document == table(parse_json(made.body)):
            return None
        request = {"request": made.fields | {"url": call.url}, "body": json.dumps(call.document).encode()}
        return {"type": "made", "step": step.id, "name": call.document.get("model") or made.name} | request

    def applied_to(self, events: Iterable[Event]) -> Iterator[Event]:
        """A fork edits requests on their way out, from its step on. The fixed code makes them so, from the start."""
        for event in events:
            kind, step = event["type"], event.get("step")
            if kind == "run" and "fork" in event:
                event["fork"] = event["fork"] | {"changes": {}}
            elif kind == "end" and step in self._from_old_code:
                event["details"] = event.get("details", {}) | {"made_up": True}
            if not (kind == "made" and step in self._requests):
                yield event
            if kind == "begin" and step in self._requests:
                yield self._requests[step]


def _has_other_code(faulty: Recording, fork: Recording) -> bool:
    shared = (name for name in whereabouts.own_sources(fork) if name in faulty.sources) if faulty.sources else ()
    return any(fork.sources[name].sha256 != faulty.sources[name].sha256 for name in shared)
