"""`unspool audit`: a signed packet for somebody who must be able to rely on a run."""

from __future__ import annotations

import click

from unspool.cli import options, output
from unspool.cli.progress import progress
from unspool.exchange.audit.api import audit


@click.command()
@click.argument("run")
@options.program_argument
@click.option("-o", "--output", "file", metavar="FILE", help="The zip to write. By default, ID.audit.zip.")
@click.option("--key", metavar="FILE", help="The private signing key, in the place of the configured one.")
@click.option("--redact", is_flag=True, help="Put pseudonyms in the place of personal data.")
@click.option("--no-replay", is_flag=True, help='Run no code; the report says "not replayed".')
@options.yes_option
@output.json_option
def command(
    run: str,
    program: tuple[str, ...],
    file: str | None,
    key: str | None,
    redact: bool,
    no_replay: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Replay RUN with its recorded code, and write a signed packet: the run, and a report of who did what and why.

    Exits 0 once the packet is written, whatever the replay's verdict.

    \b
    Examples:
      unspool audit refund-bug --key audit.pem -o refund.audit.zip
      unspool verify refund.audit.zip --key audit.pub.pem
    """
    with progress(f"making the packet of {run}"):
        done = audit(
            run,
            file,
            key=key,
            redact=redact,
            replay=not no_replay,
            command=program,
            trusted=lambda shown: yes or options.ask_to_trust(shown),
        )
    if as_json:
        output.print_json(done.to_json())
        return
    weight = f" ({output.size(done.path.stat().st_size)})" if done.path.is_file() else ""
    output.say(f"wrote the packet of run {done.id} to {file or done.path.name}{weight}, signed by the key {done.key}")
    output.say(f"its replay verdict is {done.replay}: {done.replay_summary}")
    for note in done.notes:
        output.say(f"note: {note}")
