"""`unspool verify`: whether a run or an audit packet is as it was written."""

from __future__ import annotations

import sys

import click

from unspool.analysis.views import Verification
from unspool.cli import output
from unspool.cli.progress import progress
from unspool.experiments.audit import verifying
from unspool.model.words import counted

_MOST_FINDINGS = 20


@click.command()
@click.argument("run", metavar="RUN|PACKET")
@click.option("--key", "keys", multiple=True, metavar="PUB", help="A public key that must have signed it. Repeatable.")
@output.json_option
def command(run: str, keys: tuple[str, ...], as_json: bool) -> None:
    """Check a run's hash chain, seal, index and every stored body, or every byte of an audit packet.

    Exits 0 if it is intact, and 1 if it is damaged, changed or cut off, or if no --key given has signed it.

    \b
    Examples:
      unspool verify latest
      unspool verify latest --key recorder.pub.pem
      unspool verify refund.audit.zip --key audit.pub.pem
    """
    with progress(f"verifying {run}"):
        found = verifying.verify(run, key=keys or None)
    if as_json:
        output.print_json(found.to_json())
        sys.exit(0 if found.intact else 1)
    if found.intact:
        output.say(_all_is_well(found))
    for finding in found.findings[:_MOST_FINDINGS]:
        output.say(str(finding["text"]))
    if more := found.findings[_MOST_FINDINGS:]:
        output.say(f"and {counted(len(more), 'more finding')}; --json lists them all")
    for note in found.notes:
        output.say(f"note: {note}")
    sys.exit(0 if found.intact else 1)


def _all_is_well(found: Verification) -> str:
    signed = f", and {found.signer} signed it at {found.signed_at} with a key that you gave" if found.signed else ""
    if found.packet:
        return f"the packet of run {found.id} is intact{signed}"
    if found.sealed:
        remark = ", though its recording is incomplete" if found.status == "incomplete" else ""
        return f"run {found.id} is intact and sealed{remark}{signed}; its digest is {found.digest}"
    if found.status == "running":
        return f"run {found.id} is intact so far, and is still being recorded"
    return f"run {found.id} is intact as far as it goes{signed}, but incomplete: it has no seal, so it was cut short"
