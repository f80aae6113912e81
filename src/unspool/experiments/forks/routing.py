"""The routes of a fork's tools and hosts, from the settings and the options, and the sandboxes that they name."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from unspool.engine.forks.policy import chosen_for, chosen_for_host, host_of
from unspool.experiments.forks.edits import check_url
from unspool.experiments.forks.keys import Headers
from unspool.experiments.forks.options import RunOptions
from unspool.experiments.forks.tool_schemas import recorded_schemas
from unspool.experiments.program import Program
from unspool.model.errors import UnspoolError
from unspool.model.run import Recording
from unspool.store.placeholders import has_placeholder
from unspool.store.secret_rules import Secrecy, secrecy
from unspool.store.settings import HOST_ROUTES, ROUTES, suggest

_KEY_COMMAND_PATIENCE = 120  # seconds; a password manager may ask for a touch


@dataclass(frozen=True)
class Sandbox:
    url: str | None
    function: str | None
    key: str | None = field(repr=False)

    def address(self, url: str, key: str | None) -> str:
        """The request's path and query at the sandbox, with `key` for any credential in them."""
        place = urlsplit(url)
        pairs = parse_qsl(place.query, keep_blank_values=True)
        clean = [(name, key if _is_secret(name, value) else value) for name, value in pairs]
        query = place.query if clean == pairs else urlencode([pair for pair in clean if pair[1] is not None])
        base = urlsplit(self.url or "")
        query = "&".join(filter(None, (base.query, query)))
        return base._replace(path=base.path.rstrip("/") + place.path, query=query).geturl()

    def headers(self, headers: Headers, key: str | None) -> Headers:
        """No credential of production's gets to a sandbox."""
        kept = [[name, value] for name, value in headers if not _is_secret(name, value) and name.lower() != "cookie"]
        secret = [[name, value] for name, value in headers if _is_secret(name, value) and name.lower() != "cookie"]
        secret = secret or [["Authorization", "Bearer ."]]
        return kept + [[name, " ".join([*value.split()[:-1][:1], key])] for name, value in secret if key]


@dataclass(frozen=True)
class Routing:
    tools: dict[str, str]
    hosts: dict[str, str]
    sandboxes: dict[str, Sandbox]

    @property
    def live_tools(self) -> list[str]:
        return [name for name, route in self.tools.items() if route == "live"]

    def of_tool(self, name: str) -> str | None:
        return self.tools.get(chosen_for([name], self.tools) or "")

    def of_url(self, url: str) -> str | None:
        return self.hosts.get(chosen_for_host(url, self.hosts) or "")


def plan_routes(program: Program, run: Recording, options: RunOptions, *, configured: bool) -> Routing:
    """The routes in the settings are for experiments, so a resumed run is not `configured` by them."""
    settings: dict[str, Any] = program.settings if configured else program.settings | {"routes": {}, "hosts": {}}
    chosen = dict(options.get("routes", {}))
    names = tool_names(run)
    if not program.edited:  # else today's code may have new ones
        for name in chosen:
            if not any(name == known or fnmatchcase(known, name) for known in names):
                way_out = suggest(name, sorted(names)) if names else "leave it out"
                raise UnspoolError(f"the run has no tool or command {name!r}; {way_out}")
    # A setting for a tool that this run never meets must not cost it the kernel's seal, or ask for a sandbox's key.
    usual = {
        name: route
        for name, route in settings["routes"].items()
        if program.edited or any(fnmatchcase(known, name) for known in names)
    }
    hosts = {_host(name): route for name, route in (settings["hosts"] | dict(options.get("hosts", {}))).items()}
    routing = Routing({}, {}, {})
    for given, into, known in ((usual | chosen, routing.tools, ROUTES), (hosts, routing.hosts, HOST_ROUTES)):
        for name, written in given.items():
            route, _, place = str(written).partition(":")
            if route not in known or (place and route != "sandbox"):
                raise UnspoolError(f"{written!r} is no route for {name}; {suggest(route, known)}")
            into[name] = route
            if route == "sandbox":
                routing.sandboxes[name] = _sandbox(name, place, settings["sandboxes"].get(name, {}), program.project)
                if into is routing.hosts and not routing.sandboxes[name].url:
                    raise UnspoolError(f"the sandbox of the host {name} is a function; give it a `url`")
    return routing


def tool_names(run: Recording) -> set[str]:
    called = {step.name for step in run.steps.values() if step.kind not in ("model", "http", "human")}
    return called | recorded_schemas(run).keys()


def _host(name: str) -> str:
    return host_of(name) if "://" in name else name.lower()


def _sandbox(name: str, place: str, configured: Mapping[str, str], project: Path) -> Sandbox:
    url, function = configured.get("url"), configured.get("function")
    if place:
        url, function = (place, None) if "://" in place else (None, place)
    if url:
        check_url(url)
    elif not function:
        raise UnspoolError(
            f"{name} has no sandbox; write {name}=sandbox:URL or {name}=sandbox:module:function,"
            " or add it to the `sandboxes` setting"
        )
    elif not re.fullmatch(r"[\w.]+:[\w.]+", function):
        raise UnspoolError(f"{function!r} names no function for the sandbox of {name}; write it as module:function")
    return Sandbox(url, function, _key(name, configured, project))


def _key(name: str, configured: Mapping[str, str], project: Path) -> str | None:
    if variable := configured.get("key_env"):
        if not os.environ.get(variable):
            raise UnspoolError(f"the sandbox of {name} needs the key {variable}, which is not set; set it")
        return os.environ[variable]
    if not (command := configured.get("key_command")):
        return None
    try:
        done = subprocess.run(command, shell=True, cwd=project, stdout=subprocess.PIPE, timeout=_KEY_COMMAND_PATIENCE)
    except subprocess.TimeoutExpired:
        raise UnspoolError(f"the key_command of the sandbox {name} did not end; try it by itself") from None
    if done.returncode or not done.stdout.strip():
        how = f"exited {done.returncode}" if done.returncode else "printed nothing"
        raise UnspoolError(f"the key_command of the sandbox {name} {how}; try it by itself")
    return os.fsdecode(done.stdout).strip()


def _is_secret(name: str, value: str) -> bool:
    return secrecy(name.lower()) >= Secrecy.LIKELY or has_placeholder(value.encode(errors="replace"))
