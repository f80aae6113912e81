"""`unspool upload`: sending what waits in the spool."""

from __future__ import annotations

from time import monotonic, sleep

import click

from unspool.cli import output
from unspool.cli.plans import say_reasons
from unspool.cli.progress import progress
from unspool.model.errors import UnspoolError
from unspool.model.words import counted
from unspool.store.folder import Store
from unspool.store.remote.outbox import Outbox
from unspool.store.remote.uploader import pauses


@click.command()
@click.option("--wait", type=click.IntRange(0), default=0, metavar="SECONDS", help="Keep trying for this long.")
@click.option("--retry", is_flag=True, help="Send the runs that the server has refused, too.")
@output.json_option
def command(wait: int, retry: bool, as_json: bool) -> int:
    """Send the runs that wait in this machine's spool to the team server. Recorders do so by themselves.

    Exits 1 if a run still waits, or was refused.

    \b
    Examples:
      unspool upload
      unspool upload --wait 120     # before a container or a CI job ends
    """
    if not (store := Store()).archive:
        raise UnspoolError(
            f"the store {store.path} is a folder, so nothing waits; set UNSPOOL_STORE to the server's address,"
            " or send a folder's runs with `unspool copy`"
        )
    outbox, sent, backoff, deadline = Outbox(store), list[str](), pauses(), monotonic() + wait
    if retry:
        outbox.retry_refused()
    with progress(f"sending runs to {store.location}"):
        while True:
            sent += (done := outbox.send()).sent
            if not (waiting := outbox.waiting()) or done.is_denied or monotonic() >= deadline:
                break
            backoff = pauses() if done.sent else backoff
            sleep(max(min(next(backoff), deadline - monotonic()), 0))
    refused, trouble = outbox.refused(), done.trouble and str(done.trouble)
    if as_json:
        places = {"store": store.location, "spool": str(store.path)}
        output.print_json(places | {"sent": sent, "waiting": waiting, "refused": refused, "trouble": trouble})
    else:
        output.say(f"sent {counted(len(sent), 'run')} to {store.location}")
        if waiting:
            cause = trouble or "another process is sending or writing them; add --wait 60"
            output.say(f"left {counted(len(waiting), 'run')} in {store.path}: {cause}")
        say_reasons("refused", refused)
        if refused:
            output.say(f"those stay in {store.path / 'runs'}; send them again with --retry, or `unspool delete` them")
    return 1 if waiting or refused else 0
