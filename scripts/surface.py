"""List what users can write programs against: names, arguments, fields, commands, options and routes.

`python scripts/surface.py` adds what is new to tests/surface.txt. It never takes a line out: a release keeps them all.
"""

import dataclasses
import inspect
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click
from fastapi.routing import iter_route_contexts

import unspool
from unspool.archives.backend import open_backend
from unspool.cli import group
from unspool.server.app import create_app
from unspool.server.jobs.board import Board
from unspool.server.team.app import Options, create_team_app
from unspool.server.team.views import Views
from unspool.store.folder import Store

KEPT = Path(__file__).parents[1] / "tests" / "surface.txt"


def surface() -> set[str]:
    return {*_python(), *_commands(group, click.Context(group), "unspool"), *_routes()}


def _python() -> Iterator[str]:
    for name in unspool.__all__:
        yield f"python {name}"
        if not inspect.isclass(value := getattr(unspool, name)):
            yield from (f"python {name}({each})" for each in _arguments(value))
        elif not issubclass(value, Exception):
            fields = [each.name for each in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
            yield from (f"python {name}.{each}" for each in (*fields, *dir(value)) if not each.startswith("_"))


def _arguments(function: object) -> Iterator[str]:
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        yield f"{place}: " * (each.kind < each.KEYWORD_ONLY) + each.name


def _commands(command: click.Command, context: click.Context, path: str) -> Iterator[str]:
    yield path
    yield from (f"{path} {flag}" for each in command.params for flag in each.opts if flag.startswith("-"))
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from _commands(command.get_command(context, name), context, f"{path} {name}")


def _routes() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder, open_backend(folder) as backend:
        apps = {
            "ui": create_app(None, None, Board(Store(folder))),
            "serve": create_team_app(Views(backend, Path(folder)), Options()),
        }
        for name, app in apps.items():
            for route in iter_route_contexts(app.routes):
                if route.path.startswith(("/api/", "/v1/", "/healthz", "/metrics")):
                    yield from (f"{name} {method} {route.path}" for method in route.methods - {"HEAD"})


if __name__ == "__main__":
    KEPT.write_text("".join(f"{line}\n" for line in sorted(surface() | set(KEPT.read_text().splitlines()))))
