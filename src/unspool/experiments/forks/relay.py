"""The supervisor's end of a fork's uplink. It changes each live request as planned, gives it a key, and sends it."""

from __future__ import annotations

import json
import socket
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any
from urllib.parse import urlsplit

from unspool.engine.forks.policy import chosen_for, host_of
from unspool.engine.forks.uplink import Line
from unspool.experiments.forks import transport
from unspool.experiments.forks.budget import BYTES_PER_TOKEN
from unspool.experiments.forks.edits import ModelCall
from unspool.experiments.forks.keys import Headers, needs_identity
from unspool.experiments.forks.options import Stop
from unspool.experiments.forks.overrides import Canned
from unspool.experiments.forks.plan import Plan, given_key, needs_a_key
from unspool.formats.addresses import model_in
from unspool.formats.loose import Document, parse_json, table
from unspool.formats.parse import parse_response
from unspool.store.placeholders import has_placeholder


class Relay:
    """One for each branch. `end` is the descriptor to give to its program."""

    def __init__(self, plan: Plan) -> None:
        self.left_alone = Counter[str]()  # model calls that a change was not meant for, by the change
        self.unreachable: dict[str, str] = {}
        self._plan = plan
        self._ours, self._theirs = socket.socketpair()
        self.end = self._theirs.fileno()
        self._asked = Counter[str]()
        self._lock = threading.Lock()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def close(self) -> None:
        self._ours.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        self._ours.close()
        self._theirs.close()

    def send(self, fields: Document, body: bytes, call: ModelCall) -> list[Any]:
        """A model request that no program waits for. Returns all that `transport.send` gives."""
        real = self.authorized(fields, body, call)
        self._plan.budget.begin_call(is_model=True)
        return list(self._counting(call.api, body, transport.send(fields["method"], *real, None)))

    def _accept(self) -> None:
        while descriptors := socket.recv_fds(self._ours, 1, 1)[1]:
            line = Line(socket.socket(fileno=descriptors[0]))
            threading.Thread(target=self._serve, args=(line,), daemon=True).start()

    def _serve(self, line: Line) -> None:
        with closing(line), suppress(OSError):  # the program has stopped listening
            try:
                asked = line.receive()
                if "surroundings" in asked:
                    line.send(self.surroundings())
                elif "identity" in asked:
                    line.send(self._plan.keyring.identity(asked["identity"], asked["scope"]) if self._plan.acts else {})
                elif "stand_in" in asked:
                    line.send(self._stand_in(asked))
                else:
                    self._exchange(line, asked, line.receive())
            except Stop as stop:
                line.send({"stop": stop.summary, "advice": stop.advice})

    def surroundings(self) -> Document:
        plan = self._plan
        variables, files = (plan.keyring.variables(), plan.keyring.files()) if plan.acts else ({}, {})
        others = [*plan.given_keys, *(sandbox.key for sandbox in plan.routing.sandboxes.values())]
        return {
            "variables": variables | dict(plan.options.get("env", {})),
            "files": files | plan.files,
            "input": plan.input,
            "secrets": [*plan.keyring.secrets, *filter(None, others)],
        }

    def _stand_in(self, asked: Document) -> Document:
        routing = self._plan.routing
        sandbox = routing.sandboxes[chosen_for([asked["stand_in"]], routing.tools) or ""]
        if not sandbox.function:
            return {}
        key = self._idempotency_key(asked["stand_in"], asked["arguments"])
        return {"function": sandbox.function, "key": sandbox.key, "idempotency_key": key, "time": self._time(asked)}

    def _exchange(self, line: Line, asked: Document, body: bytes) -> None:
        """First the request as the branch is to store it; the answer only once it has."""
        plan, fields, name = self._plan, dict(asked["fields"]), asked["name"]
        api = fields.get("api")
        call = plan.edited(fields, body, asked["within"]) if api else None
        if call:
            fields["url"], document = call.url, call.document
            self.left_alone.update(call.left)
            if model_in(fields["url"]) != model_in(asked["fields"]["url"]):
                name = model_in(fields["url"]) or name
            if document and document != parse_json(body):
                body, name = json.dumps(document).encode(), str(document.get("model") or name)
                fields["headers"] = [
                    [key, str(len(body)) if key.lower() == "content-length" else value]
                    for key, value in fields["headers"]
                ]
        if asked["route"] == "override":
            line.send({"name": name, "fields": fields}, body)
            line.receive()
            line.send(*self._canned(api, body, asked))
            return
        real = (
            self._for_sandbox(asked, fields, body)
            if asked["route"] == "sandbox"
            else self.authorized(fields, body, call)
        )
        if not api:
            name = f"{fields['method']} {host_of(fields['url'])}{urlsplit(fields['url']).path}"
        plan.budget.begin_call(is_model=bool(api))
        line.send({"name": name, "fields": fields}, body)
        with closing(transport.send(fields["method"], *real, line.receive()["timeout"])) as answer:
            for message in self._counting(api, body, answer):
                if isinstance(message, dict) and message.get("failure") == "connect":
                    self.unreachable[host_of(fields["url"])] = message["message"]
                line.send(message)

    def _canned(self, api: str | None, body: bytes, asked: Document) -> list[Any]:
        canned = self._plan.overrides[asked["step"]]
        assert isinstance(canned, Canned)
        if canned.failure:
            return [{"failure": canned.failure, "message": "injected by Unspool"}]
        head, data = canned.answer(api, table(parse_json(body)), self._now(asked))
        return [head, *filter(None, [data]), b""]

    def authorized(self, fields: Document, body: bytes, call: ModelCall | None) -> tuple[str, Headers, bytes]:
        plan, api = self._plan, fields.get("api")
        url, instead = plan.keyring.swap(fields["url"]), given_key(call)
        headers = plan.keyring.headers(fields["headers"], api, instead, needed=needs_a_key(call))
        if not api and has_placeholder(body):  # a model is not told a secret that stood in its prompt
            body = plan.keyring.swap(body.decode("latin-1")).encode("latin-1", "replace")
        everything = json.dumps([url, headers]).encode() + body
        is_changed = (url, headers) != (fields["url"], fields["headers"]) or needs_identity(headers)
        if is_changed or any(secret.encode(errors="replace") in everything for secret in plan.keyring.secrets):
            plan.providers.check_may_have_keys(url)
        return url, plan.keyring.authorized(fields["method"], url, headers, body, needed=needs_a_key(call)), body

    def _for_sandbox(self, asked: Document, fields: Document, body: bytes) -> tuple[str, Headers, bytes]:
        """Also changes `fields` to what the branch stores: the same request, without the sandbox's key."""
        sandbox, url = self._plan.routing.sandboxes[asked["sandbox"]], fields["url"]
        headers = [pair for pair in fields["headers"] if pair[0].lower() != "idempotency-key"]
        key = self._idempotency_key(fields["method"], sandbox.address(url, None), body.decode("latin-1"))
        added = [["Idempotency-Key", key], ["Unspool-Time", self._time(asked)]]
        for secret in self._plan.keyring.secrets:  # the program has the real ones if one of its tools is live
            body = body.replace(secret.encode(errors="replace"), b"redacted")
        if sandbox.function:  # the function chose where its request goes, and with which key
            if any(secret in json.dumps(fields) for secret in self._plan.keyring.secrets):
                raise Stop("a sandbox's function tried to use a key of production's", "Give it a key_env of its own.")
            return url, fields["headers"], body
        fields |= {"url": sandbox.address(url, None), "headers": sandbox.headers(headers, None) + added}
        return sandbox.address(url, sandbox.key), sandbox.headers(headers, sandbox.key) + added, body

    def _counting(self, api: str | None, body: bytes, answer: Iterable[Any]) -> Iterator[Any]:
        """SDKs stop reading at a stream's last event, so tokens are counted as soon as they are reported."""
        received, counted = bytearray(), 0
        for message in answer:
            if api and self._plan.budget.counts_tokens and isinstance(message, bytes):
                received += message
                if not message or b"usage" in message or b"eval_count" in message or b"[DONE]" in message:
                    usage = parse_response(api, bytes(received)).usage
                    used = usage.total
                    if usage.input is None and (not message or b"[DONE]" in message):
                        used = (len(body) + len(parse_response(api, bytes(received)).text)) // BYTES_PER_TOKEN
                    self._plan.budget.spend(max(used - counted, 0))
                    counted = max(used, counted)
            yield message

    def _now(self, asked: Document) -> float:
        plan = self._plan
        return time.time() if plan.resumes or plan.options.get("now") else plan.run.began + float(asked["at"])

    def _time(self, asked: Document) -> str:
        return datetime.fromtimestamp(self._now(asked), UTC).isoformat(timespec="seconds")

    def _idempotency_key(self, *call: str) -> str:
        """The same in every branch of one recording, for the same call made for the same time."""
        digest = sha256(json.dumps([self._plan.run.began, *call]).encode()).hexdigest()[:24]
        with self._lock:
            self._asked[digest] += 1
            return f"unspool-{digest}-{self._asked[digest]}"
