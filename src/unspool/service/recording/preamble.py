"""What every run of one process begins with: its conditions, its code, and what it had read before."""

from __future__ import annotations

import json
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from unspool.capture import conditions
from unspool.capture.environment import is_of_the_machine, peek
from unspool.capture.files.contents import templates_read
from unspool.capture.files.folders import encode_status
from unspool.engine.project import Project
from unspool.experiments import checkout
from unspool.model.run import Event
from unspool.service.hosting import command_line
from unspool.service.recording.globals import Globals
from unspool.service.recording.pending import Entry
from unspool.service.values import own_modules
from unspool.store.credentials import Credentials, flag_values
from unspool.store.journal import Journal
from unspool.store.writer import Prepared, encode_json

_FILE_NAME = re.compile(r"""["']([\w./-]*\.(?:txt|md|json|ya?ml|toml|ini|cfg|j2|jinja2?|prompt|csv|xml|env))["']""")
# These kinds of file are as likely to hold users' data, so their names must say that they do not.
_DATA_FILE = re.compile(
    r"(?i)(?!.*(prompt|system|instruction|template|config|setting|schema|tool|polic|readme)).*\.(txt|md|json|csv|xml)"
)
_MAX_FILE, _MAX_FILES = 256 << 10, 30
_PREFIXES = {"botocore": "aws", "langchain_core": "langchain", "psycopg": "pg", "google": "gemini"}


class _Gathered:
    """Stands where a `RunWriter` would, and keeps the events that a journal has scrubbed."""

    def __init__(self) -> None:
        self.events: list[Event] = []

    def write(self, events: Iterable[Event]) -> None:
        self.events += events


class Preamble:
    """Only the writer's thread calls this. It is made anew when the process has loaded or read something more."""

    def __init__(self, project: Project, settings: dict[str, Any], variables: dict[str, bool], state: Globals) -> None:
        self.start_up: list[Entry] = []
        self._project, self._settings, self._variables, self._state = project, settings, variables, state
        self._began = time.time()
        self._version: tuple[int, int] | None = None
        self._git: checkout.GitState | None = None
        self._sources: dict[str, Event | None] = {}
        self._first_files = (
            self._own_files()
        )  # a script loses its `__file__` as it ends, perhaps before the first write
        self._events: list[Event] = []
        self._text, self._prepared = b"", Prepared([])
        self._commands: tuple[list[str], list[str]] = [], []
        self._credentials = Credentials({})

    def credentials(self) -> Credentials:
        """A filter that knows the process's credentials. Ask for it before the events."""
        if (version := (len(own_modules(self._project)), len(self._variables) + len(templates_read))) != self._version:
            self._git = checkout.git_state(Path(self._project.root)) if self._version is None else self._git
            self._make()
            self._version = version  # only now, so that no run is written with a filter that was left half made
        return self._credentials.twin()

    def without(self, secrets: list[bytes], credentials: Credentials) -> Prepared:
        """A request can show that a value which the process holds is a credential."""
        if any(secret in self._text for secret in secrets):
            return Prepared(self.scrubbed(event, credentials) for event in self._events)
        return self._prepared

    def header(self, header: Event, credentials: Credentials) -> Event:
        command, argv = self._commands
        return self.scrubbed(header | {"command": command, "entry": header["entry"] | {"argv": argv}}, credentials)

    @staticmethod
    def scrubbed(event: Event, credentials: Credentials) -> Event:
        fields = {name: value for name, value in event.items() if name != "body"}
        clean: Event = json.loads(credentials.scrub(encode_json(fields).encode()))
        return clean | ({"body": credentials.scrub(event["body"])} if "body" in event else {})

    def _make(self) -> None:
        settings, names = self._settings, [os.fsdecode(name) for name in list(os.environ._data)]  # type: ignore[attr-defined]
        known = {name: peek(name) or "" for name in names} | flag_values(command_line())
        credentials = self._credentials = Credentials(known, settings["secrets"], settings["not_secrets"])
        self._commands = credentials.command(command_line()), credentials.command(sys.argv)
        sources = list(self._source_events())
        code = "\n".join(self._code())
        own: list[Entry] = [("add", (event,), {}) for event in (*self._conditions(), *sources)]
        for name, in_passing in (self._likely_variables(names, code) | dict(self._variables)).items():
            own.append(("reading", ("env.listed" if in_passing else "env", name, None, None, peek(name)), {}))
        early = [*self.start_up, *self._likely_files(code), *self._state.baseline(code)]
        _scrub(early, credentials)  # to learn from, since a credential in one part may stand unmarked in the other
        events = _scrub(own, credentials)
        for event in _scrub(early, credentials):
            body = {"body": event.pop("body")} if "body" in event else {}
            events.append({"type": "start-up", "event": event, **body})
        self._events, self._prepared = events, Prepared(events)
        self._text = b"\n".join(event.get("body", b"") + encode_json(event | {"body": 0}).encode() for event in events)

    def _conditions(self) -> Iterator[Event]:
        root, git, seed = Path(self._project.root), self._git, peek("PYTHONHASHSEED") or ""
        known = {"git": git and git.facts, "lock": checkout.lock_file(root), "image": checkout.container_image()}
        paths = [self._project.portable(entry or ".") for entry in sys.path if "-packages" not in entry]
        yield (
            {"type": "conditions", "settings": self._settings, "host_prefix": sys.prefix}
            | conditions.of_interpreter(self._project)
            | {"python_path": [path for path in dict.fromkeys(paths) if not path.startswith(("/", "~"))]}
            | ({"hash_seed": seed} if seed.isdecimal() else {"hash_seed": "0", "unpinned_hash_seed": True})
            | {name: value for name, value in known.items() if value}
        )
        if git and git.patch:
            yield {"type": "patch", "body": git.patch}

    def _source_events(self) -> Iterator[Event]:
        in_git = set(self._git.unchanged_sources if self._git else ())
        for file in [*self._first_files, *self._own_files()]:
            if file not in self._sources:
                self._sources[file] = conditions.source_event(self._project, file, in_git)
        return (dict(event) for event in self._sources.values() if event)

    def _own_files(self) -> list[str]:
        return [file for _, held in own_modules(self._project) if (file := held.get("__file__", "")).endswith(".py")]

    def _code(self) -> Iterator[str]:
        for file in self._sources:
            with suppress(OSError):
                yield Path(file).read_text(errors="replace")

    @staticmethod
    def _likely_variables(names: list[str], code: str) -> dict[str, bool]:
        """What was read before the seams were in: those that the code names, or that begin like a loaded package."""
        words = set(re.findall(r"\w+", code.lower()))
        packages = {name.partition(".")[0] for name in list(sys.modules)} - sys.stdlib_module_names
        packages |= {prefix for package, prefix in _PREFIXES.items() if package in packages}
        quoted = dict.fromkeys(re.findall(r"""(?:environ\W|environ\.get\(|getenv\()\s*["'](\w+)["']""", code), False)
        likely = {}
        for name in names:
            prefix, _, rest = name.lower().partition("_")
            if name.lower() in words or (f"{prefix}_" in words and rest in words) or prefix in packages:
                likely[name] = "://" not in (peek(name) or "")
        return {name: wary for name, wary in (likely | quoted).items() if not is_of_the_machine(name)}

    def _likely_files(self, code: str) -> Iterator[Entry]:
        """Likewise the prompts and settings that the code names or a run has read, if the process is younger."""
        folders = dict.fromkeys([os.getcwd(), self._project.root, *map(os.path.dirname, self._sources)])
        folders |= dict.fromkeys(os.path.join(folder, "prompts") for folder in list(folders))
        named = [name for name in _FILE_NAME.findall(code) if not _DATA_FILE.fullmatch(name)]
        names = dict.fromkeys([*named, *[".env"] * ("dotenv" in sys.modules)])
        paths = dict.fromkeys(os.path.normpath(os.path.join(folder, name)) for name in names for folder in folders)
        for path in [path for path in paths if os.path.isfile(path)][:_MAX_FILES] + [
            path for path in list(templates_read) if path not in paths
        ]:
            with suppress(OSError):
                name, status = self._project.portable(path), os.stat(path)
                if status.st_size <= _MAX_FILE and status.st_mtime <= self._began and not name.startswith(("/", "~")):
                    content = Path(path).read_bytes()
                    yield "reading", ("file.stat", name, None, None, {"is": encode_status(status)}), {}
                    yield "reading", ("file", name, None, None, {"size": len(content)}), {"body": content}


def _scrub(entries: list[Entry], credentials: Credentials) -> list[Event]:
    gathered = _Gathered()
    journal = Journal("", gathered, credentials, on_fault=_raise)  # type: ignore[arg-type]
    journal.writes_each_step = journal.purges = False
    for method, args, kwargs in entries:
        getattr(journal, method)(*(dict(each) if type(each) is dict else each for each in args), **kwargs)
    journal.flush(final=True)
    return gathered.events


def _raise(error: BaseException) -> None:
    raise error
