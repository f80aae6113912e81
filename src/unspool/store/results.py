"""What `metrics` and `canary` have found, over time: `results/<kind>.jsonl`. It names runs, and holds no bodies."""

from __future__ import annotations

import json
import re
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

from unspool.store.folder import Store
from unspool.store.records import add_record, frozen, records, rewrite

_WITHHELD = "(removed with the run's content)"
_ANY = re.compile(r"(?s).*")


def keep_result(store: Store, kind: str, result: Mapping[str, Any]) -> None:
    if store.archive:
        store.archive.keep_result(kind, dict(result))
    else:
        add_record(store.folder("results") / f"{kind}.jsonl", kind, {"result": result})


def kept_results(store: Store, kind: str, limit: int | None = None) -> Iterator[dict[str, Any]]:
    """The newest `limit`, oldest first, each as its command printed it with `--json`."""
    if store.archive:
        return iter(store.archive.results(kind, limit))
    found = (record.get("result") for record in records(store.path / "results" / f"{kind}.jsonl", kind))
    return iter(deque((result for result in found if isinstance(result, dict) and "created" in result), limit))


def unquoted(result: dict[str, Any], named: re.Pattern[str] = _ANY) -> dict[str, Any]:
    """Without its words about the runs that are `named`. It is changed in place."""
    for divergence in result.get("divergences", ()):
        if named.fullmatch(divergence["run"]):
            divergence["summary"] = _WITHHELD
    for run_id in filter(named.fullmatch, result.get("unreplayable", ())):
        result["unreplayable"][run_id] = _WITHHELD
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


def _unquoted(line: bytes, named: re.Pattern[str]) -> bytes:
    if not named.search(line.decode(errors="replace")):
        return line
    with suppress(ValueError, TypeError, LookupError, AttributeError, RecursionError):
        unquoted((record := json.loads(line))["result"], named)
        return json.dumps(record).encode()
    return b""  # a torn record, which nothing reads
