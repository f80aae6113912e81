"""`unspool serve`: the web debugger and the API for a team."""

from __future__ import annotations

import logging
from pathlib import Path

import click

from unspool.archives.backend import open_backend
from unspool.archives.tokens import span_of
from unspool.cli import output
from unspool.cli.waiting import until_stopped
from unspool.model.errors import UnspoolError


@click.command()
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="By default, only this machine can connect.")
@click.option("--port", type=click.IntRange(0, 65535), default=8470, metavar="P", help="By default 8470.")
@click.option("--tls-cert", type=Path, metavar="FILE", help="Serve HTTPS with this certificate chain.")
@click.option("--tls-key", type=Path, metavar="FILE", help="Its private key, if that is in a file of its own.")
@click.option(
    "--rate", type=click.FloatRange(0.1), default=500, metavar="N", help="Requests a second for each token (500)."
)
@click.option("--max-upload-mb", type=click.IntRange(1), default=256, metavar="N", help="The largest run file (256).")
@click.option("--prune-every", default="1h", metavar="TIME", help="How often the retention rules are applied (1h).")
@click.option(
    "--trace-quiet", default="1min", metavar="TIME", help="An OTLP trace is whole after this long with no span (1min)."
)
def command(
    host: str,
    port: int,
    tls_cert: Path | None,
    tls_key: Path | None,
    rate: float,
    max_upload_mb: int,
    prune_every: str,
    trace_quiet: str,
) -> None:
    """Serve the store to a team: the web debugger, and the API that recorders and commands use. It runs no run's code.

    The store is a folder, or a postgresql:// address with a bucket in UNSPOOL_OBJECTS.

    \b
    Examples:
      unspool tokens create ops --role admin
      unspool serve
      unspool serve --host 0.0.0.0 --tls-cert chain.pem --tls-key key.pem
    """
    from unspool.server.team.app import Options, serving_team  # FastAPI is slow to load

    if tls_key and not tls_cert:
        raise UnspoolError("--tls-key is a certificate's; add --tls-cert")
    options = Options(
        host=host,
        port=port,
        certificate=tls_cert,
        certificate_key=tls_key,
        rate=rate,
        max_upload=max_upload_mb << 20,
        prune_every=span_of(prune_every).total_seconds(),
        trace_quiet=span_of(trace_quiet).total_seconds(),
    )
    logging.basicConfig(format="%(asctime)s unspool: %(message)s")
    logging.getLogger("unspool").setLevel(logging.INFO)
    with open_backend() as backend, serving_team(backend, options) as address, until_stopped():
        click.echo(address)
        output.say(f"serving {backend.location}; Ctrl-C ends it")
        if not any(grant.is_valid for grant in backend.grants()):
            output.say("there is no token yet; make one with `unspool tokens create NAME --role admin`")
