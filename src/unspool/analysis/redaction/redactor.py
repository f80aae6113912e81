"""A project's rules and secret, with the values that have been learned so far."""

from __future__ import annotations

import json
import os
from collections.abc import Container, Mapping
from typing import Any, Protocol, runtime_checkable

from unspool.analysis.redaction.decoding.scanner import Scanner
from unspool.analysis.redaction.edits import applied
from unspool.analysis.redaction.finders import Learner, Replacer
from unspool.analysis.redaction.known import Known
from unspool.analysis.redaction.names import analyzer
from unspool.analysis.redaction.pseudonyms import Pseudonyms
from unspool.analysis.redaction.rules import rules_from
from unspool.model.errors import UnspoolError
from unspool.store.files import create_once
from unspool.store.folder import Store
from unspool.store.settings import current_settings

KEY_VARIABLE = "UNSPOOL_REDACTION_KEY"
_SHORTEST_KEY = 16


class Redactor:
    """`settings` is a `[redaction]` table.

    It remembers the values of every run that it has copied, and replaces them in whatever it is given later.
    So take a new one for each run, unless the runs are to be read side by side.
    """

    def __init__(self, secret: bytes, settings: Mapping[str, Any] | None = None) -> None:
        self._rules = rules_from(settings or {})
        if self._rules.names_model:
            analyzer(self._rules.names_model)  # refused before anything is written
        self.pseudonyms, self.known = Pseudonyms(secret), Known()
        self.spared: set[str] = set()  # the names of tools and models, and the pseudonyms that were given

    @property
    def fingerprint(self) -> str:
        """Of the rules and the secret."""
        return self.pseudonyms.noise("rules " + json.dumps(self._rules.table, sort_keys=True), 8).hex()

    def text(self, text: str) -> str:
        """For what lies beside a run's file, such as a later tag or an error's message."""
        Scanner(Learner(self._rules, self.known, self.spared)).text(text)
        replacer = Replacer(self._rules, self.known, self.spared, self.pseudonyms)
        redacted = applied(text, Scanner(replacer).text(text))
        self.spared.update(replacer.given.values())
        return redacted

    def value(self, value: Any) -> Any:
        """Likewise for JSON. Keys are redacted too."""
        return json.loads(self.text(json.dumps(value))) if isinstance(value, dict | list) else self.value([value])[0]

    def record(self, record: Mapping[str, Any], *, but: Container[str]) -> dict[str, Any]:
        """A note or a result with its texts redacted: a detector could take a time for a telephone's number."""
        texts = {name: each for name, each in record.items() if name not in but and isinstance(each, str | list | dict)}
        return {**record, **dict(zip(texts, self.value(texts).values(), strict=True))}

    def learner(self, spared: set[str]) -> Learner:
        return Learner(self._rules, self.known, spared)

    def replacer(self, spared: set[str]) -> Replacer:
        return Replacer(self._rules, self.known, spared, self.pseudonyms)


@runtime_checkable
class _Redacting(Protocol):
    """A server's archive, whose class is in a higher layer."""

    def redactor(self) -> Redactor: ...


def project_redactor(store: Store) -> Redactor:
    """By the settings of the current project, and the secret in the environment or else the store's."""
    if isinstance(store.archive, _Redacting):  # the folder is then one of many mirrors, and keeps no secret
        return store.archive.redactor()
    settings = current_settings().redaction
    return Redactor(given_secret() or _stored_secret(store), settings)


def given_secret() -> bytes:
    secret = os.fsencode(os.environ.get(KEY_VARIABLE, "")).strip()
    if secret and len(secret) < _SHORTEST_KEY:
        raise UnspoolError(f"{KEY_VARIABLE} is short enough to guess; set it to what `openssl rand -hex 32` prints")
    return secret


def _stored_secret(store: Store) -> bytes:
    """As text, so that it can be given to another machine in the variable."""
    path = store.path / "redaction" / "key"
    try:
        if not path.exists():
            create_once(store.folder("redaction") / path.name, os.urandom(32).hex().encode() + b"\n")
        secret = path.read_bytes().removeprefix(b"\xef\xbb\xbf").strip()
    except OSError as error:
        raise UnspoolError(
            f"cannot keep the secret for pseudonyms in {path} ({error.strerror}); mend that, or set {KEY_VARIABLE}"
        ) from None
    if len(secret) < _SHORTEST_KEY:
        raise UnspoolError(f"{path} holds no secret; restore it, or remove it to get new pseudonyms")
    return secret
