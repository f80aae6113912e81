import json
from unittest import mock

import pytest

from builders import flip, recording, support_run
from unspool.model.errors import RunDamagedError
from unspool.store import chain, writer
from unspool.store.reader import RunFile


def lines_of(run):
    return [
        (step.number, step.name, step.state, step.ended, step.sent(), (head := step.outcome("head")) and head.value)
        for step in run.steps.values()
    ]


@pytest.mark.parametrize("exit_status", [0, None])
def test_a_skim_has_the_steps_and_heads_of_a_full_read(tmp_path, monkeypatch, exit_status):
    for size in ("_FIRST_BLOCK", "_LARGEST_BLOCK"):
        monkeypatch.setattr(chain, size, 61)  # so that frames and their heads straddle blocks
    with recording(tmp_path, exit_status) as run:
        for number in range(40):
            run.support_agent()
            run.http(b"", name=f'\n{{"type":"begin"{number}' * 900)  # several segments of events
    with RunFile(run.path) as file:
        skimmed = file.skim()
        assert lines_of(skimmed) == lines_of(file.load())
        assert {turn.outcome.channel for turn in skimmed.turns} == {"head"}


def test_events_in_another_spelling_are_not_lost(tmp_path):
    with mock.patch.object(writer, "encode_json", lambda event: json.dumps(event, sort_keys=True)):
        path = support_run(tmp_path).path
    with RunFile(path) as file:
        assert len(file.skim().steps) == 4


def test_the_events_before_a_damaged_frame_are_given(tmp_path):
    with recording(tmp_path) as run:
        run.http(b"first")
        size = run.path.stat().st_size
        run.http(b"second")
    flip(run.path, size + 8)
    given = []
    with RunFile(run.path) as file, pytest.raises(RunDamagedError, match="chain breaks"):
        given.extend(event["type"] for event in file.events())
    assert given == ["run", "begin", "outcome", "data", "outcome", "end"]
