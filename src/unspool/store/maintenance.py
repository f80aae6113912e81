"""The lock under which runs are replaced, removed or held, so that no two of these cross. Recorders never take it."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from unspool.model.errors import UnspoolError
from unspool.store.folder import Store


@contextmanager
def maintaining(store: Store) -> Iterator[None]:
    """Waits for its turn, and cannot be nested. Hold it for one run at a time, so that nobody waits long."""
    try:
        descriptor = os.open(store.folder("runs"), os.O_RDONLY)
    except OSError as error:
        raise UnspoolError(f"cannot change the store {store.path} ({error.strerror}); check its rights") from None
    try:
        with suppress(OSError):  # a file system without locks
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
