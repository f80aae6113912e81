"""A listing's lines in the catalog. That of an encrypted run is encrypted under the run's key."""

from __future__ import annotations

import json
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any

from unspool.analysis.views import RunInfo
from unspool.model.errors import RunFileError
from unspool.store.keys.data_key import DataKey
from unspool.store.notes import key_of_run

if TYPE_CHECKING:
    from unspool.analysis.lineage.usage import Uses
    from unspool.store.catalog import Catalog


def kept_line(catalog: Catalog, run_id: str, stamp: str) -> tuple[RunInfo | None, Uses | None]:
    """A run's ingredients are worked out only once somebody searches by them."""
    with suppress(ValueError, TypeError, LookupError, AttributeError, RunFileError):
        for (row,) in catalog.select("SELECT info FROM runs WHERE id = ? AND stamp = ?", run_id, stamp):
            info = json.loads(row) if row.startswith("{") else _decrypted(catalog, run_id, row)
            created = info["created"] and datetime.fromisoformat(info["created"])
            uses = info.pop("uses")
            return RunInfo(**info | {"created": created, "path": catalog.store.path_of(run_id)}), uses
    return None, None


def keep_line(catalog: Catalog, run_id: str, stamp: str, info: RunInfo, uses: Uses | None, key: DataKey | None) -> None:
    row = info.to_json() | {"created": info.created and info.created.isoformat(), "path": None, "uses": uses}
    text = key.encrypt_json(row, "catalog") if key else json.dumps(row, separators=(",", ":"))
    catalog.put("runs", run_id, stamp, text)


def _decrypted(catalog: Catalog, run_id: str, row: str) -> Any:
    key = key_of_run(catalog.store, run_id)
    return key.decrypt_json(row, "catalog") if key else {}
