"""`unspool proxy`."""

from __future__ import annotations

import math
import signal

import click

from unspool.cli import options
from unspool.cli.output import print_json, say
from unspool.cli.record import tag_option, tags_from, upstream_option
from unspool.experiments.record import Recorded
from unspool.model.errors import UnspoolError
from unspool.model.words import counted
from unspool.proxy.standing import Standing
from unspool.proxy.upstreams import variable_for


@click.command()
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8477, metavar="P", help="By default 8477; 0 takes any free one."
)
@upstream_option
@click.option("--idle", type=float, default=60, show_default=True, metavar="SECONDS", help="The pause that ends a run.")
@tag_option
@click.option("--json", "as_json", is_flag=True, help="Print the address and the variables for clients as JSON.")
def command(port: int, upstreams: tuple[str, ...], idle: float, tags: tuple[str, ...], as_json: bool) -> None:
    """Record the requests of clients in any language, until it is stopped. It listens on 127.0.0.1 only.

    Requests with the same `Unspool-Run: NAME` header, or under /run/NAME/, are one run of that name. Those with
    neither are one run too. A run ends when it has been idle, or when the proxy stops.

    \b
    Examples:
      unspool proxy
      OPENAI_BASE_URL=http://127.0.0.1:8477/run/refund-bug/openai node agent.js
      unspool replay refund-bug -- node agent.js
    """
    if not 0 < idle < math.inf:
        raise UnspoolError(f"--idle cannot be {idle:g}; give a number of seconds above 0")
    chosen = options.pairs(upstreams, "URL", "https://api.example.com/v1")
    standing = Standing(port, chosen, tags_from(tags), idle, recorded=_announce, warn=say)
    stops: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, lambda got, _: stops.append(got))
    proxy = standing.proxy
    variables = {variable_for(name): f"{proxy.url}/{name}" for name in proxy.upstreams}
    say(f"listening on {proxy.url} for {', '.join(proxy.upstreams)}; stop it with Ctrl-C")
    if as_json:
        print_json({"url": proxy.url, "variables": variables})
    else:
        click.echo("\n".join(f"export {name}={value}" for name, value in variables.items()))
    standing.serve(lambda: bool(stops))


def _announce(done: Recorded) -> None:
    for what in done.not_captured:
        say(f"not captured: {what}")
    steps = counted(done.step_count, "step")
    say(f"recorded {steps} ({done.status}); replay the run with `unspool replay {done.id} -- CMD`")
