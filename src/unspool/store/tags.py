"""Tags given after a run was recorded."""

from __future__ import annotations

from collections.abc import Mapping

from unspool.model.errors import UnspoolError
from unspool.store.folder import Store
from unspool.store.notes import add_note, notes


def check_tags(tags: Mapping[str, str | None], *, any_value: bool = False) -> None:
    """With `any_value`, a value of None is allowed, and stands for any."""
    for key, value in tags.items():
        is_a_value = isinstance(value, str) or (any_value and value is None)
        if not (isinstance(key, str) and key and "=" not in key and is_a_value):
            raise UnspoolError(f"{key!r}={value!r} is not a tag; give a key with no '=' in it, and a value, as text")


def change_tags(store: Store, run_id: str, changes: Mapping[str, str | None]) -> None:
    """A value of None removes that tag."""
    add_note(store, run_id, "tags", {"tags": dict(changes)})


def current_tags(store: Store, run_id: str, recorded: Mapping[str, str]) -> dict[str, str]:
    """The tags that a run was recorded with, after every later change."""
    tags: dict[str, object] = dict(recorded)
    for record in notes(store, run_id, "tags"):
        if isinstance(changes := record.get("tags"), dict):
            tags |= changes
    return {key: str(value) for key, value in tags.items() if value is not None}
