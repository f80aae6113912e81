"""The exported page's file, as bytes."""

import base64
import json
import random
import re
import zlib
from hashlib import sha256

from builders import chat_answer, fork_of, recording, run_command, support_run
from support.web import PNG, data_url, image_message
from unspool.store import chunks

MARKUP = "</script><!--<script>alert(1)</script><img src=x onerror=alert(2)>"


def exported(store):
    result = run_command(store, "export", "latest", "-o", "-", "--format", "html")
    assert result.status == 0, result.err
    return result.out


def answers_in(page):
    log = zlib.decompress(base64.b64decode(re.search(r'id="unspool-answers">([^<]*)<', page)[1]))
    index = json.loads(log[-4 - int.from_bytes(log[-4:]) : -4])

    def gather(extents):
        return b"".join(log[offset : offset + length] for offset, length in extents)

    return {path: chunks.resolve(reference, gather, 1 << 30) for path, (_, *reference) in index["answers"].items()}


def test_it_holds_the_servers_answers_and_nothing_of_other_runs(api, store):
    parent = support_run(store, name="another customer")
    with recording(store, fork=fork_of(parent, 1), name=MARKUP) as run:
        run.converse([("lookup", {"order": MARKUP}, MARKUP)])
        run.ask({"messages": [image_message(data_url(PNG))]}, chat_answer(MARKUP))
    page = exported(store)
    answers = answers_in(page)
    for path in ("steps", "decisions", "lineage", "steps/1", "steps/2", "steps/3", "steps/4", "steps/3/raw/sent"):
        assert json.loads(answers[f"run/{path}"]) == json.loads(api.send("GET", f"runs/latest/{path}").content)
    assert base64.b64decode(answers[f"images/{api.get('runs/latest/steps/4')['images'][0]['id']}"]) == PNG
    assert "alert(" not in page
    assert not [path for path, body in answers.items() if b"another customer" in body or bytes(store) in body]


def test_its_policy_names_its_own_script_and_styles_by_hash(store):
    support_run(store)
    page = exported(store)
    policy = re.search(r'http-equiv="Content-Security-Policy" content="([^"]*)"', page)
    pieces = re.findall(r"<(?:script|style)>(.*?)</(?:script|style)>", page, re.DOTALL)
    hashes = {base64.b64encode(sha256(piece.encode()).digest()).decode() for piece in pieces}
    assert hashes == set(re.findall(r"'sha256-([^']*)'", policy[1]))
    assert policy.start() < min(page.index("<style"), page.index("<script"))
    assert policy[1].startswith("default-src 'none'")
    assert not re.search(r"unsafe|http|\*|'self'", policy[1])
    assert not re.search(r'<\w+[^>]* (src|href)="(?!data:)', page)


def test_its_size_follows_the_turns_and_not_their_square(store):
    def size(turns):
        chance = random.Random(1)
        with recording(store) as run:
            run.converse([("read", {}, chance.randbytes(2000).hex()) for _ in range(turns)])
        return len(exported(store))

    empty = size(0)
    assert size(48) - empty < 4.6 * (size(12) - empty)
