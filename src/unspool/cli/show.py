"""`unspool show`: a run's timeline, one step in full, a step's bytes or logprobs, the readings or the decisions."""

from __future__ import annotations

import sys
from base64 import b64encode

import click

from unspool import api
from unspool.analysis.logprobs import tokens_of
from unspool.analysis.views import StepDetail
from unspool.cli import options, output
from unspool.formats.wire import header_pairs
from unspool.model.errors import UnspoolError


@click.command()
@click.argument("run")
@click.option("--step", "index", metavar="N", help="One step in full, such as 12, or 12.1 for a step inside it.")
@click.option("--raw", is_flag=True, help="With --step: the bytes that were sent and received.")
@click.option("--body", type=click.Choice(["sent", "received"]), help="With --step: that body's bytes alone.")
@click.option("--logprobs", is_flag=True, help="With --step: each token's probability and its alternatives.")
@click.option("--readings", is_flag=True, help="What the program read of the clock, randomness, environment and files.")
@click.option("--decisions", is_flag=True, help="Each reasoning text, plan, choice and verdict, and what followed.")
@options.redact_option
@output.json_option
def command(
    run: str,
    index: str | None,
    raw: bool,
    body: str | None,
    logprobs: bool,
    readings: bool,
    decisions: bool,
    redact: bool,
    as_json: bool,
) -> None:
    """Show RUN's timeline, or one step in full.

    \b
    Examples:
      unspool show latest
      unspool show latest --decisions
      unspool show latest --step 3
      unspool show latest --redact
      unspool show latest --step 3 --body sent > request.json
    """
    if index is None and (raw or body):
        raise UnspoolError(f"{'--raw' if raw else '--body'} shows one step's bytes; add --step N")
    if index is None and logprobs:
        raise UnspoolError("--logprobs shows the tokens of one model call; add --step N")
    if logprobs and (raw or body):
        raise UnspoolError(f"--logprobs and {'--raw' if raw else '--body'} are two views of a step; give one of them")
    if index is not None and (readings or decisions):
        raise UnspoolError(
            f"{'--readings' if readings else '--decisions'} lists those of the whole run; leave out --step"
        )
    if index is None:
        _show_run(run, readings, decisions, as_json, redact=redact)
    elif logprobs:
        _show_logprobs(run, index, as_json, redact=redact)
    else:
        _show_step(run, index, raw, body, as_json, redact=redact)


def _show_run(run: str, readings: bool, decisions: bool, as_json: bool, *, redact: bool) -> None:
    if as_json:
        shown = api.load(run, redact=redact).to_json() | (
            {"readings": api.readings(run, redact=redact)} if readings else {}
        )
        output.print_json(
            shown | ({"decisions": [each.to_json() for each in api.decisions(run, redact=redact)]} if decisions else {})
        )
        return
    from unspool.cli import timeline  # rich is slow to load
    from unspool.cli.decisions import print_decisions

    if readings:
        timeline.print_readings(api.readings(run, redact=redact))
    if decisions:
        print_decisions(api.decisions(run, redact=redact))
    if not (readings or decisions):
        timeline.print_run(loaded := api.load(run, redact=redact))
        if loaded.redacted and not redact:
            output.say("this run is a redacted copy: the personal data that was found in it has pseudonyms")


def _show_logprobs(run: str, index: str, as_json: bool, *, redact: bool) -> None:
    known, step = api.step_in_run(run, index, redact=redact)
    tokens = tokens_of(step)
    if as_json:
        output.print_json({**known, "steps": [step.to_json() | {"tokens": [each.to_json() for each in tokens]}]})
    else:
        from unspool.cli.step_logprobs import print_tokens

        print_tokens(tokens)


def _show_step(run: str, index: str, raw: bool, body: str | None, as_json: bool, *, redact: bool) -> None:
    known, step = api.step_in_run(run, index, redact=redact)
    bodies = {"sent": step.sent, "received": step.received}
    if as_json:
        chosen = {name: b64encode(data).decode() for name, data in bodies.items() if name == body or (raw and not body)}
        output.print_json({**known, "steps": [step.to_json() | chosen]})
    elif raw or body:
        if "wire" in step.lacks:
            output.say("these bytes were rebuilt on import; the source does not hold those that were sent")
        data = bodies[body] if body else _exchange(step)
        # A file or pipe gets the very bytes. A terminal would act on some of them.
        click.echo(output.inert(data.decode(errors="backslashreplace")) if sys.stdout.isatty() else data, nl=False)
    else:
        from unspool.cli.step import print_step

        print_step(str(known["id"]), step)


def _exchange(step: StepDetail) -> bytes:
    """Both bodies, each under its HTTP head if it has one."""
    request, response = step.request, step.response
    sections = [step.sent, step.received]
    if "method" in request:
        sections = [_head([request["method"], request.get("url")], request.get("headers")), step.sent]
        if "status" in response:
            first = [response.get(key) for key in ("version", "status", "reason")]
            sections += [_head(first, response.get("headers")), step.received]
    return b"\n\n".join(filter(None, sections)) + b"\n"


def _head(first: list[object], headers: object) -> bytes:
    lines = [" ".join(str(word) for word in first if word), *map(": ".join, header_pairs(headers))]
    return "\n".join(lines).encode(errors="backslashreplace")
