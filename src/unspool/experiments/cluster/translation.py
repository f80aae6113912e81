"""Pickling jobs and results so that each side sees its own paths. These pickles come only from the other side."""

from __future__ import annotations

import io
import os
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

from unspool.store.folder import Store

_THE_STORE = 0


def dumps(value: object, is_a_place: Callable[[str], bool], pickler: type[pickle.Pickler] = pickle.Pickler) -> bytes:
    """Stores, paths and the texts for which `is_a_place` holds are left for `loads` to fill in."""

    class Marking(pickler):  # type: ignore[valid-type, misc]
        def persistent_id(self, each: object) -> object:
            if isinstance(each, Store):
                return _THE_STORE
            if isinstance(each, Path):
                return os.fsencode(each)
            return each if type(each) is str and is_a_place(each) else None

    Marking(pickled := io.BytesIO()).dump(value)
    return pickled.getvalue()


def loads(pickled: bytes, translate: Callable[[str], str], store: Store | None = None) -> Any:
    class Filling(pickle.Unpickler):
        def persistent_load(self, mark: Any) -> object:
            if isinstance(mark, bytes):
                return Path(translate(os.fsdecode(mark)))
            return translate(mark) if isinstance(mark, str) else store

    return Filling(io.BytesIO(pickled)).load()
