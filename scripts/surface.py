"""List what users can write programs against: names, arguments, fields, commands, options, settings and routes.

`python scripts/surface.py` adds what is new to tests/surface.txt. It never takes a line out: a release keeps them all.
"""

import dataclasses
import inspect
import tempfile
import typing
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import click
from fastapi.routing import iter_route_contexts

import unspool
from unspool.archives.backend import open_backend
from unspool.cli import group
from unspool.experiments.forks.options import ForkOptions, RunOptions
from unspool.experiments.root_cause.spending import ExperimentOptions
from unspool.server.app import create_app
from unspool.server.jobs.board import Board
from unspool.server.team.app import Options, create_team_app
from unspool.server.team.views import Views
from unspool.store.folder import Store
from unspool.store.settings import Settings

KEPT = Path(__file__).parents[1] / "tests" / "surface.txt"
_OPTION_TABLES = {f"Unpack[{each.__name__}]": each for each in (RunOptions, ForkOptions, ExperimentOptions)}


def surface() -> set[str]:
    settings = (f"setting {each.name}" for each in dataclasses.fields(Settings))
    return {*settings, *_python(), *_commands(group, click.Context(group), "unspool"), *_routes()}


def _python() -> Iterator[str]:
    for name, value in public().items():
        yield f"python {name}"
        if not (dataclasses.is_dataclass(value) or is_an_error(value) or name == "CurrentRun"):
            for place, each in enumerate(arguments(value)):
                yield f"python {name}({f'{place}: ' * (each.kind < each.KEYWORD_ONLY)}{each.name})"
        yield from (f"python {name}.{each}" for each in members(value))


def public() -> dict[str, object]:
    """The names in `__all__`, and the classes of what their fields hold, which programs read just the same."""
    found = {name: getattr(unspool, name) for name in unspool.__all__}
    for value in (waiting := list(found.values())):
        for inner in _held(list(typing.get_type_hints(value).values())) if dataclasses.is_dataclass(value) else ():
            if found.setdefault(inner.__name__, inner) is not inner:
                raise TypeError(f"two public classes are named {inner.__name__}")
            waiting += [inner] * (inner not in waiting)
    return found


def _held(hints: typing.Sequence[object]) -> Iterator[type]:
    for hint in hints:
        yield from [hint] if dataclasses.is_dataclass(hint) else _held(typing.get_args(hint))


def is_an_error(value: object) -> bool:
    return inspect.isclass(value) and issubclass(value, Exception)


def members(value: object) -> list[str]:
    if not inspect.isclass(value) or is_an_error(value):
        return []
    fields = [each.name for each in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
    return [each for each in dict.fromkeys((*fields, *dir(value))) if not each.startswith("_")]


def arguments(function: object) -> Iterator[inspect.Parameter]:
    """With each keyword that `**options: Unpack[…]` stands for."""
    function = partial(function.__init__, None) if inspect.isclass(function) else function
    for each in inspect.signature(function).parameters.values():
        if each.kind is each.VAR_KEYWORD and str(each.annotation).startswith("Unpack["):
            table = _OPTION_TABLES[each.annotation]
            yield from (inspect.Parameter(name, each.KEYWORD_ONLY) for name in table.__annotations__)
        else:
            yield each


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
