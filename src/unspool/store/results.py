"""What `metrics` and `canary` have found, over time: `results/<kind>.jsonl`. It names runs, and holds no bodies."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

from unspool.store.folder import Store
from unspool.store.records import add_record, frozen, records, rewrite

_WITHHELD = "(removed with the run's content)"


def keep_result(store: Store, kind: str, result: Mapping[str, Any]) -> None:
    add_record(store.folder("results") / f"{kind}.jsonl", kind, {"result": result})


def kept_results(store: Store, kind: str) -> Iterator[dict[str, Any]]:
    """Oldest first, each as its command printed it with `--json`."""
    for record in records(store.path / "results" / f"{kind}.jsonl", kind):
        if isinstance(record.get("result"), dict):
            yield record["result"]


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
        result = (record := json.loads(line))["result"]
        for divergence in result.get("divergences", ()):
            if named.fullmatch(divergence["run"]):
                divergence["summary"] = _WITHHELD
        for run_id in filter(named.fullmatch, result.get("unreplayable", ())):
            result["unreplayable"][run_id] = _WITHHELD
        for gap, reason in list(result.get("gaps", {}).items()):
            if named.search(reason):
                del result["gaps"][gap]
        result["warnings"] = [each for each in result.get("warnings", ()) if not named.search(each)]
        return json.dumps(record).encode()
    return b""  # a torn record, which nothing reads
