"""Encrypting and signing a service's runs. It is made before the seams go in, so that no key is recorded."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from unspool.store import reprotect
from unspool.store.keys.data_key import DataKey, Envelope
from unspool.store.keys.keyring import holding
from unspool.store.keys.policy import SCOPE_VARIABLE, Policy
from unspool.store.reader import RunFile
from unspool.store.settings import Settings
from unspool.store.signatures import Signer


class Safeguards:
    def __init__(self, settings: Settings, root: Path) -> None:
        """Raises if runs cannot be encrypted as the settings say: none is then recorded."""
        self._policy = Policy(settings.encryption, root, os.environ.get(SCOPE_VARIABLE))
        self.signer = Signer.of(settings, root)
        for protection in self._policy.protections:
            DataKey().wrapped_for(protection)

    def begin(self, tags: Mapping[str, str], until: ExitStack) -> Envelope | None:
        return until.enter_context(holding(self._policy.for_run(tags)))

    def retagged(self, path: str, tags: Mapping[str, str], until: ExitStack) -> str | None:
        """A long run's file is begun before its tags settle its scope. Returns its digest, if that has changed."""
        if wanted := self._policy.for_run(tags):
            with RunFile(path) as file:
                if file.protection is None:
                    reprotect.encrypt(file, self.begin(tags, until) or wanted)
                elif file.protection != wanted:
                    reprotect.rewrap(file, wanted)
            with RunFile(path) as file:
                return file.verify().digest
        return None
