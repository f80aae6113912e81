"""Whether a run may be replayed without asking. A replay runs the run's command, and a foreign run's is anybody's."""

from __future__ import annotations

from contextlib import suppress
from hashlib import file_digest
from pathlib import Path
from typing import Any

from unspool.store.folder import Store
from unspool.store.stamps import mark


def is_own(store: Store, path: Path, header: dict[str, Any]) -> bool:
    """Whether this store wrote the run. A stamp covers only the id, so a server's copy must be known by its bytes."""
    with suppress(OSError, ValueError):
        run_id = str(header["id"])
        is_ours = header.get("stamp") == mark((store.path / "trust" / "key").read_bytes(), run_id)
        if is_ours and store.archive and (store.path / "fetched" / run_id).exists():
            return (store.path / "trust" / f"{_digest(path)}.own").exists()
        return is_ours and (store.id_of(path) == run_id or _digest(path) == _digest(store.path_of(run_id)))
    return False


def is_trusted(store: Store, path: Path, header: dict[str, Any]) -> bool:
    return is_own(store, path, header) or (store.path / "trust" / _digest(path)).exists()


def remember(store: Store, path: Path, *, as_own: bool = False) -> None:
    with suppress(OSError):  # a store that cannot be written to asks again
        (store.folder("trust") / (_digest(path) + ".own" * as_own)).touch()


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()
