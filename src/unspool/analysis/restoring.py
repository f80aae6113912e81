"""From the JSON of a result back to the result, as it comes from an archive."""

from __future__ import annotations

from dataclasses import fields
from datetime import datetime
from typing import Any, TypeVar

_Result = TypeVar("_Result")


def restored(kind: type[_Result], given: dict[str, Any], **instead: Any) -> _Result:
    """Fields that a newer server adds are passed over. Give nested results and paths as `instead`."""
    known = {each.name: str(each.type) for each in fields(kind) if each.name in given}  # type: ignore[arg-type]
    times = {name: datetime.fromisoformat(given[name]) for name in known if "datetime" in known[name] and given[name]}
    return kind(**{name: given[name] for name in known} | times | instead)
