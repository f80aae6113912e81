"""The runs inside a packet: writing `run.spool` with its outline, and saying what has become of it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256
from itertools import groupby
from typing import Any

from unspool.experiments.audit import outline
from unspool.experiments.audit.findings import Finding, Tally
from unspool.experiments.audit.in_memory import inflates_within, memory_file, opened
from unspool.experiments.audit.outline import Outline
from unspool.experiments.audit.packet import ORIGINAL, RUN
from unspool.experiments.audit.signed_runs import Keys, is_genuine
from unspool.formats import loose
from unspool.model.errors import RunFileError
from unspool.model.run import Event, with_bodies_read
from unspool.store import frames
from unspool.store.reader import RunFile
from unspool.store.signatures import RunSignature
from unspool.store.writer import Position, RunWriter

# Bodies share their bytes, so a small file can stand for any amount. These bound the work that a stranger's causes.
_MAX_INFLATED, _MAX_CONTENT, _SLACK = 256 << 20, 8 << 30, 16 << 20


def write_run(events: Iterable[Event], *, sealed: bool) -> tuple[bytes, dict[str, Any]]:
    """The file and its outline. Each stretch of its frames holds one thing, so that damage to it has a name."""
    contents, position, ends = Outline(), Position(), [(len(frames.HEADER), "the file's header")]
    with memory_file(frames.HEADER) as path:
        writer = RunWriter.reopen(path, position)
        try:
            for name, stretch in groupby(events, contents.add):
                writer.write(stretch)
                ends.append((position.offset, name))
            if sealed:
                writer.seal(sync=False)
                ends.append((position.offset, "the index and the seal"))
        finally:
            writer.close()
        with open(path, "rb") as file:
            file.seek(0)
            data = file.read()
    starts = [0, *(end for end, _ in ends)]
    stretches = [[end, name, _mark(data[start:end])] for start, (end, name) in zip(starts, ends, strict=False)]
    return data, {"size": contents.size, "digests": contents.digests, "order": contents.order, "frames": stretches}


def name_changes(data: bytes, signed: Mapping[str, Any]) -> list[Finding]:
    """For a `run.spool` that is not the signed one: by its content where that can be read, or else by its bytes."""
    room = min(2 * (loose.count(signed.get("size")) or 0) + _SLACK, _MAX_CONTENT)
    try:
        found, is_sealed = _outline_of(data, room)
    except RunFileError:
        return list(_damage(data, signed.get("frames")))
    findings = list(outline.differences(loose.table(signed.get("digests")), found.digests, RUN, is_cut=not is_sealed))
    if not findings and found.order != signed.get("order"):
        return [Finding("reordered", f"{RUN}: its events are in another order", RUN)]
    return findings or list(_damage(data, signed.get("frames")) if not is_sealed else ())


def check_original(
    tally: Tally, run_id: str, run: bytes, original: bytes | None, custody: Mapping[str, Any], keys: Keys
) -> None:
    """The signature from the time of recording. It is what holds the packet's own signer to what happened."""
    listed = custody.get("signatures")
    signatures = list(filter(None, map(RunSignature.parse, listed if isinstance(listed, list) else ())))
    if not signatures:
        tally.notes.append("the run was not signed as it was recorded, so only the packet's signer vouches for it")
        return
    if original is None:
        tally.notes.append("the run is a redacted copy, so the signature from its recording cannot be checked")
        return
    counted = [each for each in signatures if each.key in keys] or signatures
    try:
        digest, is_locked = _digest_of(original)
        fitting = [each for each in counted if (each.run, each.digest) == (run_id, digest)]
        if not (fitting := [each for each in fitting if each.key not in keys or is_genuine(each, keys)]):
            tally.find("changed", f"{ORIGINAL} is not the run that was signed as it was recorded", ORIGINAL)
            return
        if not is_locked:
            tally.findings += _departures(original, run)
    except RunFileError:
        tally.find("changed", f"{ORIGINAL} or {RUN} is damaged, or unpacks to more than the limit", ORIGINAL)
        return
    if tally.findings:
        return
    last = fitting[-1]
    if last.key in keys:
        tally.is_as_recorded = not is_locked
        tally.notes.append(f"{last.signer} signed the run as it was recorded, at {last.time}, and that holds too")
    else:
        tally.notes.append(
            f"the run claims to be signed by {last.signer} as it was recorded; to check that, add the key {last.key}"
        )
    if is_locked:
        tally.notes.append(f"{ORIGINAL} is encrypted and no key at hand opens it, so {RUN} was not compared with it")


def _departures(original: bytes, run: bytes) -> list[Finding]:
    """But for what an export changes: the tags, and source files taken from git."""
    (recorded, was_sealed), (packed, is_sealed) = (_outline_of(each, _MAX_CONTENT) for each in (original, run))
    expected = {name: digest for name, digest in recorded.digests.items() if name != outline.TAGS}
    found = {
        name: digest
        for name, digest in packed.digests.items()
        if name in expected or not name.startswith((outline.TAGS, outline.SOURCE))
    }
    findings = list(outline.differences(expected, found, RUN, is_cut=was_sealed and not is_sealed))
    if findings or (recorded.order, was_sealed) != (packed.order, is_sealed):
        return [Finding("changed", f"{RUN} is not the run that was signed as it was recorded", RUN), *findings]
    return []


def _digest_of(data: bytes) -> tuple[str, bool]:
    with _within_limits(data, _MAX_CONTENT) as file:
        return file.verify().digest, file.locked


def _outline_of(data: bytes, room: int) -> tuple[Outline, bool]:
    with _within_limits(data, room) as file:
        return Outline.of(with_bodies_read(file.events())), file.label.status is not None


@contextmanager
def _within_limits(data: bytes, room: int) -> Iterator[RunFile]:
    if not inflates_within(data, min(room, _MAX_INFLATED)):
        raise RunFileError("it unpacks to more than the limit")
    with opened(data) as file:
        if not file.locked and sum(abs(event["body"].size) for event in file.events() if "body" in event) > room:
            raise RunFileError("it unpacks to more than the limit")
        yield file


def _damage(data: bytes, stretches: object) -> Iterator[Finding]:
    """Only the first is named: once bytes are added or taken out, all that follows them has moved."""
    start = 0
    for stretch in stretches if isinstance(stretches, list) else ():
        match stretch:
            case [int(end), str(name), str(mark)]:
                if start <= len(data) < end:
                    yield Finding("cut off", f"{RUN} is cut off in {name}", RUN, outline.step_in(name))
                    return
                if _mark(data[start:end]) != mark:
                    text = f"{RUN}: the first change is in the frames that hold {name}"
                    yield Finding("changed", text, RUN, outline.step_in(name))
                    return
                start = max(start, end)
    if start and len(data) > start:
        yield Finding("added", f"{RUN}: something was added at its end", RUN)


def _mark(data: bytes) -> str:
    return sha256(data).hexdigest()[:16]
