"""`unspool record`."""

from __future__ import annotations

import os

import click

from unspool.cli import options
from unspool.cli.output import say
from unspool.experiments.record import record
from unspool.experiments.supervisor import end_by_signal
from unspool.model.errors import UnspoolError
from unspool.model.words import counted
from unspool.store.keys.policy import SCOPE_VARIABLE

tag_option = click.option(
    "--tag", "tags", multiple=True, metavar="KEY=VALUE", help="A tag for the run; may be repeated."
)
upstream_option = click.option(
    "--upstream", "upstreams", multiple=True, metavar="NAME=URL", help="A server that the proxy offers under /NAME."
)


def tags_from(words: tuple[str, ...]) -> dict[str, str]:
    for tag in words:
        if not tag.partition("=")[0] or "=" not in tag:
            raise UnspoolError(f"{tag!r} is not a tag; write it as KEY=VALUE")
    return dict(tag.split("=", 1) for tag in words)


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--name", metavar="NAME", help="A name to find the run by.")
@tag_option
@click.option("--scope", metavar="NAME", help="The encryption scope whose keys are to protect the run.")
@click.option("--proxy", is_flag=True, help="Record a program in any language, by its requests alone.")
@upstream_option
@click.option("--service", is_flag=True, help="Record each call of a service's entry points as a run, not the process.")
@click.argument("program", nargs=-1, type=click.UNPROCESSED, metavar="-- CMD...")
def command(
    name: str | None,
    tags: tuple[str, ...],
    scope: str | None,
    proxy: bool,
    service: bool,
    upstreams: tuple[str, ...],
    program: tuple[str, ...],
) -> int:
    """Run a Python program, unchanged, and record it. Exits as the program did.

    \b
    Examples:
      unspool record -- python agent.py
      unspool record --name refund-bug --tag env=prod -- python -m shop.agent
      unspool record --proxy -- node agent.js
      unspool record --service -- uvicorn shop.app:app
    """
    if upstreams and not proxy:
        raise UnspoolError("--upstream is for the proxy; add --proxy, or leave it out")
    if scope and (service or proxy):
        os.environ[SCOPE_VARIABLE] = scope
    if service:
        if proxy or tags or name is not None:
            given = "--proxy" if proxy else "--tag" if tags else "--name"
            raise UnspoolError(f"{given} is for a single run, and --service makes many; leave one of them out")
        from unspool.service.launch import record_service

        return _ending_as(record_service(program))
    if proxy:
        from unspool.proxy.recording import record_through_proxy

        chosen = options.pairs(upstreams, "URL", "https://api.example.com/v1")
        done = record_through_proxy(program, name=name, tags=tags_from(tags), upstreams=chosen)
        if not done.step_count:
            say(
                "no request came through the proxy; have the program take its base URL from OPENAI_BASE_URL or the like"
            )
    else:
        done = record(program, name=name, tags=tags_from(tags), scope=scope)
    for what in done.not_captured:
        say(f"not captured: {what}")
    say(f"recorded {counted(done.step_count, 'step')} ({done.status}); replay the run with `unspool replay {done.id}`")
    return _ending_as(done.exit_status)


def _ending_as(status: int) -> int:
    if status < 0:
        end_by_signal(-status)
    return status
