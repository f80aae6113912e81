"""Bringing a store's runs under the public keys that the settings name today."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from unspool.analysis.runs import identity
from unspool.analysis.views import Printable
from unspool.experiments.keys.walking import run_files
from unspool.model.errors import RunLockedError, UnspoolError
from unspool.store import catalog, reprotect
from unspool.store.access_log import log_access
from unspool.store.folder import Store
from unspool.store.keys import keyring
from unspool.store.keys.data_key import DataKey, Protection
from unspool.store.keys.policy import Policy
from unspool.store.keys.unlocking import unlock
from unspool.store.maintenance import maintaining
from unspool.store.notes import all_notes, replace_notes
from unspool.store.reader import RunFile
from unspool.store.records import frozen
from unspool.store.settings import load_settings
from unspool.store.signatures import signatures_of
from unspool.store.tags import current_tags


@dataclass(kw_only=True)
class Rotation(Printable):
    """Ids of runs, by what became of them. `left` gives the reason for each that still has to change."""

    rewrapped: list[str] = field(default_factory=list)
    encrypted: list[str] = field(default_factory=list)
    unchanged: int = 0
    clear: int = 0
    left: dict[str, str] = field(default_factory=dict)


def rotate(store: Store, root: Path, *, encrypt: bool = False, give_away: bool = False) -> Rotation:
    """`encrypt` takes in the runs that are in the clear. `give_away` allows keys whose private half is elsewhere."""
    policy = Policy(load_settings(root).encryption, root)
    if not policy.protections:
        raise UnspoolError("the settings name no public key; add one under [encryption], from `unspool keys create`")
    rotator = _Rotator(store, policy, encrypt=encrypt, give_away=give_away)
    if store.server:
        if encrypt:
            raise UnspoolError(
                f"{store.location} never rewrites a run, so it cannot encrypt one; leave out --encrypt,"
                " or `unspool copy` the runs to a folder and encrypt them there"
            )
        store.server.require("administer", "rotating keys")
        for run_id, path in run_files(store):
            rotator.take(run_id, path)
        return rotator.done
    try:
        for run_id, path in run_files(store):
            with maintaining(store):
                rotator.take(run_id, path)
    finally:
        done = rotator.done
        if changed := done.rewrapped + done.encrypted:
            log_access(store, "rotate", changed, encrypted=len(done.encrypted))
    return done


class _Rotator:
    def __init__(self, store: Store, policy: Policy, *, encrypt: bool, give_away: bool) -> None:
        self.done = Rotation()
        self._store, self._policy, self._encrypts = store, policy, encrypt
        self._allowed = set(policy.protections if give_away else ())

    def take(self, run_id: str, path: Path) -> None:
        is_running = self._store.is_running(run_id)
        try:
            with RunFile(path, logged=False) as file:
                wanted = self._wanted(run_id, file)
                if wanted is None:
                    self.done.clear += 1
                elif wanted == file.protection:
                    self._encrypt_notes(run_id, file)
                    self.done.unchanged += 1
                elif is_running:
                    raise UnspoolError("it is still being recorded; rotate again once it has ended")
                else:
                    self._change(run_id, file, wanted)
        except UnspoolError as error:
            if path.exists():
                self.done.left[run_id] = str(error).replace(str(path), "it")

    def _wanted(self, run_id: str, file: RunFile) -> Protection | None:
        if file.protection:
            if wanted := self._policy.of_scope(file.protection.scope):
                return wanted
            raise UnspoolError("it is in no scope, and [encryption] has no public_keys; add them")
        if not self._encrypts:
            return None
        with file.reading():
            return self._policy.for_run(current_tags(self._store, run_id, identity(file.header())["tags"]))

    def _change(self, run_id: str, file: RunFile, wanted: Protection) -> None:
        self._check_kept(wanted)
        if file.key:
            if self._store.archive:
                self._store.archive.rewrap(run_id, file.key.wrapped_for(wanted).encode())
            else:
                reprotect.rewrap(file, wanted)
            self.done.rewrapped.append(run_id)
            return
        if signatures_of(self._store, run_id):
            raise UnspoolError("it is signed as it is, and encrypting it would void that; keep it, or delete it")
        with keyring.holding(wanted) as envelope:
            assert envelope
            catalog.forget(self._store, [run_id])
            reprotect.encrypt(file, envelope)
            catalog.forget(self._store, [run_id])  # somebody may have listed it meanwhile
            self.done.encrypted.append(run_id)
            self._rewrite_notes(run_id)

    def _encrypt_notes(self, run_id: str, file: RunFile) -> None:
        """Those that a killed rotation left in the clear."""
        if self._encrypts and not self._store.is_running(run_id) and not file.locked:
            self._rewrite_notes(run_id)

    def _rewrite_notes(self, run_id: str) -> None:
        with frozen(self._store.folder("notes")):
            replace_notes(self._store, run_id, all_notes(self._store, run_id))

    def _check_kept(self, wanted: Protection) -> None:
        """A slip in the settings must not lock everybody out for good."""
        if wanted not in self._allowed:
            try:
                unlock(DataKey().wrapped_for(wanted), "it")
            except RunLockedError:
                raise UnspoolError(
                    "no private key at hand could open it afterwards; get one, or add --give-away if others have it"
                ) from None
            self._allowed.add(wanted)
