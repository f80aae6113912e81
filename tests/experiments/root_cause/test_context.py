import json
import os
import shutil
from math import log
from random import Random
from unittest import mock

import pytest

import unspool
from builders import chat_answer, run_command
from support.imported import conversation, imported
from support.scripted import scripted
from support.world import KEYS

NOTES = [("read", {"note": number}, f"Note {number} is about the weather.") for number in range(30)]
POLICY = ("search", {"for": "refunds"}, json.dumps({"hits": ["We open at nine.", "Refunds take 14 days.", "No dogs."]}))


def by_the_policy(path, request):
    return chat_answer("It takes 14 days." if "take 14" in json.dumps(request) else "I do not know.")


@pytest.fixture
def server(world):
    with scripted(by_the_policy) as server:
        world.env |= {"BACKEND_URL": server.url, "OPENAI_BASE_URL": f"{server.url}/v1"}
        yield server


@pytest.fixture
def measure(world, server):
    def run(*calls, request=None, **options):
        imported(world.store, conversation("How long?", *calls, "It takes 14 days.", **request or {}))
        with mock.patch.dict(os.environ, world.env, clear=True):
            return unspool.why("first", context=2 * len(calls) + 1, **options).context

    return run


def test_the_passage_is_found_among_many_results_in_fewer_calls_than_those(server, measure):
    found = measure(*NOTES[:20], POLICY, *NOTES[20:])
    ((piece,),) = [each.pieces for each in found.influences]
    assert (piece.name, piece.step, piece.message, piece.passage) == ("search", 42, 43, 2)
    assert (piece.quote, found.influences[0].answer) == ("Refunds take 14 days.", "I do not know.")
    assert (found.noise, found.reproduced, len(found.without_effect), found.untested) == (0, 4, 32, [])
    assert found.spent.calls == len(server.requests) < 30
    assert {len(request["messages"]) for _, request, _ in server.requests} == {64}


def test_results_that_stand_in_for_each_other_matter_together(measure):
    (influence,) = measure(*NOTES[:4], POLICY, POLICY).influences
    assert {10, 12} <= {piece.step for piece in influence.pieces}


def test_noise_is_not_dependence(server, measure):
    luck = Random(2)

    def chatty(path, request):
        opening = " ".join(luck.sample(["Well,", "so,", "now,", "see,", "yes,"], 2))
        return chat_answer(f"{opening} it takes {14 if 'take 14' in json.dumps(request) else 'some'} days.")

    server.answer = chatty
    found = measure(*NOTES[:6], POLICY)
    assert found.noise > 0.2
    assert [piece.name for each in found.influences for piece in each.pieces] == ["search"]


def test_logprobs_show_what_the_words_do_not(server, measure):
    def unsure(path, request):
        answer = json.loads(chat_answer("Yes"))
        chance = 0.99 if "Note 1 " in json.dumps(request) else 0.6
        answer["choices"][0]["logprobs"] = {"content": [{"token": "Yes", "logprob": log(chance)}]}
        return json.dumps(answer).encode()

    server.answer = unsure
    (influence,) = measure(*NOTES[:3], request={"logprobs": True}).influences
    assert (influence.pieces[0].step, influence.change) == (4, 0.39)


@pytest.mark.parametrize(
    ("options", "result", "calls"), [({"dry_run": True}, "planned", 0), ({"max_calls": 5}, "undecided", 5)]
)
def test_the_budget_holds(server, measure, options, result, calls):
    found = measure(*NOTES[:6], POLICY, **options)
    assert (found.result, len(server.requests), found.influences) == (result, calls, [])
    assert "search" in [piece.name for piece in found.untested]


def test_a_refusal_is_an_error(server, measure):
    server.answer = lambda *_: 401
    with pytest.raises(unspool.UnspoolError, match="HTTP 401"):
        measure(POLICY)


def test_only_the_request_is_sent_and_the_key_goes_to_no_strangers_host(world, server):
    world.record("""
        import json, os, urllib.request
        from kit import API, effect
        effect("ran")
        messages = [{"role": "user", "content": "We open at nine.\\n\\nRefunds take 14 days.\\n\\nHow long?"}]
        headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Idempotency-Key": "one"}
        body = json.dumps({"model": "tiny", "messages": messages}).encode()
        urllib.request.urlopen(urllib.request.Request(API + "/v1/chat/completions", body, headers)).read()
    """)
    done = world.unspool("why", "first", "--step", "1", "--context")
    assert "message 1 · user · passage 2 · Refunds take 14 days." in done.stdout
    assert done.stderr.startswith("unspool: budget:")
    headers = server.requests[-1][2]
    assert (headers["Authorization"], headers["Idempotency-Key"]) == (f"Bearer {KEYS['OPENAI_API_KEY']}", None)
    assert (world.effects(), len(world.runs())) == (["ran"], 1)

    before, foreign = len(server.requests), shutil.copy(world.run_file(), world.root / "foreign.spool")
    run_command(world.root / "other", "why", foreign, "--step", "1", "--context").assert_refused("only it names")
    assert len(server.requests) == before
