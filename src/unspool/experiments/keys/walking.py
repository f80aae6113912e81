"""Going through every run of a store, or of the server that it stands for."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from unspool.model.errors import RunNotFoundError
from unspool.model.progress import counting
from unspool.store.archive import Query
from unspool.store.folder import Store
from unspool.store.mirror import every_run


def run_files(store: Store) -> Iterator[tuple[str, Path]]:
    """Ids and files. A server's are here one at a time, since they could fill the disk."""
    if not store.archive:
        yield from ((run_id, store.path_of(run_id)) for run_id in counting(store.ids(), "at run"))
        return
    with tempfile.TemporaryDirectory(prefix="unspool-") as folder:
        for line in counting(every_run(store.archive, Query(limit=None)), "at run"):
            with suppress(RunNotFoundError):
                store.archive.download(line["id"], path := Path(folder, "run.spool"))
                yield line["id"], path
