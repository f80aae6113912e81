import json
import random
from types import SimpleNamespace

import pytest

from unspool.analysis.history import Requests
from unspool.formats.parse import parse_request

LISTS = {"openai-chat": "messages", "openai-responses": "input", "gemini": "contents"}
ITEMS = [
    *(
        {"role": role, "content": "Hi.", "parts": [{"text": "Hi."}]}
        for role in ("system", "user", "assistant", "model")
    ),
    {"type": "function_call", "call_id": "a", "name": "lookup", "arguments": "{}"},
    {"type": "function_call_output", "call_id": "a", "output": "Zoë"},
]


def read(requests, api, document):
    body = json.dumps(document).encode()
    asked, kept = requests.read(SimpleNamespace(request={"api": api}, sent=lambda: body))
    assert asked == parse_request(api, body)
    return asked.messages, kept


@pytest.mark.parametrize("api", LISTS)
def test_it_agrees_with_a_full_parse_however_the_history_changes(api):
    chance, requests, history, before = random.Random(1), Requests(), [], []
    for _ in range(200):
        history = chance.choice([history, history, history[:-2], history[1:], history[:3]])
        history = history + chance.choices([*ITEMS * 9, "stray"], k=chance.randrange(3))
        messages, kept = read(requests, api, {"model": "small", LISTS[api]: chance.choice([history] * 9 + ["Hi."])})
        assert kept <= len(messages)
        assert messages[:kept] == before[:kept]
        before = messages


def test_a_resent_message_is_not_parsed_again():
    requests = Requests()
    first, _ = read(requests, "openai-chat", {"messages": ITEMS[:2]})
    second, kept = read(requests, "openai-chat", {"messages": ITEMS[:3]})
    assert (kept, second[0] is first[0]) == (1, True)
