"""Every provider's requests and answers, spoiled as bytes and as JSON, through all that parses them."""

import base64
import gzip
import json
from functools import cache

import pytest

from support.fuzzing import capped, fuzz, spoiled_bytes, spoiled_json
from unspool.analysis.viewer.encoding import encode
from unspool.formats.compose import Said, compose
from unspool.formats.detect import Detector
from unspool.formats.parse import parse_request, parse_response, whole_answer
from unspool.formats.pieces import slots_of
from unspool.formats.schemas import changed_schemas
from unspool.model import event_frames
from unspool.store.credentials import Credentials
from unspool.store.streams import HeldStream

KEY = "sk-test-4fQ9zLw27XbVn8KdR3mYp6TgHc1JsE5u"
SAID = Said("Voilà ✓, it has shipped", [("pay", {"sum": 1, "to": ["a"]}), ("ask", {})])
STREAMED = [
    ("openai-chat", "/v1/chat/completions"),
    ("openai-responses", "/v1/responses"),
    ("anthropic-messages", "/v1/messages"),
    ("anthropic-messages", "/model/tiny/invoke-with-response-stream"),
    ("gemini", "/v1beta/models/tiny:streamGenerateContent?alt=sse"),
    ("gemini", "/v1beta/models/tiny:streamGenerateContent"),
    ("bedrock-converse", "/model/tiny/converse-stream"),
    ("ollama-chat", "/api/chat"),
    ("ollama-generate", "/api/generate"),
]
SCHEMA = {"type": "object", "properties": {"sum": {"type": "integer"}}, "required": ["sum"]}
TOOL = {"name": "pay", "description": "Pays."}
BLOCKS = [
    {"type": "text", "text": "Pay."},
    {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
    {"type": "document", "source": {"type": "text", "data": "Terms"}},
    {"type": "tool_use", "id": "c", "name": "pay", "input": {"sum": 1}},
    {"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": "Paid."}]},
    {"toolUse": {"toolUseId": "c", "name": "pay", "input": {}}},
    {"toolResult": {"toolUseId": "c", "content": [{"json": {}}]}},
]
CALL = {"id": "c", "type": "function", "function": {"name": "pay", "arguments": "{}"}}
PARTS = [{"text": "Pay."}, {"functionCall": {"name": "pay", "args": {}}}, {"functionResponse": {"response": {}}}]
# Each API's fields at once, since each parser passes over those of the others.
REQUEST = {
    "model": "tiny",
    "stream": True,
    "anthropic_version": "1",
    "prompt": "Pay.",
    "options": {"seed": 1},
    "system": [{"text": "Be brief."}],
    "instructions": "Be brief.",
    "systemInstruction": {"parts": PARTS[:1]},
    "messages": [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": BLOCKS, "images": ["AAAA"]},
        {"role": "assistant", "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c", "content": "Paid."},
    ],
    "input": [
        {"role": "user", "content": [{"type": "input_text", "text": "Pay."}]},
        {"type": "function_call", "call_id": "c", "name": "pay", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": "Paid."},
    ],
    "contents": [{"role": "user", "parts": PARTS}],
    "tools": [
        {"type": "function", "function": TOOL | {"parameters": SCHEMA}},
        TOOL | {"input_schema": SCHEMA},
        {"functionDeclarations": [TOOL | {"parameters": SCHEMA}]},
    ],
    "toolConfig": {"tools": [{"toolSpec": TOOL | {"inputSchema": {"json": SCHEMA}}}]},
}


@cache
def answer(api, url, said=None):
    return compose(api, {"model": "tiny", "stream": True}, SAID._replace(text=said or SAID.text), "abc", 0, url)[1]


def with_a_spoiled_event(body, chance):
    """Its framing and its checksums are still right."""
    if event_frames.is_framed(body):
        frames = list(event_frames.whole_frames(body))
        frame = chance.choice(frames)
        name = event_frames.text_headers(body, frame)[":event-type"]
        event = json.loads(body[frame.payload_start : frame.payload_end])
        if name == "chunk" and chance.random() < 0.8:
            inner = json.dumps(spoiled_json(json.loads(base64.b64decode(event["bytes"])), chance))
            event = {"bytes": base64.b64encode(inner.encode()).decode()}
        else:
            event = spoiled_json(event, chance)
        return body[: frame.start] + event_frames.event_frame(name, json.dumps(event).encode()) + body[frame.end :]
    lines = body.split(b"\n")
    at = chance.choice([at for at, line in enumerate(lines) if line.endswith((b"}", b"}]"))])
    prefix = b"data: " * lines[at].startswith(b"data: ")
    lines[at] = prefix + json.dumps(spoiled_json(json.loads(lines[at].removeprefix(prefix)), chance)).encode()
    return b"\n".join(lines)


def spoiled_answer(api, body, chance):
    match chance.randrange(5):
        case 0:
            return spoiled_bytes(body, chance)
        case 1:  # as long as it was, so that the checksums can be made to fit
            return event_frames.resealed(body, spoiled_bytes(body, chance)[: len(body)].ljust(len(body)))
        case 2:
            return json.dumps(spoiled_json(whole_answer(api, body), chance)).encode()
    return with_a_spoiled_event(body, chance)


def stored(body, chance, **how):
    """As a recording keeps a stream that arrives in pieces."""
    stream, credentials, kept, at = HeldStream("body", 0, events=True, **how), Credentials({"API_KEY": KEY}), b"", 0
    while at < len(body):
        stream.feed(body[at : (at := at + chance.choice([1, 7, 100, 1000]))])
        if chance.random() < 0.3:
            kept += stream.take(credentials, final=False).get("body", b"")
    return kept + stream.take(credentials, final=True).get("body", b"")


@pytest.mark.parametrize(("api", "url"), STREAMED)
def test_a_spoiled_answer_is_stored_as_it_came_and_gives_a_view(api, url):
    def attempt(chance):
        body = spoiled_answer(api, answer(api, url), chance)
        said = parse_response(api, body, status=chance.choice([200, 200, 500]))
        assert isinstance(said.text + said.reasoning + (said.error or "") + (said.finish_reason or ""), str)
        encode(said)
        compose(api, {"stream": True}, Said.of(said), "abc", 0, url)  # as a replay against a trace passes it on
        assert stored(body, chance) == body
        packed = spoiled_bytes(gzip.compress(body), chance)
        assert stored(packed, chance, coding="gzip") == packed
        return said.text == SAID.text

    assert set(fuzz(40, attempt)) == {True, False}


@pytest.mark.parametrize(("api", "url"), STREAMED)
def test_a_stream_cut_anywhere_gives_the_start_of_the_answer_and_no_key(api, url):
    def attempt(chance):
        body = answer(api, url)
        said = parse_response(api, body[: chance.randrange(len(body))])
        assert SAID.text.startswith(said.text)
        assert not said.complete or said.text == SAID.text
        kept = parse_response(api, stored(answer(api, url, f"Your key is {KEY}."), chance)).text
        assert (kept[:12], KEY in kept) == ("Your key is ", False)

    fuzz(10, attempt)


@pytest.mark.parametrize(("api", "url"), STREAMED)
def test_a_spoiled_request_gives_a_view(api, url):
    detector, whole = Detector(), json.dumps(REQUEST).encode()

    def attempt(chance):
        request = spoiled_json(spoiled_json(REQUEST, chance), chance)
        body = spoiled_bytes(whole, chance) if chance.random() < 0.2 else json.dumps(request).encode()
        path = url.partition("?")[0]
        # What it remembers of earlier requests must make no difference.
        found = detector.model_call("POST", path, body)
        assert found == Detector().model_call("POST", path, body)
        asked = parse_request(api, body, url)
        assert isinstance(asked.system + "".join(message.role + message.text for message in asked.messages), str)
        encode(asked)
        changed_schemas(whole, body)
        for slot in slots_of(api, request) if isinstance(request, dict) else ():
            slot.put("left out")
        return found and found.api

    assert api in fuzz(20, attempt)


@pytest.mark.parametrize(
    "body",
    [
        b"data: " + b"[" * 200_000,
        b"data:\n" * 5_000,
        b" " * 500_000,
        b'data: {"content":"' * 30_000,
        b'data: {"content":"' + b"\\" * 500_000,
        b'data: {"choices":[{"index":1000000000000,"delta":{"tool_calls":[{"index":1000000000000}]}}]}',
        b'data: {"type":"content_block_start","index":1000000000000,"content_block":{}}',
        b'data: {"type":"response.output_text.delta","output_index":1000000000,"content_index":1000000000,"delta":"a"}',
        event_frames.event_frame("chunk", b'{"bytes":"' * 50_000),
    ],
    ids=range(9),
)
def test_no_stream_takes_time_or_memory_beyond_its_size(body):
    with capped(seconds=3, megabytes=300):
        for api in dict(STREAMED):
            assert not parse_response(api, body).tool_calls or len(body) < 200
        stream = HeldStream("body", 0, events=True)
        stream.feed(body)
        assert stream.take(Credentials({}), final=True) == {"body": body}
