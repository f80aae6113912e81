"""Which runs a word stands for: `latest`, the start of an id, or a name.

A name is in its run's first event. Beyond the newest few runs, the catalog says whose first event is worth reading;
only the file itself confirms a name. The names of encrypted runs are never kept there.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

from unspool.model.errors import RunFileError, RunLockedError
from unspool.model.run import Event
from unspool.store.ids import SUFFIX, SURE_PREFIX, newest_first
from unspool.store.reader import RunFile

if TYPE_CHECKING:
    from unspool.store.catalog import Catalog
    from unspool.store.folder import Store

_READ_DIRECTLY = 32  # runs, which takes no longer than opening the catalog


class Naming:
    """`locked` gathers why the names of some runs could not be read."""

    def __init__(self, store: Store) -> None:
        self.ids, self.locked = store.listed(), list[RunLockedError]()
        self._store = store

    def runs(self, word: str) -> list[str]:
        """Several only if their ids all begin so. A name wins over a short start of an id."""
        if word == "latest" and self.ids:
            return list(islice(self.ids, 1))
        begun = self.ids.beginning_with(word) if word else []
        if word in begun:
            return [word]
        named = self._newest_named(word) if not begun or len(word) < SURE_PREFIX else None
        return [named] if named else begun

    def _newest_named(self, name: str) -> str | None:
        newest = list(islice(self.ids, _READ_DIRECTLY))
        found = next((each for each in newest if self._header(each)[0].get("name") == name), None)
        if found or not self.ids.exceeds(len(newest)):
            return found
        from unspool.store.catalog import Catalog

        with Catalog(self._store) as catalog:
            older = (each for each in self._candidates(catalog, name) if each not in newest)
            return next((each for each in older if self._learn(catalog, each) == name), None)

    def _candidates(self, catalog: Catalog, name: str) -> Iterator[str]:
        """The runs known by this name and those not known at all; failing them, those whose files have changed."""
        # One text is fetched in a third of the time of as many rows.
        query = "SELECT group_concat(id || ?, '/') FROM names WHERE name != ?"
        others = catalog.select(query, SUFFIX, json.dumps(name))
        likely = self.ids.other_than((others[0][0] or "").split("/") if others else ())
        yield from newest_first(likely)
        rest = self.ids.other_than() - likely
        changed = {row[0] for row in catalog.select("SELECT id, stamp FROM names") if not catalog.is_as_stamped(*row)}
        yield from newest_first(rest & changed)

    def _learn(self, catalog: Catalog, run_id: str) -> object:
        from unspool.store.catalog import stamp_of

        with suppress(OSError):  # deleted meanwhile
            is_running, stamp = self._store.is_running(run_id), stamp_of(self._store.path_of(run_id))
            header, is_clear = self._header(run_id)
            kept = catalog.select("SELECT stamp FROM names WHERE id = ?", run_id) if run_id.isprintable() else []
            # A file under a name of somebody's choosing may well be overwritten with another run.
            if not is_clear or header.get("id") != run_id or is_running:
                catalog.drop([run_id] if kept else [])
            elif kept != [(stamp,)]:
                catalog.put("names", run_id, stamp, json.dumps(header.get("name")))
            return header.get("name")
        return None

    def _header(self, run_id: str) -> tuple[Event, bool]:
        """And whether it is in the clear."""
        try:
            with RunFile(self._store.path_of(run_id)) as file:
                return file.header(), file.envelope is None
        except RunFileError as error:
            self.locked += [error] if isinstance(error, RunLockedError) else []
            return {}, False
