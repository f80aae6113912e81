"""`unspool ui`: the web debugger."""

from __future__ import annotations

import os
import sys
import threading
import webbrowser

import click

from unspool.cli import output
from unspool.cli.waiting import until_stopped
from unspool.store.folder import Store


@click.command()
@click.argument("run", required=False)
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="P", help="By default, any free port.")
@click.option("--no-browser", is_flag=True, help="Only print the link.")
@click.option("--redact", is_flag=True, help="Start with redaction on, and log each run that is seen with it off.")
def command(run: str | None, port: int, no_browser: bool, redact: bool) -> None:
    """Serve the web debugger on this machine, and print its link. Ctrl-C ends it.

    Whoever has the link can read every run in the store, and run code as you.

    \b
    Examples:
      unspool ui
      unspool ui refund-bug --port 8765 --no-browser
    """
    from unspool.server.local import serving  # FastAPI is slow to load

    store = Store()
    with serving(store, port, run, redact=redact) as site, until_stopped():
        click.echo(site.link(site.run_id))
        output.say(f"serving the runs in {store.location}; Ctrl-C ends it")
        if not no_browser and _has_a_screen():
            threading.Thread(target=webbrowser.open, args=(site.ticket(site.run_id),), daemon=True).start()


def _has_a_screen() -> bool:
    """Without one, `webbrowser` would start a text browser in this terminal."""
    return sys.platform == "darwin" or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))
