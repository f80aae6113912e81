"""Large runs and stores, written straight to their files."""

import json
import random
import time

from unspool.store.folder import Store
from unspool.store.ids import new_id
from unspool.store.writer import RunWriter

TURNS_KEPT = 10  # in the agent's history
CHUNKS = 4  # of each answer
REQUEST = {"method": "POST", "url": "http://models.test/v1/chat/completions", "api": "openai-chat", "headers": []}


def conversation(steps, attached=lambda turn, chance: []):
    """The events of an agent that asks a model and calls a tool in turn. `attached` adds to a turn's question."""
    chance, history = random.Random(1), []
    for turn in range(steps // 2):
        model, tool, at = 2 * turn + 1, 2 * turn + 2, float(turn)
        asked = [{"type": "text", "text": f"Where is order {turn}? " + chance.randbytes(60).hex(" ", 3)}]
        history = [*history[-3 * (TURNS_KEPT - 1) :], {"role": "user", "content": asked + attached(turn, chance)}]
        sent = json.dumps({"model": "small", "messages": [{"role": "system", "content": "Be brief."}, *history]})
        call = {"id": f"call_{turn}", "function": {"name": "lookup", "arguments": json.dumps({"order": turn})}}
        said = {"role": "assistant", "tool_calls": [call]}
        usage = {"prompt_tokens": 900, "completion_tokens": 12}
        answer = json.dumps({"choices": [{"message": said, "finish_reason": "tool_calls"}], "usage": usage})
        begin = {"type": "begin", "step": model, "at": at, "number": str(model), "lane": 0}
        yield begin | {"kind": "model", "name": "small", "request": REQUEST, "body": sent.encode()}
        yield {"type": "outcome", "step": model, "at": at, "channel": "head", "value": {"status": 200, "headers": []}}
        yield {"type": "data", "step": model, "channel": "body", "body": answer.encode()}
        for number in range(CHUNKS):
            size = len(answer[number::CHUNKS])
            yield {"type": "outcome", "step": model, "at": at + 0.6, "channel": "body", "size": size}
        yield {"type": "end", "step": model, "at": at + 0.7, "state": "ok"}
        result = {"order": turn, "state": "shipped"}
        begin |= {"step": tool, "at": at + 0.7, "number": str(tool)}
        yield begin | {"kind": "tool", "name": "lookup", "body": b'{"order": %d}' % turn}
        yield {"type": "outcome", "step": tool, "at": at + 0.9, "channel": "result", "value": result}
        yield {"type": "end", "step": tool, "at": at + 0.9, "state": "ok"}
        history += [said, {"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)}]


def write_run(store, name, batches, *, killed=False):
    """Each of `batches` is a list of events that makes one frame. Returns the run's id and its size."""
    run_id, store = "1" + new_id()[1:], Store(store)  # long ago, so that any recording is newer
    store.folder("runs")
    writer = RunWriter.create(str(path := store.path_of(run_id)))
    header = {"id": run_id, "name": name, "tags": {}, "created": time.time(), "command": ["python", "agent.py"]}
    writer.write([{"type": "run"} | header])
    at = 0.0
    for batch in batches:
        writer.write(batch)
        at = batch[-1].get("at", at)
    if not killed:
        writer.write([{"type": "finish", "at": at}, {"type": "exit", "at": at, "status": 0}])
        writer.seal(sync=False)
    writer.close()
    return run_id, path.stat().st_size


def as_recorded(events):
    """A recorder writes as each step begins and ends."""
    batch = []
    for event in events:
        batch.append(event)
        if event["type"] in ("begin", "end"):
            yield batch
            batch = []


def write_runs(store, count):
    """Runs of two steps, named `run-0` and so on. Returns their ids, oldest first."""
    events = list(conversation(2))
    return [write_run(store, f"run-{number}", [events])[0] for number in range(count)]
