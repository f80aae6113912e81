"""A client's environment. What it reads there is not seen, so a run keeps only which keys it had, as placeholders."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping

from unspool.capture.environment import is_of_the_machine
from unspool.experiments.program import todays_variables
from unspool.model.run import Recording
from unspool.proxy.traffic import Headers
from unspool.proxy.upstreams import PROVIDERS
from unspool.store.credentials import Credentials
from unspool.store.placeholders import PLACEHOLDER, has_placeholder, placeholder

_HIDDEN = re.compile(f"(?:{PLACEHOLDER.decode()})=?=?|x+")
_KEY_SHAPE = b"sk-" + b"x" * 29


def key_variables(credentials: Credentials) -> Iterator[tuple[str, str]]:
    """Each variable that is a credential and nothing else, with its placeholder."""
    for name, value in os.environ.items():
        if (hidden := credentials.variable(name, value)) != value and _HIDDEN.fullmatch(hidden):
            yield name, hidden


class Keyless:
    """The environment in which a client runs again: today's, with placeholders for its credentials.

    Of a foreign run only the placeholders are taken: in another language, any variable may load code.
    """

    def __init__(
        self, run: Recording, credentials: Credentials, chosen: Mapping[str, str], *, is_foreign: bool
    ) -> None:
        self._credentials, self._is_foreign = credentials, is_foreign
        recorded = {
            name: value
            for name, value in ((each.key, each.values[0]) for each in run.readings if each.source == "env")
            if value and not is_of_the_machine(name) and (not is_foreign or _HIDDEN.fullmatch(value))
        }
        self.variables = {**todays_variables(), **recorded, **chosen}
        if run.conditions["proxy"].get("standing"):  # the client's variables were not seen, and SDKs insist on a key
            for name in (f"{provider.upper()}_API_KEY" for provider in PROVIDERS):
                self.variables.setdefault(name, placeholder(name, _KEY_SHAPE).decode())
        self._todays: dict[str, str] = {}
        for name, value in self.variables.items():
            if not is_of_the_machine(name) and (hidden := credentials.variable(name, value)) != value:
                self.variables[name] = hidden
                if has_placeholder(hidden.encode(errors="replace")):
                    self._todays[hidden] = value
        self.new_keys = {
            name: value
            for name, value in self.variables.items()
            if name not in recorded and _HIDDEN.fullmatch(value) and has_placeholder(value.encode())
        }

    def with_keys(self, url: str, headers: Headers) -> tuple[str, Headers]:
        """For a fork. The supervisor knows the run's own placeholders, and only this knows those made today.

        The supervisor also decides which hosts of a foreign run may have a key, so then it is handed none.
        """
        if self._is_foreign:
            return self._credentials.url(url), self._credentials.headers(headers)
        return self._unmasked(url), [[name, self._unmasked(value)] for name, value in headers]

    def _unmasked(self, text: str) -> str:
        for hidden, value in self._todays.items():
            text = text.replace(hidden, value)
        return text
