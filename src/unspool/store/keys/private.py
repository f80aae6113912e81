"""Where private keys come from: the environment, a file, the user's key folder, or a command."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from unspool.model.errors import UnspoolError
from unspool.store.keys.pem import PrivateKey, holds_a_key, keys_in, read_keys
from unspool.store.settings import decode_text

_COMMAND_PATIENCE = 120  # seconds; it may ask for a passphrase

_printed: dict[tuple[str, Path], str | UnspoolError] = {}


class Found(NamedTuple):
    key: PrivateKey
    source: str


def key_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "unspool", "keys")


def from_variable(name: str) -> Iterator[Found]:
    """It holds keys, or the paths of their files."""
    text = os.environ.get(name, "").strip()
    if holds_a_key(text):
        yield from _private(keys_in(text, name), name)
        return
    for path in filter(None, text.split(os.pathsep)):
        if not os.path.exists(path := os.path.expanduser(path)):  # it may be a mangled key, so it is not quoted
            raise UnspoolError(f"{name} is neither a key nor the path of a file; set it to one of them")
        yield from from_file(Path(path))


def from_file(path: Path) -> Iterator[Found]:
    return _private(read_keys(path), str(path))


def from_folder() -> Iterator[Found]:
    for path in sorted(key_folder().glob("*.pem")):
        with suppress(UnspoolError):  # public halves lie here too
            yield from from_file(path)


def from_table(table: Mapping[str, Any], root: Path) -> Iterator[Found]:
    """By the settings `key_file` and `key_command`. The command runs only if it is needed, and once in a process."""
    if file := table.get("key_file"):
        yield from from_file(root / os.path.expanduser(file))
    if command := table.get("key_command"):
        if (command, root) not in _printed:
            _printed[command, root] = _run(command, root)
        if isinstance(printed := _printed[command, root], UnspoolError):
            raise UnspoolError(str(printed))
        yield from _private(keys_in(printed, "what key_command printed"), "key_command")


def _private(keys: list[Any], source: str) -> Iterator[Found]:
    if not (found := [Found(key, source) for key in keys if isinstance(key, PrivateKey)]):
        raise UnspoolError(f"{source} holds a public key; give the private one, whose name has no .pub")
    return iter(found)


def _run(command: str, root: Path) -> str | UnspoolError:
    try:
        done = subprocess.run(
            command, shell=True, cwd=root, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, timeout=_COMMAND_PATIENCE
        )
    except subprocess.TimeoutExpired:
        return UnspoolError(f"key_command did not end in {_COMMAND_PATIENCE} seconds; try it by itself")
    if done.returncode:
        return UnspoolError(f"key_command exited {done.returncode}; try it by itself")
    return decode_text(done.stdout, "replace")
