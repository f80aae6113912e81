"""Sending one recorded model request again, as a fork would, but with no program and no tool."""

from __future__ import annotations

import json
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from unspool.engine.forks.policy import host_of
from unspool.engine.script import request_of
from unspool.experiments import trust, whereabouts
from unspool.experiments.forks.options import ForkOptions, Stop
from unspool.experiments.forks.plan import check_api, plan_changes, plan_fork
from unspool.experiments.forks.relay import Relay
from unspool.experiments.program import Program, without_code
from unspool.formats.call import ModelResponse
from unspool.formats.loose import Document, parse_json, table
from unspool.formats.parse import parse_response
from unspool.formats.pieces import drop_hosted_tools
from unspool.model.errors import UnspoolError
from unspool.model.run import Recording, Step
from unspool.store.folder import Store
from unspool.store.reader import RunFile

_PAUSES = (1, 4, 15)  # seconds before each further try, where the provider is busy
TRIES = len(_PAUSES) + 1


def program_of(store: Store, path: Path, file: RunFile, run: Recording) -> Program:
    """Only for its project, whose `.env` may hold the key. A foreign run has no say in which that is."""
    program = without_code(store, file, run, [])
    if "imported" in run.header or not trust.is_own(store, path, run.header):
        return program
    project = whereabouts.find_project(run, needed=False)
    return replace(program, project=project, root=project)


class Sender:
    """`request` is the document to vary. A `Stop` from `send` means that the plan's budget is spent."""

    def __init__(self, program: Program, step: Step, options: ForkOptions) -> None:
        check_api(step)
        self.api: str = step.request["api"]
        self.plan = plan = (plan_fork if "imported" in program.run.header else plan_changes)(
            program, step.number, options
        )
        _, _, fields, body = request_of(step)
        if plan.opening:
            fields, body = plan.opening.fields, json.dumps(plan.opening.document).encode()
        self._call = call = plan.edited(fields, body, next((each.name for each in plan.run.enclosing(step)), None))
        # With the recorded idempotency key, a provider would give the recorded answer to every request.
        headers = [pair for pair in fields["headers"] if pair[0].lower() != "idempotency-key"]
        self._fields: Document = fields | {"url": call.url, "headers": headers}
        self.request = call.document or table(parse_json(body))
        if not self.request:
            raise UnspoolError(
                f"the request of step {step.number} is not JSON, so nothing can be left out; try another"
            )
        if self.request.get("conversation"):
            raise UnspoolError(
                f"step {step.number} adds to a conversation that the provider keeps, and sending it again would too;"
                " try a step that sends its own history"
            )
        self.hosted = drop_hosted_tools(self.api, self.request)
        self.request |= {"store": False} if self.request.get("store") else {}
        self._body = body

    def check_keys(self) -> None:
        try:  # nobody was asked to trust the run, so not even a request with no key goes where only it says
            self.plan.providers.check_may_have_keys(self._call.url)
            with closing(Relay(self.plan)) as relay:
                relay.authorized(self._fields, self._body, self._call)
        except Stop as stop:
            raise stop.as_error() from None

    def send(self, request: Document) -> ModelResponse:
        for pause in (*_PAUSES, None):
            with closing(Relay(self.plan)) as relay:
                head, *rest = relay.send(self._fields, json.dumps(request).encode(), self._call)
            status, body = head.get("status", 0), b"".join(each for each in rest if isinstance(each, bytes))
            failure = next(
                (each["message"] for each in (head, *rest) if isinstance(each, dict) and "failure" in each), None
            )
            said = parse_response(self.api, body, status=status, headers=head.get("headers", ()))
            if failure is None and status < 300 and said.complete and not said.error:
                return said
            if pause is None or not (status == 429 or status >= 500):
                break
            time.sleep(pause)
        cause = str(failure or f"HTTP {status}: {said.error or 'no answer of its API'}")
        for secret in (*self.plan.keyring.secrets, *self.plan.given_keys):
            cause = cause.replace(secret, "[key]")
        raise UnspoolError(
            f"{host_of(self._fields['url'])} did not answer ({cause[:200]}); check the provider and its key"
        )
