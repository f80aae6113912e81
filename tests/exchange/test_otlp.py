import io
import json

import pytest

from builders import CREATED, chat_answer, recording, support_run
from unspool.exchange import otlp
from unspool.store.reader import RunFile


def written(run, write):
    with RunFile(run.path) as file:
        write(file.load(), out := io.BytesIO())
    return out.getvalue()


def exported(run):
    return json.loads(written(run, otlp.write_json))


def spans_in(trace):
    spans = trace["resourceSpans"][0]["scopeSpans"][0]["spans"]
    return [span | {pair["key"]: next(iter(pair["value"].values())) for pair in span["attributes"]} for span in spans]


def test_spans_nest_as_the_steps_do(tmp_path):
    root, first, tool, http, last = spans = spans_in(exported(support_run(tmp_path, name="support")))
    names = ["invoke_agent support", "chat small", "execute_tool lookup", "GET shop.test/orders", "chat small"]
    assert [span["name"] for span in spans] == names
    assert "parentSpanId" not in root
    assert {span["parentSpanId"] for span in (first, tool, last)} == {root["spanId"]}
    assert http["parentSpanId"] == tool["spanId"]
    assert len({bytes.fromhex(span["spanId"]) for span in spans}) == 5
    assert {(len(span["traceId"]), len(span["spanId"])) for span in spans} == {(32, 16)}
    assert (int(first["startTimeUnixNano"]), int(first["endTimeUnixNano"])) == (
        CREATED * 1e9,
        int(CREATED * 10 + 5) * 10**8,
    )


def test_calls_carry_their_messages_and_usage(tmp_path):
    _, first, tool, _, _ = spans_in(exported(support_run(tmp_path)))
    call = {"type": "tool_call", "id": "call_lookup", "name": "lookup", "arguments": {"order": 1042}}
    assert json.loads(first["gen_ai.output.messages"]) == [
        {"role": "assistant", "parts": [call], "finish_reason": "stop"}
    ]
    asked = [{"role": "user", "parts": [{"type": "text", "content": "Where is my order?"}]}]
    assert json.loads(first["gen_ai.input.messages"]) == asked
    assert json.loads(first["gen_ai.system_instructions"]) == [{"type": "text", "content": "Be brief."}]
    assert (first["gen_ai.usage.input_tokens"], first["gen_ai.request.temperature"]) == ("100", 0.7)
    assert (tool["gen_ai.tool.call.id"], tool["gen_ai.tool.call.result"]) == ("call_lookup", '{"state": "shipped"}')


def test_failures_set_the_status(tmp_path):
    error = {"$": "error", "type": "builtins:KeyError", "message": "no such order"}
    with recording(tmp_path, exit_status=1, error=error) as run:
        run.model(b'{"error": {"message": "slow down"}}', status=429)
        with run.tool("lookup", {}, error=error):
            pass
    root, model, tool = spans_in(exported(run))
    assert root["status"] == tool["status"] == {"code": 2, "message": "KeyError: no such order"}
    assert (model["status"]["message"], model["error.type"], tool["error.type"]) == (
        "HTTP 429: slow down",
        "429",
        "KeyError",
    )
    assert "gen_ai.tool.call.result" not in tool


@pytest.mark.needs("opentelemetry.proto")
def test_protobuf_has_the_same_ids_and_takes_half_a_surrogate_pair(tmp_path, monkeypatch):
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    with recording(tmp_path, exit_status=None) as run:
        run.model(chat_answer("cut \ud83d"))
        run.begin("tool", "never ends")
    monkeypatch.setattr(otlp, "_BATCH", 10)
    batches = TracesData.FromString(written(run, otlp.write_protobuf)).resource_spans
    spans = [span for batch in batches for span in batch.scope_spans[0].spans]
    assert [span.span_id.hex() for span in spans] == [span["spanId"] for span in spans_in(exported(run))]
    said = next(pair.value.string_value for pair in spans[1].attributes if pair.key == "gen_ai.output.messages")
    assert json.loads(said)[0]["parts"][0]["content"] == "cut \ud83d"
