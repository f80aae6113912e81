"""What is exported as OTLP imports as the same model and tool steps."""

import io
import json
import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from builders import chat_answer, recording
from support.spans import imported, steps_of
from unspool import api
from unspool.exchange import otlp
from unspool.formats.compose import Said, compose
from unspool.store.reader import RunFile

texts = st.text('a é😀"\\\n[{', max_size=12) | st.sampled_from(
    ['{"a": 1}', '[{"text": "x"}]', "42", "[REDACTED]", '[{"cut', "[truncated]"]
)
keys = st.sampled_from(["a", "b.c", "text", "type", "input_str"])
values = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=2),
    max_leaves=3,
)
tool_calls = st.lists(
    st.tuples(st.sampled_from(["lookup", "refund"]), st.dictionaries(keys, values), values), max_size=3
)


def there_and_back(store, run, write=otlp.write_json):
    with RunFile(run.path) as file:
        write(file.load(), out := io.BytesIO())
    done = imported(store, out.getvalue())
    assert done.refused == []
    return done.runs[0]


def gist(store, run):
    asked, got = (
        ("model", "system", "messages", "tools", "arguments"),
        ("parts", "usage", "finish_reason", "id", "result"),
    )
    return [
        (
            step.name,
            step.started,
            step.duration,
            step.state,
            [*map(step.request.get, asked), *map(step.response.get, got)],
        )
        for step in steps_of(store, run)
    ]


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(tool_calls, texts, texts, texts)
def test_any_tool_loop_comes_back(calls, answer, system, prompt):
    with tempfile.TemporaryDirectory() as store:
        with recording(store) as run:
            run.converse(calls, answer, system, prompt)
        assert gist(store, there_and_back(store, run)) == gist(store, run.id)


@pytest.mark.needs("opentelemetry.proto")
def test_claude_comes_back_in_its_own_shape_through_protobuf(tmp_path):
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
    use = {"type": "tool_use", "id": "t1", "name": "lookup", "input": {"order": 7}}
    result = {"type": "tool_result", "tool_use_id": "t1", "content": "gone", "is_error": True}
    turns = [("user", "Where?"), ("assistant", [thought, use]), ("user", [result, {"type": "text", "text": "Well?"}])]
    request = {"system": "Be brief.", "messages": [{"role": role, "content": said} for role, said in turns]}
    request["tools"] = [{"name": "lookup", "input_schema": {"type": "object"}}]
    with recording(tmp_path) as run:
        answer = compose("anthropic-messages", request, Said("Lost.", [("refund", {})]), "1", 0)[1]
        run.ask(request, answer, api="anthropic-messages")
    assert gist(tmp_path, there_and_back(tmp_path, run, otlp.write_protobuf)) == gist(tmp_path, run.id)


def test_no_step_is_merged_or_made_up(tmp_path):
    error = {"$": "error", "type": "builtins:KeyError", "message": "no such order"}
    with recording(tmp_path, exit_status=1, error=error, name="support", tags={"team": "shop"}) as run:
        run.model(chat_answer(calls=[("unseen", {})]))
        messages = [{"role": "tool", "tool_call_id": "call_unseen", "content": "x"}]
        run.ask({"messages": messages}, json.dumps({"error": {"message": "slow down"}}).encode(), status=429)
        with run.tool("lookup", {}, error=error) as outer:
            inner = run.begin("tool", "lookup", outer, body=b"{}")
            run.model(chat_answer("Inside."), parent=inner)
            run.outcome(inner, "result", value=1)
            run.end(inner)

    def shape(steps):
        return [
            (step.kind, step.name, step.error and step.error.split(": ")[-1], shape(step.children)) for step in steps
        ]

    before, after = (api.load(each, store=tmp_path) for each in (run.id, there_and_back(tmp_path, run)))
    assert shape(after.steps) == shape(before.steps)
    assert (after.name, after.tags, after.status, after.error) == ("support", {"team": "shop"}, "failed", before.error)
