"""What `metrics` and `canary` have found, over time: `results/<kind>.jsonl`. It names runs, and holds no bodies."""

from __future__ import annotations

import json
import re
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

from unspool.model.errors import UnspoolError
from unspool.store.files import rewrite
from unspool.store.folder import SUFFIX, Store
from unspool.store.reader import RunFile
from unspool.store.records import add_record, frozen, records

_WITHHELD = "(removed with the run's content)"
_ENCRYPTED = "(not kept, since the run is encrypted)"
_ANY = re.compile(r"(?s).*")


def keep_result(store: Store, kind: str, result: Mapping[str, Any]) -> None:
    """It lies in the clear, so its words about encrypted runs are left out."""
    if encrypted := [name for name in _quoted_runs(result) if _is_encrypted(store, name)]:
        result = unquoted(deepcopy(dict(result)), re.compile("|".join(map(re.escape, encrypted))), _ENCRYPTED)
    if store.archive:
        store.archive.keep_result(kind, dict(result))
    else:
        add_record(store.folder("results") / f"{kind}.jsonl", kind, {"result": result})


def kept_results(store: Store, kind: str, limit: int | None = None) -> Iterator[dict[str, Any]]:
    """The newest `limit`, oldest first, each as its command printed it with `--json`."""
    if store.archive:
        return iter(store.archive.results(kind, limit))
    found = (record.get("result") for record in records(store.path / "results" / f"{kind}.jsonl", kind))
    return iter(deque((result for result in found if isinstance(result, dict)), limit))


def unquoted(result: dict[str, Any], named: re.Pattern[str] = _ANY, instead: str = _WITHHELD) -> dict[str, Any]:
    """Without its words about the runs that are `named`. It is changed in place."""
    for divergence in result.get("divergences", ()):
        if named.fullmatch(divergence["run"]):
            divergence["summary"] = instead
    for run_id in filter(named.fullmatch, result.get("unreplayable", ())):
        result["unreplayable"][run_id] = instead
    for gap, reason in list(result.get("gaps", {}).items()):
        if named.search(reason):
            del result["gaps"][gap]
    result["warnings"] = [each for each in result.get("warnings", ()) if not named.search(each)]
    return result


def unquote_runs(store: Store, run_ids: Collection[str]) -> None:
    """Remove what results say of these runs in words, which can hold a URL or an error. The figures stay."""
    folder = store.path / "results"
    if not folder.is_dir():
        return
    named = re.compile("|".join(map(re.escape, run_ids)))
    with frozen(folder):
        for path in sorted(folder.glob("*.jsonl")):
            before = path.read_bytes()
            if (after := b"\n".join(_unquoted(line, named) for line in before.split(b"\n"))) != before:
                rewrite(path, after)


def _quoted_runs(result: Mapping[str, Any]) -> set[str]:
    """What may be a run's id, or the path of a run outside the store."""
    words = " ".join([*result.get("gaps", {}).values(), *result.get("warnings", ())]).split()
    return {*(each["run"] for each in result.get("divergences", ())), *result.get("unreplayable", ()), *words}


def _is_encrypted(store: Store, name: str) -> bool:
    with suppress(UnspoolError, OSError, ValueError):
        if (path := Path(name) if name.endswith(SUFFIX) else store.path_of(name)).is_file():
            with RunFile(path) as file:
                return file.envelope is not None
    return False


def _unquoted(line: bytes, named: re.Pattern[str]) -> bytes:
    if not named.search(line.decode(errors="replace")):
        return line
    with suppress(ValueError, TypeError, LookupError, AttributeError, RecursionError):
        unquoted((record := json.loads(line))["result"], named)
        return json.dumps(record).encode()
    return b""  # a torn record, which nothing reads
