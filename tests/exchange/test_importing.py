import io
import json
import random
import sys

import pytest
import yaml

import unspool
from builders import recording, run_command
from support.imports import Desk, cassette, incident, trajectory, transcript
from unspool.exchange import routing
from unspool.formats.traces.records import incidents


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


def command(desk, *words):
    return run_command(desk.store, *words)


def test_equal_records_both_survive_and_are_known_again(desk):
    first = desk.take([transcript(), transcript()])
    again = desk.take([transcript(), transcript(), transcript()])
    assert (len(first.runs), again.already_there, len(unspool.runs(store=desk.store))) == (2, first.runs, 3)
    assert len(desk.take([incident("a"), incident("b"), incident("a")]).runs) == 2


def test_a_longer_export_is_a_new_run_that_names_the_old(desk):
    (short,) = desk.take(incident(steps=[])).runs
    result = command(desk, "import", desk.file(incident()), "--json")
    assert result.json["versions"] == {result.json["runs"][0]: short}
    assert f"another version of the trace in {short}" in result.err


def test_a_deleted_run_can_be_imported_again(desk):
    unspool.delete(desk.run(incident()).id, store=desk.store)
    assert desk.take(incident()).already_there == []


def test_names_and_tags(desk):
    (run_id,) = desk.take(incident(), name="first", tags={"team": "a"}).runs
    assert command(desk, "import", desk.file(incident()), "--tag", "seen=2").out == f"{run_id}\n"
    assert unspool.load("first", store=desk.store).tags == {"trace_id": "inc-1", "team": "a", "seen": "2"}
    assert desk.run(incident("latest")).name is None
    assert desk.run(incident("../../out")).path.parent == desk.store / "runs"


def test_a_trace_with_no_name_is_named_as_the_file_that_it_fills(desk):
    (tape,) = unspool.import_runs(desk.file(cassette(), "test_refund.json"), store=desk.store).runs
    assert unspool.load("test_refund", store=desk.store).id == tape
    several = desk.take([transcript(), transcript()]).runs
    assert {unspool.load(each, store=desk.store).name for each in several} == {None}


@pytest.mark.parametrize("ending", ["spool", "json"])
def test_an_export_can_be_given_another_name_and_is_still_known(desk, tmp_path, ending):
    run, other = desk.run(incident()), tmp_path / "other"
    path = unspool.export(run.id, tmp_path / f"run.{ending}", store=desk.store).path
    unspool.import_runs(path, name="theirs", store=other)
    assert unspool.load("theirs", store=other).id == run.id
    assert unspool.import_runs(path, store=other).already_there == [run.id]


def test_what_a_killed_import_left_is_removed_by_the_next(desk):
    run = desk.run(incident())
    run.path.with_name("a.spool.importing").touch()
    run.path.with_name(".importing-a").mkdir()
    desk.take(incident())
    assert list(run.path.parent.iterdir()) == [run.path]


@pytest.mark.parametrize("content", [[], {"resourceMetrics": [{}]}, {"resourceSpans": []}])
def test_a_sound_file_with_no_trace_is_refused_by_name_and_skipped_in_a_folder(desk, content):
    assert "it holds no trace" in desk.refusal(content)
    desk.file(incident(), "a.json")
    done = unspool.import_runs(desk.folder, store=desk.store)
    assert (done.refused, done.skipped) == ([], [str(desk.folder / "trace.json")])


def test_a_folder_skips_what_is_no_trace_and_refuses_what_is_broken(desk):
    desk.file(incident(), "a.json")
    desk.file(yaml.dump(cassette()), "inner/b.yaml")
    desk.file(incident("hidden"), ".git/c.json")
    skipped = [desk.file("MIT", "LICENSE"), desk.file({"name": "app"}, "package.json")]
    desk.file('{"trace_id": ', "torn.json")
    for _ in range(2):  # by the second time, the store lies in the folder
        result = command(desk, "import", desk.folder, "--json")
        assert (result.status, len(result.json["runs"]), result.json["skipped"]) == (1, 2, list(map(str, skipped)))
        assert f"cannot import {desk.folder}/torn.json, line 1, column 13: its JSON is cut short" in result.err


def test_nothing_imported_is_an_error(desk):
    command(desk, "import", desk.folder / "gone.json", "--json").assert_refused("gone.json", "check the path")
    assert not desk.store.exists()


def test_standard_input_and_progress(desk, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(json.dumps(incident()).encode())))
    monkeypatch.setattr("unspool.cli.progress._BETWEEN_LOG_LINES", 0)
    result = command(desk, "import", "-", "--json")
    assert (result.status, len(result.json["runs"])) == (0, 1)
    assert "1 run so far" in result.err


def test_a_reader_that_fails_costs_only_that_record(desk, monkeypatch):
    read_one = incidents._trace
    monkeypatch.setattr(incidents, "_trace", lambda record: read_one(record if record["trace_id"] != "b" else None))
    done = desk.take([incident(name) for name in "abc"])
    assert (len(done.runs), [each.place for each in done.refused]) == (2, ["item 2"])


def test_show_says_what_is_lacking_and_invents_nothing(desk):
    run = desk.run(transcript())
    figures = [(s.duration, s.queued, s.first_token, s.model_time, s.tool_time, s.input_tokens) for s in run.steps]
    assert (set(figures), run.duration, run.models) == ({(None,) * 6}, None, [])
    shown = command(desk, "show", run.id).out
    assert "raw bytes; times; token counts; the model's name; tool schemas" in shown
    assert f"unspool fork {run.id} --at 1 --model NAME" in shown
    step = command(desk, "show", run.id, "--step", 1).out
    assert "rebuilt as openai-chat" in step
    assert not any(word in shown + step for word in (" ms", "0.00", "started", "200\n"))
    assert "no model request for a fork" in command(desk, "show", desk.run(incident()).id).out


def test_search_and_lineage(desk):
    chat, record = desk.run(transcript()), desk.run(incident(conversation_state={"plan": "gold"}))
    for text, run in (("shipped, zoë", chat), ("gold", record), ("inc-1", record)):
        assert [each.id for each in unspool.runs(text=text, store=desk.store)] == [run.id]
    lineage = unspool.lineage(chat.id, store=desk.store)
    assert ([each.excerpt for each in lineage.prompts], lineage.models) == (["Be brief."], [])


def test_diff_of_two_imports(desk):
    def diff(talk):
        return unspool.diff(desk.run(transcript()).id, desk.run(talk).id, store=desk.store)

    assert diff(transcript("It is lost.")).first_difference == 3
    assert not diff([*transcript(), {"role": "user", "content": "Wrong."}]).same


@pytest.mark.parametrize(("state", "first"), [("shipped", None), ("lost", 2)])
def test_diff_of_an_import_and_a_recording_passes_over_what_the_source_left_out(desk, state, first):
    with recording(desk.store) as recorded:
        calls = [("lookup", {"order": 1042}, {"state": state})]
        recorded.converse(calls, "It has shipped, Zoë.", prompt="Where is my order?", temperature=0)
    talk = transcript()
    talk[3]["name"] = "lookup"
    found = unspool.diff(desk.run(talk).id, recorded.id, store=desk.store)
    assert (found.first_difference, found.same) == (first, first is None)
    assert any("the model's name" in note for note in found.notes)


ODD = [None, True, -1, 1e400, 10**30, "", "\ud800\x1b", "tool", [], [None], [[]], {}, {"$": "x"}, [{}], {"type": []}]


def mutated(value, chance):
    """With one part, at any depth, removed or replaced."""
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    if not keys or chance.random() < 0.1:
        return chance.choice(ODD)
    copy, key = value.copy(), chance.choice(keys)
    copy[key] = mutated(value[key], chance)
    if chance.random() < 0.1:
        del copy[key]
    return copy


def check_mutation(desk, value):
    try:
        done = desk.take(json.dumps(value))
        causes = [each.cause for each in done.refused]
    except unspool.UnspoolError as error:
        done, causes = unspool.Imported(), [str(error)]
    assert not any(routing.surprise(TypeError())[:20] in cause for cause in causes), (value, causes)
    for run_id in done.runs:
        for words in ((), ("--json", "--decisions")):
            assert command(desk, "show", run_id, *words).status == 0, value
        unspool.delete(run_id, store=desk.store)


@pytest.mark.parametrize("sample", [transcript, incident, trajectory, cassette])
def test_a_mutated_record_is_refused_with_a_cause_or_can_be_shown(desk, sample):
    chance = random.Random(5)
    for _ in range(25):
        check_mutation(desk, mutated(sample(), chance))
