"""The project's root, and its settings from `unspool.toml` or `[tool.unspool]` in `pyproject.toml`."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from unspool.model.errors import UnspoolError
from unspool.model.objectives import check_objectives
from unspool.model.tolerances import Tolerances

ROUTES = ("recorded", "rerun", "sandbox", "live")
HOST_ROUTES = ("recorded", "sandbox", "live")

_SANDBOX_KEYS = ("url", "function", "key_env", "key_command")
_ROOT_MARKS = ("unspool.toml", "pyproject.toml", ".git")
_SECTION = re.compile(r"""^[ \t]*\[*[ \t]*["']?tool["']?[ \t]*\.[ \t]*["']?unspool(?![\w-])""", re.MULTILINE)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """`store` and `cases` are as they were written: a relative path starts at the project's root."""

    store: str | None = None
    cases: str = "tests/cases"
    tools: list[str] = field(default_factory=list)
    routes: dict[str, str] = field(default_factory=dict)
    hosts: dict[str, str] = field(default_factory=dict)
    sandboxes: dict[str, dict[str, str]] = field(default_factory=dict)
    upstreams: dict[str, str] = field(default_factory=dict)
    tolerances: dict[str, Any] = field(default_factory=dict)
    own_packages: list[str] = field(default_factory=list)
    secrets: list[str] = field(default_factory=list)
    not_secrets: list[str] = field(default_factory=list)
    gate: bool = True
    children: bool = True
    keep_random_bytes: bool = True
    agents: list[str] = field(default_factory=list)
    sample_rate: float = 1.0
    max_buffer_mb: float = 64
    objectives: dict[str, Any] = field(default_factory=dict)
    # These five are checked where they are used, so that a slip in one does not stop every command.
    encryption: dict[str, Any] = field(default_factory=dict)
    signing: dict[str, Any] = field(default_factory=dict)
    redaction: dict[str, Any] = field(default_factory=dict)
    retention: dict[str, Any] = field(default_factory=dict)
    signin: dict[str, Any] = field(default_factory=dict)


def _is_name(value: object) -> bool:
    return isinstance(value, str) and value != "" and "\0" not in value


def _is_number(value: object) -> bool:
    return type(value) in (int, float)


def _is_names(value: object) -> bool:
    return isinstance(value, list) and all(map(_is_name, value))


_SHAPES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "store": (_is_name, 'a path, such as ".unspool"'),
    "cases": (_is_name, 'a path, such as "tests/cases"'),
    "tools": (_is_names, 'a list of dotted names, such as ["shop.orders.refund"]'),
    "routes": (lambda value: isinstance(value, dict), 'a table, such as { refund = "recorded" }'),
    "hosts": (lambda value: isinstance(value, dict), 'a table, such as { "api.example.com" = "live" }'),
    "sandboxes": (
        lambda value: isinstance(value, dict),
        'a table, such as { refund = { url = "http://localhost:9" } }',
    ),
    "upstreams": (
        lambda value: isinstance(value, dict) and all(map(_is_name, value.values())),
        'a table, such as { groq = "https://api.groq.com/openai/v1" }',
    ),
    "tolerances": (lambda value: isinstance(value, dict), 'a table, such as { ignore = ["body.cursor"] }'),
    "own_packages": (_is_names, 'a list of package names, such as ["shop"]'),
    "secrets": (_is_names, 'a list of names, such as ["X-Shop-Auth"]'),
    "not_secrets": (_is_names, 'a list of names, such as ["ROUTING_KEY"]'),
    "agents": (_is_names, 'a list of dotted names, such as ["shop.api.handle"]'),
    "sample_rate": (lambda value: _is_number(value) and 0 <= value <= 1, "a number from 0 to 1"),
    "max_buffer_mb": (lambda value: _is_number(value) and value > 0, "a number of megabytes, such as 64"),
    "objectives": (lambda value: isinstance(value, dict), "a table, such as { replay_fidelity = 0.99 }"),
    "encryption": (lambda value: isinstance(value, dict), "a table, such as `unspool keys create` prints"),
    "signing": (lambda value: isinstance(value, dict), 'a table, such as { key_file = "signing.pem" }'),
    "redaction": (lambda value: isinstance(value, dict), 'a table, such as { paths = ["$.customer.name"] }'),
    "retention": (lambda value: isinstance(value, dict), 'a table, such as { full = "30d", redacted = "1y" }'),
    "signin": (lambda value: isinstance(value, dict), 'a table, such as { issuer = "https://id.example.com" }'),
    "children": (lambda value: isinstance(value, bool), "true or false"),
    "gate": (lambda value: isinstance(value, bool), "true or false"),
    "keep_random_bytes": (lambda value: isinstance(value, bool), "true or false"),
}


def find_root(start: str | os.PathLike[str]) -> Path:
    """The nearest folder at or above `start` that marks a project, else `start`."""
    first = Path(os.path.abspath(start))
    for folder in (first, *first.parents):
        if any(os.path.exists(folder / mark) for mark in _ROOT_MARKS):
            return folder
    return first


def load_settings(root: str | os.PathLike[str]) -> Settings:
    """Where both files exist, only `unspool.toml` counts."""
    own, shared = Path(root, "unspool.toml"), Path(root, "pyproject.toml")
    if own.exists():
        document = _parse(own, read_text(own))
        # A section moved over from pyproject.toml works with its heading.
        section = _section(document) if list(document) == ["tool"] else None
        return _check(own, document if section is None else section)
    try:
        text = read_text(shared, errors="replace")
    except UnspoolError:
        return Settings()
    if "unspool" not in text:
        return Settings()
    try:
        section = _section(_parse(shared, read_text(shared)))
    except UnspoolError:
        if _SECTION.search(text):
            raise
        return Settings()
    return Settings() if section is None else _check(shared, section)


def current_settings() -> Settings:
    """Those of the project that the current folder lies in."""
    return load_settings(find_root(os.getcwd()))


def read_text(path: str | os.PathLike[str], limit: int = 32 << 20, errors: str = "strict") -> str:
    """A file that the user wrote."""
    try:
        with open(path, "rb") as file:
            data = file.read(limit + 1)
        if len(data) > limit:
            raise UnspoolError(f"{path} is over the limit of {limit >> 20} MiB; give a smaller file")
        return decode_text(data, errors)
    except OSError as error:
        raise UnspoolError(f"cannot read {path} ({error.strerror}); check its path and rights") from None
    except UnicodeDecodeError as error:
        raise UnspoolError(f"{path} is not UTF-8 text (see byte {error.start}); save it as UTF-8") from None


def decode_text(data: bytes, errors: str = "strict") -> str:
    """A text file as editors save it: with or without a byte-order mark, also in UTF-16, with any line ends."""
    return data.decode(encoding_of(data), errors).replace("\r\n", "\n").replace("\r", "\n")


def encoding_of(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    # TOML begins with an ASCII character, so a zero byte beside it shows UTF-16 with no mark.
    return {0: "utf-16-be", 1: "utf-16-le"}.get(data.find(b"\0", 0, 2), "utf-8-sig")


def _parse(path: Path, text: str) -> dict[str, Any]:
    import tomllib  # most projects have no settings, and this is on every command's start-up path

    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise UnspoolError(f"{path} is not valid TOML: {error}; mend it there") from None


def _section(document: dict[str, Any]) -> object:
    tool = document.get("tool")
    return tool.get("unspool") if isinstance(tool, dict) else None


def _check(path: Path, table: object) -> Settings:
    if not isinstance(table, dict):
        raise UnspoolError(f"{path}: tool.unspool is not a table; write it as a [tool.unspool] section")
    values: dict[str, Any] = {}
    for key, value in table.items():
        name = key.replace("-", "_")
        if name not in _SHAPES:
            raise UnspoolError(f"{path}: there is no setting {key!r}; {suggest(name, _SHAPES)}")
        if name in values:
            raise UnspoolError(f"{path}: {name} is set twice, with hyphens and without; remove one")
        fits, shape = _SHAPES[name]
        if not fits(value):
            raise UnspoolError(f"{path}: {key} cannot be {value!r}; make it {shape}")
        values[name] = value
    try:
        _check_routes(values.get("routes", {}), ROUTES)
        _check_routes(values.get("hosts", {}), HOST_ROUTES)
        values["sandboxes"] = {name: _sandbox(name, entry) for name, entry in values.get("sandboxes", {}).items()}
        check_objectives(values.get("objectives", {}))
        if "tolerances" in values:
            Tolerances.from_table(values["tolerances"])
    except ValueError as error:
        raise UnspoolError(f"{path}: {error}") from None
    return Settings(**values)


def _check_routes(routes: dict[str, Any], known: tuple[str, ...]) -> None:
    for name, route in routes.items():
        if isinstance(route, dict):
            raise ValueError(f"the route of {name!r} is a table; put a name that holds a dot in quotes")
        if route not in known:
            raise ValueError(f"{route!r} is no route for {name!r}; {suggest(str(route), known)}")


def _sandbox(name: str, entry: object) -> dict[str, str]:
    if not isinstance(entry, dict) or not all(map(_is_name, entry.values())):
        raise ValueError(f"the sandbox {name!r} is not a table of texts; put a name that holds a dot in quotes")
    sandbox = {key.replace("-", "_"): value for key, value in entry.items()}
    for key in sandbox.keys() - _SANDBOX_KEYS:
        raise ValueError(f"the sandbox {name!r} has no setting {key!r}; {suggest(key, _SANDBOX_KEYS)}")
    if ("url" in sandbox) == ("function" in sandbox):
        raise ValueError(f"the sandbox {name!r} needs a `url` or a `function`; give it one of them")
    return sandbox


_FORMS: dict[type, str] = {str: "text in quotes", list: "a list in brackets", dict: "a table", bool: "true or false"}


def checked_table(name: str, table: object, kinds: Mapping[str, type]) -> dict[str, Any]:
    """One table of the settings, with hyphens in its keys as underscores."""
    if not isinstance(table, Mapping):
        raise UnspoolError(f"the setting {name} is not a table; write it as a [{name}] section")
    checked = {key.replace("-", "_"): value for key, value in table.items()}
    for key, value in checked.items():
        if key not in kinds:
            raise UnspoolError(f"[{name}] has no setting {key!r}; {suggest(key, kinds)}")
        if not isinstance(value, kinds[key]):
            shape = _FORMS[kinds[key]]
            raise UnspoolError(f"{key} under [{name}] has the wrong form; make it {shape}")
    return checked


def suggest(word: str, known: Iterable[str]) -> str:
    from difflib import get_close_matches

    nearest = get_close_matches(word.lower(), list(known), n=1)
    return f"did you mean {nearest[0]!r}?" if nearest else f"use one of {', '.join(known)}"
