"""The lock under which runs are replaced, removed or held, so that no two of these cross. Recorders never take it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from unspool.model.errors import UnspoolError
from unspool.store.files import locked
from unspool.store.folder import Store


@contextmanager
def maintaining(store: Store) -> Iterator[None]:
    """Waits for its turn, and cannot be nested. Hold it for one run at a time, so that nobody waits long."""
    with ExitStack() as held:
        try:
            held.enter_context(locked(store.folder("runs")))
        except OSError as error:
            raise UnspoolError(f"cannot change the store {store.path} ({error.strerror}); check its rights") from None
        yield
